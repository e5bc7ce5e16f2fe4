"""Which value in the label files each row and column of a confusion matrix stands for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, Value, name_of
from s4tc_jax.io.confusion import Confusion, are_values


def with_classes(found: Coding, classes: Sequence[Value]) -> Coding:
    """The files' coding with these classes, in this order."""
    if any(isinstance(value, tuple) != (found.kind == "colours") for value in classes):
        kind = "colours" if found.kind == "colours" else "numbers"
        raise InputError(f"--classes must be {kind}, as the maps hold")
    if lacking := [name_of(value) for value in found.values if value not in classes]:
        raise InputError(f"the maps contain the label {lacking[0]}, which --classes lacks; is it --void?")
    void = tuple(value for value in found.void if value not in classes)
    return replace(found, names=tuple(map(name_of, classes)), values=tuple(classes), void=void)


def match_columns(found: Coding, pixels: np.ndarray, counts: np.ndarray, source: Path) -> Coding:
    """The coding whose class numbers are the matrix's columns. `pixels` `(Y + 1,)` counts `found`'s."""
    size, held = counts.shape[1], "; ".join(found.names[:25])
    if found.n_classes == size:
        return found
    if found.n_classes > size:
        raise InputError(
            f"{source}: has {size} columns, but the maps contain {found.n_classes} labels ({held}); "
            "it lacks a label, or one of them should be --void"
        )
    # Only values that reach one end of a range of class numbers show where the missing ones belong.
    present = set(found.values)
    ranges = [range(first, first + size) for first in (0, 1) if first not in found.void]
    fitting = [numbers for numbers in ranges if present <= set(numbers)]
    if len(fitting) == 1 and size == len(counts):
        absent = [value not in present for value in fitting[0]]
        # However the classes are mixed, the channel would give the absent labels at least this often.
        rows = counts[counts.any(1)]
        least = (rows[:, absent].sum(1) / rows.sum(1)).min()
        if least < 0.02 or least * pixels[: found.n_classes].sum() < 50:
            return with_classes(found, fitting[0])
    raise InputError(
        f"{source}: has {size} columns, but the maps contain only {found.n_classes} labels ({held}); "
        "if it is the right matrix, name the value of each column in turn with --classes"
    )


def match_rows(labels: Coding, matrix: Confusion) -> Coding:
    """The coding of the matrix's rows, given that of its columns.

    Rows take the values of the columns that they repeat; failing that their headers', or count from 0.
    """
    if len(matrix.counts) == labels.n_classes:
        return labels
    if matrix.rows and set(matrix.rows) <= set(matrix.columns):
        values = tuple(labels.values[matrix.columns.index(name)] for name in matrix.rows)
        return replace(labels, names=tuple(matrix.rows), values=values)
    numbers = [int(name) for name in matrix.rows] if are_values(matrix.rows) else range(len(matrix.counts))
    void = [value for value in labels.void if isinstance(value, int) and value not in numbers]
    return Coding.of_values(matrix.rows or map(str, numbers), numbers, void or [max(255, max(numbers) + 1)])
