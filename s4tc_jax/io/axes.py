"""Telling space axes from the channel axis."""

import math
from pathlib import Path

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import Stored, size_text

OPTION = "data.axes= (train) or --axes (other commands)"
FEW = 4  # An axis this short could well be colours.


def parse_axes(axes: str) -> str:
    """The user's axes in capitals, or a message."""
    letters = str(axes).upper()
    if not (set(letters) <= set("TZYXC") and letters.strip("C") and len(set(letters)) == len(letters)):
        raise InputError(
            f"{OPTION} takes T, Z, Y, X and C, each at most once, as in YXC or ZYX; got {axes!r}"
        )
    return letters


def without_single_axes(values: np.ndarray, ndim: int) -> np.ndarray:
    """Drops axes of length 1, from the front, until at most `ndim` axes are left."""
    while values.ndim > ndim and 1 in values.shape:
        values = values.squeeze(values.shape.index(1))
    return values


def channels_last(values: np.ndarray, letters: str) -> tuple[np.ndarray, str]:
    """`(*space, channels)` with every C among `letters` joined in the last axis, and the letters of space."""
    channels = [axis for axis, letter in enumerate(letters) if letter == "C"]
    space = letters.replace("C", "")
    moved = np.moveaxis(values, channels, range(len(space), len(letters)))
    if len(channels) > 1:
        return moved.reshape(*moved.shape[: len(space)], -1), space
    return moved if channels else moved[..., None], space


def name_axes(
    path: Path,
    stored: Stored,
    axes: str | None,
    ndim: int | None,
    channels: int | None,
    space: tuple[int, ...] | None,
) -> tuple[np.ndarray, str]:
    """An image's values and a letter for each of their axes. `read_image` explains the hints."""
    values = stored.values
    if axes and not (stored.picture or stored.certain):
        given = parse_axes(axes)
        # Grey files lack the C, and NIfTI's reader adds a last axis to them.
        views = [values[..., 0]] if stored.axes and stored.axes[-1] == "C" and values.shape[-1] == 1 else []
        for view in (*views, values, without_single_axes(values, len(given))):
            for letters in (given, given.replace("C", "")):
                if len(letters) == view.ndim:
                    return view, letters
        raise InputError(
            f"{path}: its shape {size_text(values.shape)} does not fit {given}, given as {OPTION}"
        )
    if stored.planar and ndim == 3:
        return values, "ZYX"
    if stored.axes:
        return values, stored.axes
    values = without_single_axes(values, (ndim or 3) + 1)
    return values, _inferred(path, values.shape, ndim, channels, space and tuple(space))


def _inferred(
    path: Path, shape: tuple[int, ...], ndim: int | None, channels: int | None, space: tuple[int, ...] | None
) -> str:
    """The axes of an array whose file does not name them."""
    if len(shape) > 4:
        raise InputError(f"{path}: cannot tell what the axes of {size_text(shape)} are; give {OPTION}")
    plain, lower = "ZYX"[-len(shape) :], "ZYX"[1 - len(shape) :]
    last, first = lower + "C", "C" + lower
    if len(shape) == 1 or ndim == len(shape) or (len(shape) == 2 and ndim != 1):
        return plain
    if ndim == len(shape) - 1 or len(shape) == 4:
        layouts = {axes: axes.index("C") for axes in (last, first, *["ZCYX"] * (len(shape) == 4))}
        fits = [axes for axes, at in layouts.items() if shape[:at] + shape[at + 1 :] == space]
        fits = fits or [axes for axes, at in layouts.items() if shape[at] == channels]
        if not fits and channels == 1 and is_stack(shape):
            return plain
        return fits[0] if fits else first if shape[0] <= FEW < shape[-1] else last
    if shape[-1] <= FEW and channels in (None, shape[-1]):
        return last
    if shape[0] > FEW:
        return plain
    if channels == shape[0]:
        return first
    raise InputError(
        f"{path}: cannot tell whether the first axis of {size_text(shape)} is channels or slices; "
        f"give CYX or ZYX as {OPTION}"
    )


def is_stack(shape: tuple[int, ...]) -> bool:
    """Whether three axes are slices and not bands: the last two are more like a picture than the first."""
    if len(shape) != 3 or min(shape) <= FEW:
        return False
    return abs(math.log(shape[1] / shape[2])) <= abs(math.log(shape[0] / shape[1]))
