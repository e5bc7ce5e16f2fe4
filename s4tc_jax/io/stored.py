"""An array as a file holds it, before anything is decided about its axes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError

MAX_VALUES = 4_000_000_000
RGB = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's values, and what the file says about them."""

    values: Any  # a NumPy array, or a `Lazy` one where the caller asked for that
    axes: str | None = None  # a letter per axis, C for channels; None if the file does not say
    spacing: dict[str, float] | None = None  # by axis letter
    unit: str | None = None  # of the spacing, as the file spells it
    header: Any = None  # what labels in the same format need to lie on the same grid
    palette: np.ndarray | None = None  # (entries, 3) uint8, which `values` index
    alpha: np.ndarray | None = None  # (Y, X)
    nodata: float | None = None  # the value tagged as missing
    valid: Any = None  # (Y, X), from an internal mask, and as lazy as the values
    picture: bool = False  # a format whose axes are beyond doubt
    planar: bool = False  # colours stored plane by plane, which is how tifffile saves three slices too
    white: int | None = None  # where zero is white, what the values are subtracted from to show them
    inverting_table: bool = False  # ImageJ shows the values inverted, and measures them as they are
    lossy: bool = False
    certain: bool = False  # the file names its axes in a way that no writer gets wrong, so the user's yield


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


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    """Refuses an empty array, or one too large to read."""
    if not 0 < math.prod(shape) <= MAX_VALUES:
        cause = f"is past the limit of {MAX_VALUES:,} values" if all(shape) else "is empty"
        raise InputError(f"{path}: an array of {size_text(shape)} {cause}")


def size_text(shape: tuple[int, ...]) -> str:
    """A shape as messages show it: 480×360."""
    return "×".join(map(str, shape))


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """A view of a picture `(Y, X, ...)` as viewers show it, given its EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
