"""An array as a file holds it, before anything is decided about its axes."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError

MAX_VALUES = 4_000_000_000
RGB = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Stored:
    values: np.ndarray
    axes: str | None = None  # a letter per axis, C for channels; None if the file does not say
    spacing: dict[str, float] | None = None  # by axis letter
    palette: np.ndarray | None = None  # (entries, 3) uint8, which `values` index
    alpha: np.ndarray | None = None
    header: Any = None  # NIfTI's header, or the unit of a TIFF's spacing
    picture: bool = False  # a format whose axes are beyond doubt
    lossy: bool = False


def check_size(path: Path, shape: tuple[int, ...]) -> None:
    if not 0 < math.prod(shape) <= MAX_VALUES:
        cause = f"is past the limit of {MAX_VALUES:,} values" if all(shape) else "is empty"
        raise InputError(f"{path}: an array of {size_text(shape)} {cause}")


def size_text(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape))


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """A view of a picture as viewers show it, given its EXIF or TIFF orientation."""
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
