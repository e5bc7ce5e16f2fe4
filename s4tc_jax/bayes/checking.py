"""A caller's arrays as the methods need them, or a message saying what is wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from s4tc_jax.bayes.channel import Channel, Map, count_labels
from s4tc_jax.bayes.observed import Observed, with_probabilities
from s4tc_jax.errors import InputError
from s4tc_jax.probabilities import as_posterior, check_numbers, infer_kind

MOST_LABELS = np.iinfo(np.int16).max


def as_maps(given: Any, name: str) -> list[Map]:
    """One array `(*space,)` of labels, or a list of them, as a list of int16 maps."""
    maps = _listed(given)
    if not maps:
        raise InputError(f"{name} holds no maps")
    for number, labels in enumerate(maps):
        source = f"{name}, map {number}"
        if not 1 <= labels.ndim <= 3 or labels.ndim != maps[0].ndim or not labels.size:
            raise InputError(f"{source}: has shape {labels.shape}; all maps need the same one to three axes")
        kind = labels.dtype.kind
        if kind not in "biuf" or (kind == "f" and not np.all(abs(labels - labels.round()) < 1e-3)):
            raise InputError(f"{source}: labels must be whole numbers")
        if labels.min() < -1.001 or labels.max() >= MOST_LABELS:
            span = f"{labels.min()} to {labels.max()}"
            raise InputError(f"{source}: runs from {span}; labels count from 0, with -1 for void")
    return [(labels.round() if labels.dtype.kind == "f" else labels).astype(np.int16) for labels in maps]


def as_pairs(predicted: Any, true: Any, ndim: int) -> tuple[list[Map], list[Map]]:
    """`as_maps` for calibration pairs, which must match each other and have `ndim` axes."""
    guesses, truths = as_maps(predicted, "calibration[0]"), as_maps(true, "calibration[1]")
    if len(guesses) != len(truths):
        raise InputError(f"calibration has {len(guesses)} predicted maps but {len(truths)} true ones")
    for number, (guess, truth) in enumerate(zip(guesses, truths, strict=True)):
        if guess.shape != truth.shape or guess.ndim != ndim:
            raise InputError(
                f"calibration pair {number} has shapes {guess.shape} and {truth.shape}; they must match, "
                f"with {ndim} axes like the maps"
            )
    return guesses, truths


def as_observed(maps: Sequence[Map], probabilities: Any, n_classes: int) -> Observed:
    """The maps with a model's output `(*space, n_classes)` for each, of any kind, or with None."""
    if probabilities is None:
        return Observed(maps)
    arrays = _listed(probabilities)
    if len(arrays) != len(maps):
        raise InputError(f"there are {len(maps)} maps but probabilities for {len(arrays)}")
    for number, (values, labels) in enumerate(zip(arrays, maps, strict=True)):
        check_numbers(values, source := f"probabilities {number}")
        if values.shape[:-1] != labels.shape or max(values.shape[-1], 2) != n_classes:
            raise InputError(f"{source} have shape {values.shape}, not {(*labels.shape, n_classes)}")
    kind = infer_kind(arrays)
    return with_probabilities(maps, [as_posterior(values, kind) for values in arrays].__getitem__)


def as_counts(confusion: Any) -> Channel:
    """A confusion matrix `(X, Y)` as float64."""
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
        where = f"row {bad[0, 0]}, column {bad[0, 1]}"
        raise InputError(f"the confusion matrix has a negative or non-finite entry in {where}")
    return counts


def check_covers(
    counts: Channel, maps: Sequence[Map], names: Sequence[str] = (), source: str = "the confusion matrix"
) -> None:
    """Refuses maps with a label that `counts` `(X, Y)` cannot produce. `names` are those of its columns."""
    if (top := max(int(labels.max()) for labels in maps)) >= counts.shape[1]:
        raise InputError(
            f"the maps contain the label {top}, but {source} has only {counts.shape[1]} columns; void is -1"
        )
    if top < 0:
        raise InputError("every site of every map is void")
    if len(lacking := np.flatnonzero(count_labels(maps, counts.shape[1]).any(0) & ~counts.any(0))):
        label = names[lacking[0]] if names else lacking[0]
        raise InputError(f"the maps contain the label {label}, but its column in {source} is all zeros")


def _listed(given: Any) -> list[np.ndarray]:
    return [np.asarray(one) for one in given] if isinstance(given, list | tuple) else [np.asarray(given)]
