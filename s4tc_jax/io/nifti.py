"""NIfTI volumes, kept in the order of their stored voxels. nibabel is slow to import, so it waits for one."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import Stored, check_size

SLAB = 1 << 20
GRID = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


def read_nifti(path: Path) -> Stored:
    import nibabel

    file: Any = nibabel.load(path, mmap=False, keep_file_open=True)
    check_size(path, file.shape)
    voxels = file.dataobj.reshape((math.prod(file.shape),))
    scaled = (voxels.slope, voxels.inter) != (1, 0)
    dtype = np.result_type(voxels.dtype, np.float32) if scaled else voxels.dtype.newbyteorder("=")
    values = np.empty(voxels.shape, dtype)
    # Whole, gzip would hold a second copy, and scaling a third in float64.
    for start in range(0, values.size, SLAB):
        values[start : start + SLAB] = voxels[start : start + SLAB]
    space = file.shape[:3]
    axes = "XYZ"[: len(space)]
    spacing = dict(zip(axes, map(float, file.header.get_zooms()), strict=False))
    return Stored(values.reshape((*space, -1), order="F"), axes + "C", spacing, header=file.header)


def write_nifti(path: Path, values: np.ndarray, like: Any) -> None:
    """Writes labels `(*space,)` on the grid of the header `like`, whose texts could name a patient."""
    import nibabel

    kind = nibabel.Nifti2Image if isinstance(like, nibabel.Nifti2Header) else nibabel.Nifti1Image
    header = kind.header_class()
    header.set_data_shape(values.shape)
    header.set_data_dtype(values.dtype)
    header.set_intent("label")
    for field in GRID:
        header[field] = like[field]
    kind(values, None, header).to_filename(path)


def orientation_of(header: Any) -> str | None:
    """Where the three voxel axes point, such as "LPS", or None if the header does not say."""
    import nibabel

    if not (header["qform_code"] or header["sform_code"]):
        return None
    codes = nibabel.aff2axcodes(header.get_best_affine())
    return None if None in codes else "".join(codes)


def check_orientation(first: Path, second: Path) -> None:
    """Equal shapes do not make voxels correspond: one file may be stored flipped or transposed."""
    import nibabel

    files: list[Any] = [nibabel.load(path) for path in (first, second)]
    one, other = ("".join(map(str, nibabel.aff2axcodes(file.affine))) for file in files)
    if one != other:
        raise InputError(
            f"{first} is stored in {one} orientation but {second} in {other}; save both in the same one"
        )
