"""Images, volumes and sequences as `(*space, channels)`."""

import itertools
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.axes import OPTION, channels_last, name_axes
from s4tc_jax.io.formats import NIFTI, TIFF, is_zarr, read_stored, suffix
from s4tc_jax.io.geotiff import is_nodata
from s4tc_jax.io.lazy import Lazy
from s4tc_jax.io.nifti import orientation_of
from s4tc_jax.io.ome_zarr import read_zarr
from s4tc_jax.io.stored import Stored, reading
from s4tc_jax.io.tiff import read_placement
from s4tc_jax.io.units import in_millimetres
from s4tc_jax.slabs import slabs


@dataclass(frozen=True, eq=False)
class Image:
    """A file's pixels in stored order, and what is needed to write labels on the same grid."""

    values: Any  # (*space, channels) in the stored type; may be a read-only, strided or `Lazy` view
    path: Path
    axes: str = ""  # the letters of the space axes
    valid: Any = None  # (*space,), false where the file marks a pixel as missing
    stored: Stored = field(default_factory=lambda: Stored(np.empty(0)))  # the metadata, without the pixels
    stored_space: dict[str, int] = field(default_factory=dict)  # by letter, with the axes of length 1

    @property
    def space(self) -> tuple[int, ...]:
        """The shape without the channels."""
        return self.values.shape[:-1]

    @property
    def lazy(self) -> bool:
        """Whether the pixels are still on disk."""
        return isinstance(self.values, Lazy)

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The step along each space axis, in the file's unit."""
        steps = tuple((self.stored.spacing or {}).get(axis, math.nan) for axis in self.axes)
        return steps if steps and all(0 < step < math.inf for step in steps) else None

    @property
    def millimetres(self) -> tuple[float, ...] | None:
        """The spacing in one unit for all files. Without a unit it is kept only for a volume's shape."""
        length, spacing = in_millimetres(self.stored.unit), self.spacing
        if spacing is None or not (length or (len(spacing) == 3 and len(set(spacing)) > 1)):
            return None
        return tuple(step * (length or 1) for step in spacing)

    @property
    def orientation(self) -> str | None:
        """Where each space axis points, such as "LPS", if the file records it."""
        codes = orientation_of(self.stored.header) if suffix(self.path) in NIFTI else None
        return codes and "".join(codes["XYZ".index(axis)] for axis in self.axes)

    def slices(self, ndim: int) -> list[tuple[Any, ...]]:
        """The index in an array `(*space,)` of each image of `ndim` axes in a stack or time series."""
        kept = sorted(self.axes, key="TZYX".find)[-ndim:]
        sides = zip(self.axes, self.space, strict=True)
        return list(itertools.product(*([slice(None)] if axis in kept else range(n) for axis, n in sides)))

    def slice(self, index: tuple[Any, ...]) -> "Image":
        """The image at one of `slices`."""
        full = self.valid is None or (not self.lazy and self.valid[index].all())
        axes = "".join(axis for axis, i in zip(self.axes, index, strict=True) if not isinstance(i, int))
        return replace(self, values=self.values[index], axes=axes, valid=None if full else self.valid[index])


def read_image(
    path: Path | str,
    axes: str | None = None,
    ndim: int | None = None,
    channels: int | None = None,
    space: tuple[int, ...] | None = None,
    lazily: bool = False,
) -> Image:
    """Reads a file at full precision. Its values are finite, also where `Image.valid` is false.

    The user's `axes` win over the file's metadata, and that over the hints: the mask's shape `space`, the
    number of space axes `ndim`, and the model's `channels`. Hints are not checks: the result may differ.
    With `lazily`, a large Zarr array or tiled TIFF stays on disk, and is checked as it is read.
    """
    path, ndim = Path(path), ndim if space is None else len(space)
    stored = read_stored(path, lazily)
    values, letters = name_axes(path, stored, axes, ndim, channels, space)
    values, own = channels_last(values, letters)
    if suffix(path) in NIFTI:  # Its spacing and orientation go by position, whatever the user calls the axes.
        own = "".join(a for a, b in zip("XYZ", letters, strict=False) if b != "C")
    if len(own) != values.ndim - 1:
        raise InputError(f"{path}: the fourth axis of a NIfTI file is read as channels; see {OPTION}")
    stored_space = dict(zip(own, values.shape, strict=False))
    values, valid = (_lazy_pixels if isinstance(values, Lazy) else _pixels)(path, values, stored)
    for axis in sorted(own, key="TZYX".find):
        if stored_space[axis] == 1 and len(own) > (ndim or 3) and not stored.picture:
            at, own = own.index(axis), own.replace(axis, "")
            values, valid = values.squeeze(at), None if valid is None else valid.squeeze(at)
    metadata = replace(stored, values=np.empty(0), alpha=None, valid=None)
    return Image(values, path, own, valid, metadata, stored_space)


