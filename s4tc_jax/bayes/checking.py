"""A caller's arrays as the engine needs them, or a message saying what is wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s4tc_jax.bayes.channel import count_labels
from s4tc_jax.errors import InputError
from s4tc_jax.io.raw_labels import whole
from s4tc_jax.probabilities import as_posterior, check_numbers, infer_kind

MOST_LABELS = np.iinfo(np.int16).max


def _listed(given: Any) -> list[np.ndarray]:
    return [np.asarray(one) for one in given] if isinstance(given, list | tuple) else [np.asarray(given)]


def as_maps(given: Any, name: str) -> list[np.ndarray]:
    maps = [whole(one, f"{name}, map {number}") for number, one in enumerate(_listed(given))]
    if not maps:
        raise InputError(f"{name} holds no maps")
    for number, labels in enumerate(maps):
        if labels.ndim > 3 or labels.ndim != maps[0].ndim:
            raise InputError(
                f"{name}, map {number}: has {labels.ndim} axes; all maps need the same one, two or three"
            )
        if labels.min() < -1 or labels.max() >= MOST_LABELS:
            raise InputError(
                f"{name}, map {number}: runs from {labels.min()} to {labels.max()}; "
                "labels count from 0, with -1 for void"
            )
    return [labels.astype(np.int16) for labels in maps]


def as_channel(confusion: Any) -> np.ndarray:
    try:
        counts = np.array(confusion, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the confusion matrix is not a table of numbers ({error})") from error
    if counts.ndim != 2 or min(counts.shape) < 2:
        raise InputError(
            f"the confusion matrix has shape {counts.shape}; it needs a row per true class "
            "and a column per label, and two of each"
        )
    if len(bad := np.argwhere(~np.isfinite(counts) | (counts < 0))):
        row, column = bad[0]
        raise InputError(
            f"the confusion matrix has a negative or non-finite entry in row {row}, column {column}"
        )
    return counts


def check_covers(
    counts: np.ndarray,
    maps: Sequence[np.ndarray],
    names: Sequence[str] = (),
    source: str = "the confusion matrix",
) -> None:
    """The channel must be able to produce every label that the maps contain."""
    if (top := max(int(labels.max()) for labels in maps)) >= counts.shape[1]:
        raise InputError(
            f"the maps contain the label {top}, but {source} has only {counts.shape[1]} columns; void is -1"
        )
    if len(lacking := np.flatnonzero(count_labels(maps, counts.shape[1]).any(0) & ~counts.any(0))):
        label = names[lacking[0]] if names else lacking[0]
        raise InputError(f"the maps contain the label {label}, but its column in {source} is all zeros")


def check_pairs(predicted: Sequence[np.ndarray], truths: Sequence[np.ndarray], ndim: int) -> None:
    if len(predicted) != len(truths):
        raise InputError(f"calibration has {len(predicted)} predicted maps but {len(truths)} true ones")
    for number, (one, true) in enumerate(zip(predicted, truths, strict=True)):
        if one.shape != true.shape or one.ndim != ndim:
            raise InputError(
                f"calibration pair {number} has shapes {one.shape} and {true.shape}; they must match, "
                f"with {ndim} axes like the maps"
            )


def as_probabilities(given: Any, maps: Sequence[np.ndarray], n_classes: int) -> list[np.ndarray]:
    arrays = _listed(given)
    if len(arrays) != len(maps):
        raise InputError(f"there are {len(maps)} maps but probabilities for {len(arrays)}")
    for number, (values, labels) in enumerate(zip(arrays, maps, strict=True)):
        check_numbers(values, f"probabilities {number}")
        if values.shape[:-1] != labels.shape or max(values.shape[-1], 2) != n_classes:
            raise InputError(
                f"probabilities {number} have shape {values.shape}, not {(*labels.shape, n_classes)}"
            )
    kind = infer_kind(arrays)
    return [as_posterior(values, kind) for values in arrays]
