"""What one mask holds: a whole number per pixel, and what each number means under a coding."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.axes import OPTION, fit_axes, parse_axes
from s4tc_jax.io.coding import Coding, Value, name_of
from s4tc_jax.io.formats import NIFTI, read_stored, suffix
from s4tc_jax.io.images import true_channels
from s4tc_jax.io.stored import RGB


@dataclass(frozen=True)
class Form:
    """How a mask stores its marks."""

    source: str
    kind: str  # "values", "palette" or "colours", whose marks are 0xRRGGBB
    dtype: str
    palette: bytes = b""
    as_rgb: bool = False
    lossy: bool = False

    def colour_of(self, mark: int) -> RGB:
        if self.kind == "values":
            return (255 * mark if self.dtype == "bool" else mark,) * 3
        red, green, blue = self.palette[3 * mark : 3 * mark + 3] if self.palette else mark.to_bytes(3)
        return red, green, blue


def read_marks(path: Path, axes: str | None = None) -> tuple[np.ndarray, Form]:
    stored = read_stored(path)
    values, letters = stored.values, stored.axes
    if suffix(path) in NIFTI and values.shape[-1] == 1:
        values, letters = values[..., 0], "XYZ"[: values.ndim - 1]
    if axes and not stored.picture:
        # The axes describe the images; a mask may have colours where they have none, or in another place.
        given = parse_axes(axes)
        space = given.replace("C", "")
        coloured = values.ndim == len(space) + 1 and values.shape[-1] in (1, 3, 4)
        letters = space + "C" if coloured else fit_axes(path, values.shape, given)
    if letters is None:
        coloured = values.shape[-1] == 1 or (values.shape[-1] in (3, 4) and values.dtype == np.uint8)
        letters = "?" * (values.ndim - 1) + ("C" if values.ndim > 2 and coloured else "?")
    values = np.moveaxis(values, letters.index("C"), -1) if "C" in letters else values[..., None]
    if values.shape[-1] == 4 and values.dtype == np.uint8 and values[..., 3].max() == 255:
        values = values[..., :3]
    if values.ndim > 4 or values.shape[-1] not in (1, 3):
        raise InputError(
            f"{path}: a mask has one value or colour per pixel in up to three axes, but this has "
            f"{values.shape[-1]} in {values.ndim - 1}; if they are slices, give ZYX as {OPTION}"
        )
    alpha = stored.alpha
    if alpha is not None and alpha.min() == 0 < alpha.max() and (values == values[0, 0]).all():
        values = alpha[..., None]  # One ink on a clear layer: the shape is in the alpha alone.
    if true_channels(values) == 3:
        if values.dtype.kind == "f" or values.min() < 0 or values.max() > 255:
            if values.dtype != np.uint16:
                raise InputError(f"{path}: the colours of a mask must be whole numbers from 0 to 255")
            values = values >> 8
        packed = values[..., 0].astype(np.int32)
        for channel in (1, 2):
            packed <<= 8
            packed |= values[..., channel].astype(np.uint8, copy=False)
        return packed, Form(str(path), "colours", "uint8", lossy=stored.lossy)
    palette = b"" if stored.palette is None else stored.palette.tobytes()
    kind = "palette" if palette else "values"
    form = Form(str(path), kind, values.dtype.name, palette, values.shape[-1] == 3, stored.lossy)
    return whole(values[..., 0], str(path)), form


def whole(values: np.ndarray, source: str) -> np.ndarray:
    if values.dtype == bool:
        return values.view(np.uint8)
    if values.dtype.kind not in "iuf" or values.ndim == 0 or values.size == 0:
        raise InputError(
            f"{source}: labels must be an array of whole numbers, not {values.dtype} {values.shape}"
        )
    if values.dtype.kind == "f":
        for rows in slabs(values):
            odd = values[rows][~np.isfinite(values[rows]) | (values[rows] != np.rint(values[rows]))]
            if odd.size:
                raise InputError(f"{source}: labels must be whole numbers, but it holds {odd[0]:g}")
    return values


def slabs(values: np.ndarray) -> Iterator[slice]:
    """Ranges of the first axis that keep temporary arrays small."""
    step = max(1, (1 << 20) * len(values) // values.size)
    return (slice(start, start + step) for start in range(0, len(values), step))


def count_marks(marks: np.ndarray) -> Counter[int]:
    counts: Counter[int] = Counter()
    if marks.size == 0:
        return counts
    for rows in slabs(marks):
        flat = marks[rows].ravel("K")
        # Masks are long runs, so there are far fewer runs to sort than pixels.
        starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
        found, which = np.unique(flat[starts], return_inverse=True)
        sizes = np.bincount(which, np.diff(starts, append=flat.size))
        counts.update(dict(zip(map(int, found), map(int, sizes), strict=True)))
    return counts


def interpret(marks: list[int], form: Form, coding: Coding) -> list[Value]:
    """The marks of one file as values of the coding's kind. Some may be new to the coding."""
    known = {*coding.values, *coding.void}
    colours = [form.colour_of(mark) for mark in marks]
    if coding.kind == "colours":
        if form.kind == "values" and not form.as_rgb:
            for colour in colours:
                if colour not in known and not (colour[0] == 0 or 32 <= colour[0] <= 255):
                    raise InputError(
                        f"{form.source}: holds class numbers such as {colour[0]}, but the other masks hold "
                        "colours; save all in one coding"
                    )
        return list(colours)
    by_colour = {coding.colour_of(value): value for value in (*coding.void, *coding.values)}
    if form.kind == "colours":
        return [by_colour.get(colour, colour) for colour in colours]
    if form.kind == coding.kind == "palette":
        for mark, colour in zip(marks, colours, strict=True):
            if colour != coding.colour_of(mark) and colour in by_colour:
                raise InputError(
                    f"{form.source}: its palette has the colour {name_of(colour)} at index {mark}, but the "
                    f"other masks have it at {by_colour[colour]}; save all with one palette, or as RGB"
                )
        return list(marks)
    if coding.cut is not None:
        return [coding.values[colour[0] >= coding.cut] for colour in colours]
    numbered = known >= {*marks}
    if all(colour in by_colour for colour in colours) and (form.as_rgb or form.palette or not numbered):
        return [by_colour[colour] for colour in colours]
    if coding.dtype == "bool" and set(marks) <= {0, 255}:
        return [min(mark, 1) for mark in marks]
    if not numbered and form.palette and all(len(set(colour)) == 1 for colour in colours):
        return [colour[0] for colour in colours]
    if not numbered and form.as_rgb and coding.palette:
        return [by_colour.get(colour, colour) for colour in colours]
    return list(marks)


def classify(marks: np.ndarray, form: Form, coding: Coding) -> np.ndarray:
    """Class numbers as int16, with -1 for void."""
    present = sorted(count_marks(marks))
    index = {value: number for number, value in enumerate(coding.values)} | dict.fromkeys(coding.void, -1)
    values = interpret(present, form, coding)
    for value in values:
        if value not in index:
            raise InputError(
                f"{form.source}: holds {name_of(value)}, which is neither void nor one of the classes "
                f"({'; '.join(map(name_of, coding.values))})"
            )
    classes = np.array([index[value] for value in values], np.int16)
    labels = np.empty(marks.shape, np.int16)
    if marks.dtype in (np.uint8, np.uint16):
        table = np.zeros(present[-1] + 1, np.int16)
        table[present] = classes
        for rows in slabs(marks):
            labels[rows] = table.take(marks[rows])
    else:
        keys = np.array(present, marks.dtype)
        for rows in slabs(marks):
            labels[rows] = classes.take(keys.searchsorted(marks[rows]))
    return labels