def valid_pixels(values: np.ndarray, stored: Stored) -> np.ndarray | None:
    """Which pixels `(*space,)` of `(*space, channels)` the file does not mark as missing; None for all."""
    valid = None if stored.nodata is None else ~is_nodata(values, stored.nodata)
    if stored.valid is not None and stored.valid.shape == values.shape[-3:-1]:
        valid = np.broadcast_to(stored.valid, values.shape[:-1]) & (True if valid is None else valid)
    return None if valid is None or valid.all() else valid


def read_valid(path: Path, axes: str | None, space: tuple[int, ...]) -> Any:
    """`Image.valid`, perhaps lazy, of an image whose mask is `space`. It is read only if tags call for it."""
    with reading(path):
        if is_zarr(path):
            marked = read_zarr(path).nodata is not None
        else:
            marked = suffix(path) in TIFF and read_placement(path)[1]
    valid = read_image(path, axes, space=space, lazily=True).valid if marked else None
    return valid if valid is not None and valid.shape == space else None


def _pixels(path: Path, values: Any, stored: Stored) -> tuple[Any, Any]:
    """Finite values as a viewer shows them, and which are valid."""
    valid = valid_pixels(values, stored)
    if valid is not None:  # One of the image's own pixels leaves its range as it is.
        first = values[np.unravel_index(valid.argmax(), valid.shape)] if valid.any() else values.dtype.type(0)
        values = np.where(valid[..., None], values, first)
    if values.dtype.kind == "f" and not np.isfinite([values.min(), values.max()]).all():
        raise InputError(f"{path}: holds NaN or infinity that is not tagged as nodata")
    return _as_shown(values, stored, path), valid


def _lazy_pixels(path: Path, values: Any, stored: Stored) -> tuple[Any, Any]:
    tagged, ndim = replace(stored, valid=None), values.ndim - 1

    def valid(piece: np.ndarray, mask: Any = True) -> np.ndarray:
        missing = (
            np.zeros(piece.shape[:-1], bool) if tagged.nodata is None else is_nodata(piece, tagged.nodata)
        )
        return ~missing & mask

    masks = [] if stored.valid is None else [stored.valid]
    shown = values.mapped(lambda piece: _pixels(path, piece, tagged)[0], ndim)
    return shown, values.mapped(valid, ndim, *masks) if masks or stored.nodata is not None else None


def _as_shown(values: np.ndarray, stored: Stored, path: Path) -> np.ndarray:
    if stored.palette is not None and values.shape[-1] == 1:
        return stored.palette[values[..., 0].astype(np.uint8) if values.dtype == bool else values[..., 0]]
    if stored.white is not None:
        values = ~values if values.dtype == bool else stored.white - values
    if values.dtype == bool:  # A 1-bit picture is black and white beside its 8-bit neighbours.
        return values * np.uint8(1 if suffix(path) == ".npy" else 255)
    return values


def true_channels(values: np.ndarray) -> int:
    """The number of channels of `(*space, channels)`, with grey saved as RGB counted as one."""
    if values.shape[-1] != 3:
        return values.shape[-1]
    parts = (np.asarray(values[rows]) for rows in slabs(values.shape))
    return 1 if all((p[..., 0] == p[..., 1]).all() and (p[..., 0] == p[..., 2]).all() for p in parts) else 3


def match_channels(image: Image, channels: int) -> Any:
    """The image's values as `(*space, channels)`, or a message giving both counts."""
    count = image.values.shape[-1]
    if count == channels:
        return image.values
    if image.lazy and (count, channels) == (3, 1):
        return image.values.mapped(
            lambda own: match_channels(replace(image, values=own), 1), len(image.space)
        )
    if channels == 1 == true_channels(image.values):
        return image.values[..., :1]
    hint = "" if image.stored.picture else f"; if they are slices, name the axes with {OPTION}"
    raise InputError(
        f"{image.path}: has {count} channel{'s' * (count != 1)}, but the model takes {channels}{hint}"
    )
