"""What a mask's raw labels mean under a coding."""

from dataclasses import replace

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import CLEAR, MISSING, Coding, Value, name_of
from s4tc_jax.io.raw_labels import Form, count_labels
from s4tc_jax.slabs import slabs


def meanings(labels: list[int], form: Form, coding: Coding) -> dict[int, Value]:
    """Each raw label of one file as a value of the coding's kind, but for those with no data or paint.

    Some values may be new to the coding.
    """
    known = set(map(coding.colour_of, coding.values))
    as_class = form.nodata in labels and form.colour_of(form.nodata or 0) in known
    shown = {label: label for label in labels if label != MISSING and (as_class or label != form.nodata)}
    if form.under_clear is not None:
        shown, form = flattened(shown, form, coding)
    return dict(zip(shown, _interpret(list(shown.values()), form, coding), strict=True))


def flattened(labels: dict[int, int], form: Form, coding: Coding) -> tuple[dict[int, int], Form]:
    """The raw labels of a layer as an opaque file would hold them, and that file's form."""
    inks, opaque = labels.keys() - {CLEAR}, replace(form, under_clear=None)
    clear = coding.clear
    if clear is None and len(inks) < 2 and (set(coding.values) == {0, 255} or coding.dtype == "bool"):
        clear = "outside" if form.under_clear in inks else "background"  # a layer among plain masks
    if clear == "outside":
        return {label: 255 * (label in inks) for label in labels}, Form(form.source, "values", "uint8")
    if clear == "background":
        return {label: label if label in inks else form.under_clear or 0 for label in labels}, opaque
    return {label: label for label in inks}, opaque


def _interpret(labels: list[int], form: Form, coding: Coding) -> list[Value]:
    known = {*coding.values, *coding.void}
    colours = [form.colour_of(label) for label in labels]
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
        for label, colour in zip(labels, colours, strict=True):
            if colour != coding.colour_of(label) and colour in by_colour:
                raise InputError(
                    f"{form.source}: its palette has the colour {name_of(colour)} at index {label}, but the "
                    f"other masks have it at {by_colour[colour]}; save all with one palette, or as RGB"
                )
        return list(labels)
    if coding.cut is not None:
        return [coding.values[colour[0] >= coding.cut] for colour in colours]
    numbered = known >= {*labels}
    if all(colour in by_colour for colour in colours) and (form.as_rgb or form.palette or not numbered):
        return [by_colour[colour] for colour in colours]
    if coding.dtype == "bool" and set(labels) <= {0, 255}:
        return [min(label, 1) for label in labels]
    if not numbered and form.palette and all(len(set(colour)) == 1 for colour in colours):
        return [colour[0] for colour in colours]
    if not numbered and form.as_rgb and coding.palette:
        return [by_colour.get(colour, colour) for colour in colours]
    return list(labels)


def classify(labels: np.ndarray, form: Form, coding: Coding) -> np.ndarray:
    """Class numbers `(*space,)` as int16, with -1 for void, from raw labels `(*space,)`."""
    present = sorted(count_labels(labels))
    index = {value: number for number, value in enumerate(coding.values)} | dict.fromkeys(coding.void, -1)
    values = meanings(present, form, coding)
    for value in values.values():
        if value not in index:
            raise InputError(
                f"{form.source}: holds {name_of(value)}, which is neither void nor one of the classes "
                f"({'; '.join(map(name_of, coding.values))})"
            )
    numbers = np.array([index[values[label]] if label in values else -1 for label in present], np.int16)
    classes = np.empty(labels.shape, np.int16)
    if labels.dtype in (np.uint8, np.uint16):
        table = np.zeros(present[-1] + 1, np.int16)
        table[present] = numbers
        for rows in slabs(labels.shape):
            classes[rows] = table.take(labels[rows])
    else:
        keys = np.array(present, labels.dtype)
        for rows in slabs(labels.shape):
            classes[rows] = numbers.take(keys.searchsorted(labels[rows]))
    return classes
