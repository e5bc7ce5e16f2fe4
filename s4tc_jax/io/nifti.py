"""NIfTI volumes, kept in the order of their stored voxels. nibabel is slow to import, so it waits for one."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.io.stored import Stored, check_size
from s4tc_jax.slabs import slabs

UNITS = {1: "m", 3: "µm"}  # by their code; any other is taken as millimetres
GRID = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_nifti(path: Path) -> Stored:
    """Values `(X, Y, Z, channels)` or `(X, Y, channels)`, scaled as the header says."""
    import nibabel

    file: Any = nibabel.load(path, mmap=False, keep_file_open=True)
    check_size(path, file.shape)
    space = file.shape[:3]
    if file.dataobj.dtype.names:  # RGB or RGBA
        values = np.stack([*map(file.dataobj.get_unscaled().__getitem__, "RGB")], -1)
    else:
        voxels = file.dataobj.reshape((math.prod(file.shape),))
        scaled = (voxels.slope, voxels.inter) != (1, 0)
        dtype = np.result_type(voxels.dtype, np.float32) if scaled else voxels.dtype.newbyteorder("=")
        values = np.empty(voxels.shape, dtype)
        # Whole, gzip would hold a second copy, and scaling a third in float64.
        for part in slabs(values.shape):
            values[part] = voxels[part]
    axes = "XYZ"[: len(space)]
    spacing = dict(zip(axes, map(float, file.header.get_zooms()), strict=False))
    unit = UNITS.get(int(file.header["xyzt_units"]) % 8, "mm")  # The higher bits are the unit of time.
    return Stored(values.reshape((*space, -1), order="F"), axes + "C", spacing, unit, file.header)


def read_grid(path: Path) -> tuple[np.ndarray | None, tuple[int, ...]]:
    """From the header alone: the `(4, 4)` affine, if it records an orientation, and the shape in space."""
    import nibabel

    file: Any = nibabel.load(path)
    return file.affine if orientation_of(file.header) else None, file.shape[:3]


def write_nifti(path: Path, values: np.ndarray, like: Any) -> None:
    """Writes `(*space,)` or `(*space, 3)` on the grid of `like`. Its texts could name a patient."""
    import nibabel

    kind = nibabel.Nifti2Image if isinstance(like, nibabel.Nifti2Header) else nibabel.Nifti1Image
    header = kind.header_class()
    header.set_data_shape(values.shape)
    header.set_data_dtype(values.dtype)
    header.set_intent("label")
    for field in GRID:
        header[field] = like[field]
    header["xyzt_units"] %= 8
    kind(values, None, header).to_filename(path)


def orientation_of(header: Any) -> str | None:
    """Where the three voxel axes point, such as "LPS", or None if the header does not say."""
    import nibabel

    if not (header["qform_code"] or header["sform_code"]):
        return None
    codes = nibabel.aff2axcodes(header.get_best_affine())
    return None if None in codes else "".join(codes)
