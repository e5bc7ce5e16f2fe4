"""Which reader a file's name calls for, and one message for whatever goes wrong in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.nifti import read_nifti
from s4tc_jax.io.picture import read_picture
from s4tc_jax.io.stored import Stored, check_size
from s4tc_jax.io.tiff import read_tiff

NIFTI = (".nii.gz", ".nii")
TIFF = (".ome.tiff", ".ome.tif", ".tiff", ".tif")
PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm")
SUFFIXES = (*NIFTI, *TIFF, ".npy", *PICTURES)


def suffix(path: Path | str) -> str:
    """The format's whole suffix in lower case, or "" if the name has none that is read."""
    name = str(path).lower()
    return next((known for known in SUFFIXES if name.endswith(known)), "")


def without_suffix(name: str) -> str:
    """The name less a suffix that is read."""
    return name[: len(name) - len(suffix(name))]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a reader raises into one message that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file") from error
    except MemoryError as error:
        raise InputError(f"{path}: too large for the free memory") from error
    except Exception as error:  # Decoders raise a dozen unrelated types for a damaged file.
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: cannot be read; it may be truncated or not an image ({cause})") from error


def read_stored(path: Path) -> Stored:
    """Real numbers in native byte order, or a message."""
    kind = suffix(path)
    if not kind:
        raise InputError(f"{path}: not a format that is read; use one of {', '.join(SUFFIXES)}")
    with reading(path):
        if kind == ".npy":
            check_size(path, np.lib.format.open_memmap(path, mode="r").shape)
            stored = Stored(np.load(path))
        else:
            stored = (read_nifti if kind in NIFTI else read_tiff if kind in TIFF else read_picture)(path)
    values = stored.values
    if values.dtype.kind not in "buif" or values.ndim == 0:
        raise InputError(
            f"{path}: holds {values.dtype} of shape {values.shape}, not an array of real numbers"
        )
    return replace(stored, values=values.astype(values.dtype.newbyteorder("="), copy=False))
