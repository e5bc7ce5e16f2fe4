"""Which value in the label files each row and column of a confusion matrix stands for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from s4tc_jax.bayes.channel import rates
from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, Value, name_of

ADVICE = "name the value of each row in turn with --classes"


def with_classes(found: Coding, classes: Sequence[Value]) -> Coding:
    """The files' coding with these classes, in this order."""
    if any(isinstance(value, tuple) != (found.kind == "colours") for value in classes):
        raise InputError(
            f"--classes must be {'colours' if found.kind == 'colours' else 'numbers'}, as the maps hold"
        )
    if lacking := [value for value in found.values if value not in classes]:
        raise InputError(
            f"the maps contain the label {name_of(lacking[0])}, which --classes lacks; is it --void?"
        )
    void = tuple(value for value in found.void if value not in classes)
    return replace(found, names=tuple(map(name_of, classes)), values=tuple(classes), void=void)


def match_columns(found: Coding, pixels: np.ndarray, counts: np.ndarray, source: Path) -> Coding:
    """The coding whose class numbers are the matrix's columns. `pixels` counts the classes `found`."""
    size, held = len(counts), "; ".join(found.names[:25])
    if found.n_classes == size:
        return found
    if found.n_classes > size:
        raise InputError(
            f"{source}: has {size} classes, but the maps contain {found.n_classes} labels ({held}); "
            "it lacks a label, or one of them should be --void"
        )
    # Only values that reach one end of a range of class numbers show where the missing ones belong.
    present = set(found.values)
    ranges = [range(first, first + size) for first in (0, 1) if first not in found.void]
    fitting = [numbers for numbers in ranges if present <= set(numbers)]
    if len(fitting) == 1:
        absent = [value not in present for value in fitting[0]]
        # However the classes are mixed, the channel would give the absent labels at least this often.
        least = rates(counts)[counts.any(1)][:, absent].sum(1).min()
        if least < 0.02 or least * pixels[: found.n_classes].sum() < 50:
            return with_classes(found, fitting[0])
    raise InputError(
        f"{source}: has {size} classes, but the maps contain only {found.n_classes} labels ({held}); "
        f"if it is the right matrix, {ADVICE}"
    )
