"""Masks as class numbers, from files or arrays, and back to the masks' own values."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.coding import Coding, parse_void
from s4tc_jax.io.decoding import classify
from s4tc_jax.io.infer_classes import Tally, infer_classes, tally
from s4tc_jax.io.mask_pieces import open_mask
from s4tc_jax.io.raw_labels import Form, are_class_numbers, raw_labels_of, read_raw_labels
from s4tc_jax.io.stored import Stored, size_text
from s4tc_jax.slabs import slabs


def tally_files(
    paths: Iterable[Path], axes: str | None = None, images: Iterable[Path] | None = None
) -> list[Tally]:
    """What each mask holds, where its image has data. One file or piece is in memory at a time."""
    pairs = zip(paths, repeat(None) if images is None else images, strict=False)
    return [open_mask(Path(path), axes, image).tally() for path, image in pairs]


def read_labels(
    path: Path | str, coding: Coding, axes: str | None = None, image: Path | None = None
) -> np.ndarray:
    """Class numbers `(*space,)` as int16, with -1 for void, and without axes of length 1 beyond two axes.

    Given the mask's `image`, they come in its voxel order, and are void where it has no data.
    """
    return classify(*read_raw_labels(Path(path), axes, image), coding)


def check_same_size(first: object, shape: tuple[int, ...], second: object, other: tuple[int, ...]) -> None:
    """Refuses two named arrays whose shapes differ."""
    if tuple(shape) != tuple(other):
        raise InputError(
            f"{first} is {size_text(shape)} but {second} is {size_text(other)}; sizes must match"
        )


def with_axes(shape: tuple[int, ...], like: tuple[int, ...]) -> tuple[int, ...]:
    """`like`, if it differs from `shape` only by axes of length 1, and otherwise `shape`."""
    return like if [n for n in shape if n > 1] == [n for n in like if n > 1] else shape


def coding_of_arrays(arrays: Iterable[Any], void: Any = None) -> tuple[Coding, np.ndarray]:
    """The classes of masks in memory, and the pixels `(classes + 1,)` of each with void last.

    A mask is whole numbers `(*space,)`, one-hot channels, or uint8 colours `(*space, 3 or 4)`. Negative
    numbers are void. `void` is None for the default rule, or anything `parse_void` takes.
    """
    tallies = [tally(*_raw_labels(array, f"mask {i}")) for i, array in enumerate(arrays)]
    negative = sorted({label for one in tallies for label in one.counts if -(2**30) < label < 0})
    kept = [one.relabelled({x: x for x in one.counts if x not in negative}, one.form) for one in tallies]
    coding, counts = infer_classes(kept, parse_void(void))
    counts[-1] += sum(one.counts[label] for one in tallies for label in negative)
    return replace(coding, void=tuple(dict.fromkeys((*coding.void, *negative)))), counts


def decode(array: Any, coding: Coding) -> np.ndarray:
    """`read_labels` for a mask in memory, of a form that `coding_of_arrays` takes."""
    labels, form = _raw_labels(array, "the mask")
    negative = {int(label) for label in np.unique(labels[labels < 0])} - set(coding.values)
    return classify(labels, form, replace(coding, void=(*coding.void, *negative)))


def _raw_labels(array: Any, source: str) -> tuple[np.ndarray, Form]:
    values = np.asarray(array)
    labels, form = raw_labels_of(Stored(values), source)
    if labels.shape != values.shape and values.ndim == 3 and not form.one_hot and are_class_numbers(values):
        return raw_labels_of(Stored(values, "ZYX"), source)  # three or four slices, and not colours
    return labels, form


def encode(labels: np.ndarray, coding: Coding, dtype: Any = None) -> np.ndarray:
    """The masks' values `(*space,)` or colours `(*space, 3)` for class numbers `(*space,)`.

    -1 becomes the first void, or where the masks have none the highest free value up to 255.
    """
    labels, void = np.asarray(labels), coding.void or coding.with_nodata()[0].void
    values = np.array(coding.values + void[: int(labels.min() < 0)])
    # A void that no mask held, or a class met later, may not fit the masks' type.
    table = values.astype(dtype or coding.dtype)
    if not np.array_equal(table, values):
        table = values.astype(np.result_type(*map(np.min_scalar_type, (values.min(), values.max()))))
    coded = np.empty(labels.shape + table.shape[1:], table.dtype)
    for rows in slabs(labels.shape):
        coded[rows] = table[labels[rows]]
    return coded
