"""What one mask holds: a whole number for each pixel, before anything is decided about classes."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.alignment import aligned
from s4tc_jax.io.axes import OPTION, parse_axes
from s4tc_jax.io.coding import CLEAR, MAX_CLASSES, MISSING
from s4tc_jax.io.formats import PICTURES, read_stored, suffix
from s4tc_jax.io.images import read_valid, true_channels, valid_pixels
from s4tc_jax.io.stored import RGB, Stored, size_text
from s4tc_jax.slabs import slabs

ROUNDING = 0.1  # NIfTI stores floats as scaled integers, so that 1 may read back as 1.00002 or 1.04
NO_CHANNEL = 255  # the label of a pixel that is in no channel of a one-hot mask
INVERTING = np.arange(256, dtype=np.uint8)[::-1].repeat(3).tobytes()  # Fiji's palette for binary masks


@dataclass(frozen=True)
class Form:
    """How a mask stores its raw labels."""

    source: str
    kind: str  # "values", "palette" or "colours", whose raw labels are 0xRRGGBB
    dtype: str
    palette: bytes = b""
    as_rgb: bool = False
    lossy: bool = False
    one_hot: bool = False
    nodata: int | None = None  # the raw label that the file tags as missing
    under_clear: int | None = None  # on a layer with clear pixels, the raw label that they hide

    def colour_of(self, label: int) -> RGB:
        """How a viewer shows a raw label."""
        if self.kind == "values":
            return (255 * label if self.dtype == "bool" else label,) * 3
        red, green, blue = self.palette[3 * label : 3 * label + 3] if self.palette else label.to_bytes(3)
        return red, green, blue


def read_raw_labels(
    path: Path, axes: str | None = None, image: Path | None = None
) -> tuple[np.ndarray, Form]:
    """Whole numbers `(*space,)`, `CLEAR` where a layer is unpainted and `MISSING` where there is no data.

    Given the mask's `image`, they lie on its voxels, and are missing where it is.
    """
    return on_image(read_stored(path), path, axes, image)


def on_image(stored: Stored, path: Path, axes: str | None, image: Path | None) -> tuple[np.ndarray, Form]:
    """`read_raw_labels` for a file that has been read."""
    if image is not None:
        stored = replace(stored, values=aligned(stored.values, path, image))
    labels, form = raw_labels_of(stored, str(path), "YX" if image and suffix(image) in PICTURES else axes)
    return without_nodata(labels, None if image is None else read_valid(image, axes, labels.shape)), form


def without_nodata(labels: np.ndarray, valid: Any) -> np.ndarray:
    """Raw labels `(*space,)` that are `MISSING` where they are not `valid`, if that is given."""
    return labels if valid is None else _marked(labels, ~np.asarray(valid), MISSING)


def channels_apart(stored: Stored, source: str, axes: str | None, looked_at: int | None = None) -> Any:
    """A mask's values as `(*space, channels)`. Only a corner with sides of `looked_at` is read to tell."""
    values, letters = stored.values, stored.axes or "?" * stored.values.ndim
    if values.dtype.kind not in "buif" or values.ndim == 0 or values.size == 0:
        raise InputError(f"{source}: labels must be whole numbers, not {values.dtype} {values.shape}")
    while values.ndim > 2 and 1 in values.shape:
        at = values.ndim - 1 if values.shape[-1] == 1 else values.shape.index(1)
        if stored.picture and letters[at] != "C":
            break
        values, letters = values.squeeze(at), letters[:at] + letters[at + 1 :]
    axis = _channel_axis(np.asarray(values[(slice(looked_at),) * values.ndim]), letters, stored, source, axes)
    values = values[..., None] if axis is None else np.moveaxis(values, axis, -1)
    if values.ndim > 4:
        raise InputError(
            f"{source}: a mask has at most three space axes, but this is {size_text(values.shape)}"
        )
    return values


