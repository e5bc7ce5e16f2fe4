"""Which reader a file's name calls for."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.nifti import read_nifti
from s4tc_jax.io.ome_zarr import read_zarr
from s4tc_jax.io.picture import read_picture
from s4tc_jax.io.stored import Stored, check_size, reading
from s4tc_jax.io.tiff import read_tiff

NIFTI = (".nii.gz", ".nii")
TIFF = (".ome.tiff", ".ome.tif", ".tiff", ".tif")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm")
ZARR = (".ome.zarr", ".zarr")
SUFFIXES = (*NIFTI, *TIFF, *ZARR, ".npy", *PICTURES)
SMALL_ZARR = 2**22  # values, up to which a Zarr array is always read whole


def suffix(path: Path | str) -> str:
    """The format's whole suffix in lower case, or "" if the name has none that is read."""
    name = str(path).lower()
    return next((known for known in SUFFIXES if name.endswith(known)), "")


def without_suffix(name: str) -> str:
    """The name less a suffix that is read."""
    return name[: len(name) - len(suffix(name))]


def is_zarr(path: Path) -> bool:
    """Whether this is a Zarr store, or an array or group inside one."""
    return suffix(path) in ZARR or any(
        (path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup")
    )


def read_stored(path: Path, lazily: bool = False) -> Stored:
    """Real numbers in native byte order, or a message. `lazily` leaves a large chunked file on disk."""
    kind = ".zarr" if is_zarr(path) else suffix(path)
    if not kind:
        raise InputError(f"{path}: not a format that is read; use one of {', '.join(SUFFIXES)}")
    with reading(path):
        if kind == ".npy":
            check_size(path, np.lib.format.open_memmap(path, mode="r").shape)
            stored = Stored(np.load(path))
        elif kind in TIFF:
            stored = read_tiff(path, lazily)
        elif kind in ZARR:
            stored = read_zarr(path)
            if not lazily or stored.values.size <= SMALL_ZARR:
                check_size(path, stored.values.shape)
                stored = replace(stored, values=np.asarray(stored.values))
        else:
            stored = (read_nifti if kind in NIFTI else read_picture)(path)
    values = stored.values
    if values.dtype.kind not in "buif" or values.ndim == 0:
        raise InputError(
            f"{path}: holds {values.dtype} of shape {values.shape}, not an array of real numbers"
        )
    if isinstance(values, Lazy):
        return stored
    return replace(stored, values=values.astype(values.dtype.newbyteorder("="), copy=False))
