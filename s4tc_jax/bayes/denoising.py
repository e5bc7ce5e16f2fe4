"""Cleaning label maps that are already arrays."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.bayes.adaptive import Denoiser, estimate, relabel
from s4tc_jax.bayes.calibration import calibrate
from s4tc_jax.bayes.channel import count_labels, count_pairs, probability_likelihood, rates
from s4tc_jax.bayes.checking import as_channel, as_maps, as_probabilities, check_covers, check_pairs
from s4tc_jax.bayes.observed import Observed
from s4tc_jax.bayes.published import Published, published_labels
from s4tc_jax.bayes.refinement import refine_channel
from s4tc_jax.errors import InputError


class Calibration(NamedTuple):
    observed: Observed
    truths: Sequence[np.ndarray]


class Cleaning(NamedTuple):
    labels: Iterator[np.ndarray]
    channel: np.ndarray
    """As given, counted or refined."""
    denoiser: Denoiser | None
    """What the default method chose."""


def denoise(
    labels: Any,
    confusion: Any = None,
    *,
    calibration: tuple[Any, ...] | None = None,
    probabilities: Any = None,
    refine: bool = False,
    published: Published | None = None,
) -> Any:
    """Cleans a classifier's labels by empirical Bayes. The maps are pooled: each result depends on them all.

    Args:
        labels: One array of one to three axes, or a list of them. Labels count from 0, and −1 is void.
        confusion: Counts or rates, with a row per true class and a column per label. It may be rectangular.
        calibration: In place of `confusion`, `(predicted, true)` maps on which the channel is counted and the
            settings are chosen. With `probabilities`, `(predicted, true, their probabilities)`.
        probabilities: The classifier's probabilities or logits, `(*space, classes)` for each map.
        refine: Improve a rough `confusion` by EM first. Only for errors that are independent between sites.
        published: Use the published method, with these settings, in place of the default.

    Returns:
        The true classes as int16, in one array or a list as `labels` was. Void stays −1.
    """
    maps = as_maps(labels, "labels")
    if (confusion is None) == (calibration is None):
        raise InputError("give either confusion or calibration")
    examples = None
    if calibration is None:
        counts = as_channel(confusion)
    else:
        if len(calibration) != (2 if probabilities is None else 3):
            raise InputError(
                "calibration is (predicted, true), and with probabilities (predicted, true, probabilities)"
            )
        predicted, truths = (
            as_maps(calibration[0], "calibration[0]"),
            as_maps(calibration[1], "calibration[1]"),
        )
        check_pairs(predicted, truths, maps[0].ndim)
        n_classes = 1 + max(int(one.max()) for one in (*maps, *predicted, *truths))
        counts = count_confusion(predicted, truths, max(n_classes, 2))
        examples = Calibration(_observed(predicted, calibration[2:], len(counts)), truths)
    check_covers(counts, maps)
    observed = _observed(maps, () if probabilities is None else (probabilities,), len(counts))
    cleaned = list(clean(observed, counts, examples, refine, published).labels)
    return cleaned if isinstance(labels, list | tuple) else cleaned[0]


def _observed(maps: Sequence[np.ndarray], probabilities: tuple[Any, ...], n_classes: int) -> Observed:
    if not probabilities:
        return Observed(maps)
    return with_probabilities(maps, as_probabilities(probabilities[0], maps, n_classes).__getitem__)


def with_probabilities(maps: Sequence[np.ndarray], read: Callable[[int], np.ndarray]) -> Observed:
    """Maps with a classifier's probabilities, which are read by index whenever they are needed."""
    usual = rates(
        np.sum([read(index)[labels >= 0].sum(0, np.float64) for index, labels in enumerate(maps)], 0)
    )
    return Observed(maps, lambda index: probability_likelihood(read(index), usual))


def count_confusion(
    predicted: Sequence[np.ndarray], truths: Sequence[np.ndarray], n_classes: int
) -> np.ndarray:
    """The confusion counts of calibration pairs. A label that they never show is taken to be right."""
    counts = count_pairs(zip(predicted, truths, strict=True), (n_classes, n_classes))
    if not counts.any():
        raise InputError("no site of the calibration pairs has both a predicted and a true label")
    return counts + np.diag(~counts.any(0))


def clean(
    observed: Observed,
    counts: np.ndarray,
    calibration: Calibration | None = None,
    refine: bool = False,
    published: Published | None = None,
) -> Cleaning:
    """`denoise` for inputs that have been checked. The maps are cleaned one by one as they are asked for."""
    if refine and calibration is not None:
        raise InputError(
            "refining is for a rough confusion matrix; calibration pairs measure the channel directly"
        )
    if published is not None and observed.soft is not None:
        raise InputError("the published method takes hard labels only; leave out the probabilities")
    if not count_labels(observed.labels, counts.shape[1]).any():
        raise InputError("every site of every map is void")
    channel = refine_channel(observed.labels, rates(counts)) if refine else rates(counts)
    if published is not None:
        words = [labels[..., None] for labels in observed.labels]
        return Cleaning(iter(published_labels(words, [channel], published)), channel, None)
    denoiser = (
        estimate(observed, channel)
        if calibration is None
        else calibrate(observed.labels, *calibration, counts)
    )
    return Cleaning(relabel(observed, denoiser), channel, denoiser)
