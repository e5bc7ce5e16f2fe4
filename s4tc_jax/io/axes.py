"""Telling space axes from the channel axis."""

from pathlib import Path

from s4tc_jax.errors import InputError
from s4tc_jax.io.stored import size_text

OPTION = "data.axes= (train) or --axes (other commands)"
FEW = 4  # An axis this short could well be colours.


def parse_axes(axes: str) -> str:
    letters = str(axes).upper()
    space = letters.replace("C", "")
    if not (set(space) <= set("TZYX") and 1 <= len(space) <= 3 and len(set(letters)) == len(letters)):
        raise InputError(
            f"{OPTION} takes one to three of T, Z, Y, X and at most one C, such as YXC or ZYX; got {axes!r}"
        )
    return letters


def fit_axes(path: Path, shape: tuple[int, ...], axes: str) -> str:
    """The user's axes for this array. Grey files and masks lack the C."""
    for letters in (axes, axes.replace("C", "")):
        if len(letters) == len(shape):
            return letters
    raise InputError(f"{path}: its shape {size_text(shape)} does not fit {axes}, given as {OPTION}")


def infer_axes(
    path: Path,
    shape: tuple[int, ...],
    ndim: int | None,
    channels: int | None,
    space: tuple[int, ...] | None,
) -> str:
    """The axes of an array whose file does not name them."""
    if len(shape) > 4:
        raise InputError(f"{path}: {size_text(shape)} has more than three space axes and one of channels")
    if space is not None:
        space, ndim = tuple(space), len(space)
    plain, lower = "ZYX"[-len(shape) :], "ZYX"[1 - len(shape) :]
    last, first = lower + "C", "C" + lower
    if len(shape) == 1 or ndim == len(shape) or (len(shape) == 2 and ndim != 1):
        return plain
    if ndim == len(shape) - 1 or len(shape) == 4:
        fits = [axes for axes, rest in ((last, shape[:-1]), (first, shape[1:])) if rest == space]
        fits = fits or [axes for axes, count in ((last, shape[-1]), (first, shape[0])) if count == channels]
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