def raw_labels_of(stored: Stored, source: str, axes: str | None = None) -> tuple[np.ndarray, Form]:
    """`read_raw_labels` for values that are in memory."""
    values = channels_apart(stored, source, axes)
    nodata = stored.nodata
    # A small whole number is kept, as it may be a class in the other masks.
    tagged = int(nodata) if nodata is not None and abs(nodata) < 2**30 and nodata.is_integer() else None
    valid = valid_pixels(values, stored if tagged is None else replace(stored, nodata=None))
    values = values if valid is None else np.where(valid[..., None], values, values.dtype.type(0))
    alpha = stored.alpha if stored.alpha is not None and stored.alpha.shape == values.shape[:-1] else None
    if values.shape[-1] in (2, 4) and not _is_one_hot(values, named=True):
        if alpha is None and values.shape[-1] == 4 and values.dtype == np.uint8:
            alpha = values[..., -1]
        values = values if alpha is None else values[..., :-1]
    labels, form = _one_number(values, stored, source)
    if tagged is not None and not form.one_hot:
        form = replace(form, nodata=tagged * 0x010101 if form.kind == "colours" else tagged)
    # Some writers leave a fourth byte at zero that is no alpha.
    if alpha is not None and alpha.min() == 0 and (alpha.any() or labels.min() == labels.max()):
        form = replace(form, under_clear=int(labels.flat[alpha.argmin()]))
        labels = _marked(labels, alpha <= alpha.max() // 2, CLEAR)
    return without_nodata(labels, valid), form


def _channel_axis(
    values: np.ndarray, letters: str, stored: Stored, source: str, axes: str | None
) -> int | None:
    """The axis of colours or one-hot classes, if there is one."""
    named = letters.index("C") if "C" in letters else None
    if stored.picture or stored.certain:
        return named
    if axes:
        # The axes describe the images; a mask may have colours where they have none, or in another place.
        given = parse_axes(axes)
        if values.ndim <= len(given.replace("C", "")):
            return None
        short = [axis for axis in (-1, 0) if values.shape[axis] in (3, 4)]
        found = (named, _one_hot_axis(values, named=True), *short, given.find("C"))
        return next(axis for axis in found if axis is not None)
    if "?" not in letters and not stored.planar:
        return named
    if (axis := _one_hot_axis(values, named=values.ndim == 4)) is not None:
        return axis
    if stored.planar and values.dtype.kind == "u" and not are_class_numbers(values):
        raise InputError(
            f"{source}: cannot tell whether the first axis of {size_text(values.shape)} is colours or "
            f"slices; give CYX or ZYX as {OPTION}"
        )
    coloured = values.ndim > 2 and values.shape[-1] in (3, 4) and values.dtype == np.uint8
    return -1 if coloured and not stored.planar else None


def are_class_numbers(values: np.ndarray) -> bool:
    """Whether these are small numbers, perhaps beside a void of 255, and so too dark to be colours."""
    present = count_labels(values).keys()
    return max(present - {255}, default=0) < 32 and (255 not in present or bool(present - {0, 255}))


def _one_hot_axis(values: np.ndarray, named: bool) -> int | None:
    return next((axis for axis in (-1, 0) if _is_one_hot(np.moveaxis(values, axis, -1), named)), None)


def _is_one_hot(values: np.ndarray, named: bool) -> bool:
    """Whether no pixel of `(*space, channels)` is in two channels. Unless `named`, they may be slices."""
    channels = values.shape[-1]
    if not 1 < channels <= MAX_CLASSES or values.min() != 0 or values.ndim == 1:
        return False
    # In three or four channels, 255 is a colour's.
    if (high := values.max()) != 1 and (high != 255 or channels in (3, 4)):
        return False
    members = np.count_nonzero(values, -1)
    if members.max() > 1 or np.count_nonzero(values == high) != members.sum():
        return False
    if values.ndim == 2 and not named:  # a sequence, and not a line through a narrow image
        return bool(members.all()) and len(values) >= 8 * channels
    used = np.count_nonzero(values.any(tuple(range(values.ndim - 1))))
    return bool(members.all() or (used > 1 and (named or members.mean() > 0.5)))


def _one_number(values: np.ndarray, stored: Stored, source: str) -> tuple[np.ndarray, Form]:
    """Raw labels `(*space,)` from `(*space, channels)`."""
    if _is_one_hot(values, named=True):
        labels = np.where(values.any(-1), values.argmax(-1), NO_CHANNEL).astype(np.uint8)
        return labels, Form(source, "values", "uint8", one_hot=True)
    if values.shape[-1] not in (1, 3):
        raise InputError(
            f"{source}: a mask has one value, colour or class for each pixel, but this has "
            f"{values.shape[-1]} channels that overlap; if they are slices, give ZYX as {OPTION}"
        )
    if true_channels(values) == 3:
        return _packed(values, source), Form(source, "colours", "uint8", lossy=stored.lossy)
    labels, palette = values[..., 0], b"" if stored.palette is None else stored.palette.tobytes()
    if stored.white is not None and not (stored.white > 1 and _numbers_beyond_zero(labels)):
        labels = ~labels if labels.dtype == bool else stored.white - labels
    if palette == INVERTING or (stored.inverting_table and labels.dtype == np.uint8):
        # Class numbers are what they are, however they are shown.
        palette = INVERTING if count_labels(labels).keys() <= {0, 255} else b""
    dtype, labels = labels.dtype, whole(labels, source)
    dtype = dtype if dtype.kind == "b" else labels.dtype
    kind = "palette" if palette else "values"
    return labels, Form(source, kind, dtype.name, palette, values.shape[-1] == 3, stored.lossy)


def _numbers_beyond_zero(labels: np.ndarray) -> bool:
    return bool(labels.any()) and are_class_numbers(labels)


def _packed(colours: np.ndarray, source: str) -> np.ndarray:
    if colours.dtype.kind == "f" or colours.min() < 0 or colours.max() > 255:
        if colours.dtype != np.uint16:
            raise InputError(f"{source}: the colours of a mask must be whole numbers from 0 to 255")
        colours = colours >> 8
    packed = colours[..., 0].astype(np.int32)
    for channel in (1, 2):
        packed <<= 8
        packed |= colours[..., channel].astype(np.uint8, copy=False)
    return packed


def _marked(labels: np.ndarray, where: np.ndarray, mark: int) -> np.ndarray:
    return np.where(where, np.int32(mark), labels)


def whole(values: np.ndarray, source: str) -> np.ndarray:
    """Labels `(*space,)` as whole numbers, or a message. Floats that are nearly whole become integers."""
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype.kind not in "iuf" or values.ndim == 0 or values.size == 0:
        raise InputError(f"{source}: labels must be whole numbers, not {values.dtype} {values.shape}")
    exact = True
    for rows in slabs(values.shape) if values.dtype.kind == "f" else ():
        with np.errstate(invalid="ignore"):
            error = abs(values[rows] - np.rint(values[rows]))
        if (odd := values[rows][~(error <= ROUNDING)]).size:
            raise InputError(f"{source}: labels must be whole numbers, but it holds {odd[0]:g}")
        exact = exact and not error.any()
    if exact:
        return values
    ends = (np.min_scalar_type(round(float(end))) for end in (values.min(), values.max()))
    return np.rint(values).astype(np.result_type(*ends))


def count_labels(labels: np.ndarray) -> Counter[int]:
    """The pixels of each whole number in an array."""
    counts: Counter[int] = Counter()
    for rows in slabs(labels.shape) if labels.size else ():
        flat = labels[rows].ravel("K")
        # Masks are long runs, so there are far fewer runs to sort than pixels.
        starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
        found, which = np.unique(flat[starts], return_inverse=True)
        sizes = np.bincount(which, np.diff(starts, append=flat.size))
        counts.update(dict(zip(map(int, found), map(int, sizes), strict=True)))
    return counts
