"""Images, volumes and sequences as `(*space, channels)`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.axes import OPTION, fit_axes, infer_axes, parse_axes
from s4tc_jax.io.formats import NIFTI, read_stored, suffix
from s4tc_jax.io.nifti import orientation_of
from s4tc_jax.io.tiff import MICRONS


@dataclass(frozen=True, eq=False)
class Image:
    values: np.ndarray  # (*space, channels) in the stored type; may be a read-only or strided view
    spacing: tuple[float, ...] | None
    path: Path
    axes: str = ""  # the letters of the space axes
    header: Any = None

    @property
    def space(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def millimetres(self) -> tuple[float, ...] | None:
        """The spacing in one unit for all files. Without a unit it is kept only for a volume's shape."""
        unit = (self.header.get_xyzt_units()[0] if suffix(self.path) in NIFTI else self.header) or ""
        if suffix(self.path) in NIFTI:
            unit = {"meter": "m", "micron": "µm"}.get(unit, "mm")
        known = unit in MICRONS and unit != "inch"  # inches come from a printer's dpi
        if self.spacing is None or not (known or len(self.spacing) == 3):
            return None
        return tuple(step * (MICRONS[unit] / 1000 if known else 1) for step in self.spacing)

    @property
    def orientation(self) -> str | None:
        """Where each space axis points, such as "LPS", if the file records it."""
        codes = orientation_of(self.header) if suffix(self.path) in NIFTI else None
        return codes and codes[: len(self.space)]

    @property
    def affine(self) -> np.ndarray | None:
        return self.header.get_best_affine() if suffix(self.path) in NIFTI else None


def read_image(
    path: Path | str,
    axes: str | None = None,
    ndim: int | None = None,
    channels: int | None = None,
    space: tuple[int, ...] | None = None,
) -> Image:
    """Reads a file at full precision.

    The user's `axes` win over the file's metadata, and that over the hints: the mask's shape `space`, the
    number of space axes `ndim`, and the model's `channels`. Hints are not checks: the result may differ.
    """
    path = Path(path)
    stored = read_stored(path)
    values, letters = stored.values, stored.axes
    if axes and not stored.picture:
        if suffix(path) in NIFTI and values.shape[-1] == 1:
            values = values[..., 0]
        letters = fit_axes(path, values.shape, parse_axes(axes))
    letters = letters or infer_axes(path, values.shape, ndim, channels, space)
    values = np.moveaxis(values, letters.index("C"), -1) if "C" in letters else values[..., None]
    own = letters.replace("C", "")
    if len(own) > 3:
        raise InputError(f"{path}: has the space axes {own}, and at most three are labelled; see {OPTION}")
    if stored.palette is not None and values.shape[-1] == 1:
        values = stored.palette[values[..., 0].astype(np.uint8) if values.dtype == bool else values[..., 0]]
    elif values.dtype == bool:  # A 1-bit picture is black and white beside its 8-bit neighbours.
        values = values * np.uint8(1 if suffix(path) == ".npy" else 255)
    # NIfTI's spacing goes by position, whatever the user calls the axes.
    named = (
        "".join(a for a, b in zip("XYZ", letters, strict=False) if b != "C") if suffix(path) in NIFTI else own
    )
    steps = tuple((stored.spacing or {}).get(axis, math.nan) for axis in named)
    known = len(steps) == len(own) and all(0 < step < math.inf for step in steps)
    return Image(values, steps if known else None, path, own, stored.header)


def true_channels(values: np.ndarray) -> int:
    """The number of channels, with grey saved as RGB counted as one."""
    if values.shape[-1] != 3:
        return values.shape[-1]
    slabs = np.array_split(values, 1 + values.size // (1 << 20))
    return 1 if all((s[..., 0] == s[..., 1]).all() and (s[..., 0] == s[..., 2]).all() for s in slabs) else 3


def match_channels(image: Image, channels: int) -> np.ndarray:
    count = image.values.shape[-1]
    if count == channels:
        return image.values
    if channels == 1 == true_channels(image.values):
        return image.values[..., :1]
    raise InputError(f"{image.path}: has {count} channel{'s' * (count != 1)}, but the model takes {channels}")
