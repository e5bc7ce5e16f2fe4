"""Cleaning label maps that are already arrays."""

from typing import Any

from s4tc_jax.bayes.adaptive import default_method, estimate
from s4tc_jax.bayes.calibration import calibrate
from s4tc_jax.bayes.channel import Channel, count_confusion, normalise
from s4tc_jax.bayes.checking import as_counts, as_maps, as_observed, as_pairs, check_covers
from s4tc_jax.bayes.observed import Calibration, Cleaning, Observed
from s4tc_jax.bayes.published import Published, published_method
from s4tc_jax.bayes.refinement import refine_channel
from s4tc_jax.errors import InputError


def denoise(
    labels: Any,
    confusion: Any = None,
    *,
    calibration: tuple[Any, ...] | None = None,
    probabilities: Any = None,
    refine: bool = False,
    published: Published | None = None,
    return_posterior: bool = False,
) -> Any:
    """Cleans a classifier's labels by empirical Bayes. The maps are pooled: each result depends on them all.

    Args:
        labels: One array `(*space,)` of one to three axes, or a list of them. They count from 0; −1 is void.
        confusion: Counts or rates `(classes, labels)`, with a row per true class. It may be rectangular.
        calibration: In place of `confusion`, `(predicted, true)` maps on which the channel is counted and the
            settings are chosen. With `probabilities`, `(predicted, true, their probabilities)`.
        probabilities: The classifier's probabilities, percentages or logits, `(*space, classes)` a map.
        refine: Improve a rough `confusion` by EM first. Only for errors that are independent between sites.
        published: Use the published method, with these settings, in place of the default.
        return_posterior: Also return each map's posterior.

    Returns:
        The true classes `(*space,)` as int16, in one array or a list as `labels` was. Void stays −1. With
        `return_posterior`, a pair of these and of the posteriors `(*space, classes)`, zero where void.
    """
    maps = as_maps(labels, "labels")
    if (confusion is None) == (calibration is None):
        raise InputError("give either confusion or calibration")
    if calibration is None:
        counts, examples = as_counts(confusion), None
    elif len(calibration) == (2 if probabilities is None else 3):
        predicted, truths = as_pairs(calibration[0], calibration[1], maps[0].ndim)
        n_classes = max(2, *(1 + int(one.max()) for one in (*maps, *predicted, *truths)))
        counts = count_confusion(predicted, truths, n_classes)
        theirs = None if probabilities is None else calibration[2]
        examples = Calibration(as_observed(predicted, theirs, n_classes), truths)
    else:
        raise InputError("calibration is (predicted, true), or with probabilities (predicted, true, theirs)")
    check_covers(counts, maps)
    cleaning = clean(as_observed(maps, probabilities, len(counts)), counts, examples, refine, published)
    part: Any = slice(None) if isinstance(labels, list | tuple) else 0
    if return_posterior:
        return cleaning.labels[part], [cleaning.posterior(index) for index in range(len(maps))][part]
    return cleaning.labels[part]


def clean(
    observed: Observed,
    counts: Channel,
    calibration: Calibration | None = None,
    refine: bool = False,
    published: Published | None = None,
) -> Cleaning:
    """`denoise` for inputs that have been checked, with confusion `counts` `(X, Y)`."""
    if refine and calibration is not None:
        raise InputError("refining is for a rough confusion matrix; calibration pairs measure the channel")
    if published is not None and observed.soft is not None:
        raise InputError("the published method takes hard labels only; leave out the probabilities")
    channel = refine_channel(observed.labels, normalise(counts)) if refine else normalise(counts)
    if published is not None:
        return published_method([labels[..., None] for labels in observed.labels], [channel], published)
    denoiser = calibrate(observed.labels, calibration, counts) if calibration else estimate(observed, channel)
    return default_method(observed, channel, denoiser)
