"""Fits one stage: regularisation, a model for each fold of held-out files, calibration, the final model."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from s4tc_jax.cascade import Stage
from s4tc_jax.inference.preprocessing import slabs
from s4tc_jax.parts import Classifier
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params
from s4tc_jax.training.calibration import calibrate
from s4tc_jax.training.sampling import balanced

CHUNK = 1024  # rows scored at once
NOISE = 1e-3  # features are of order 1; one that varies less than this is not amplified further


class Fit(NamedTuple):
    stage: Stage
    unseen: dict[int, Stage]  # for each fold, a stage that was fitted without it
    penalty: float
    held_out: np.ndarray  # the confusion matrix that the held-out rows predict for whole images


@jax.jit(static_argnums=0)
def _logits(classifier: Classifier, params: Params, table: Array, rows: Array) -> Array:
    return classifier.logits(params, Features.table(table[rows]))


def _standardise(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In place. Returns the mean and the gain."""
    mean = table.mean(0, dtype=float).astype(np.float32)
    table -= mean
    variance = sum(np.einsum("nf,nf->f", table[rows], table[rows]) for rows in slabs(table.shape)) / len(
        table
    )
    gain = np.asarray((variance > 1e-14) * (variance + NOISE**2) ** -0.5, np.float32)
    table *= gain
    return mean, gain


def fit_stage(
    classifier: Classifier,
    random: np.random.Generator,
    table: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    judges: np.ndarray,
    pixels: np.ndarray,
    prior: float | None,
    damping: float,
    last: np.ndarray | None,
) -> Fit:
    """`table` is consumed. `folds` has each row's fold, and `judges` marks the rows that may be scored.

    `pixels` has each class's size in the training masks, and `last` each row's posterior where it is damped.
    """
    mean, gain = _standardise(table)
    features, classes = jax.device_put(table), len(pixels)
    key = jax.random.key(jax.device_put(random.integers(2**31)))
    sampled = np.maximum(np.bincount(labels[judges], minlength=classes), 1)
    shares = np.where(pixels > 0, pixels.astype(float) ** (prior or 0), 0)
    weights = (shares / sampled)[labels] * judges

    def fit(allowed: np.ndarray, penalty: float) -> Params:
        return classifier.fit(key, features, labels, balanced(random, labels, allowed), classes, penalty)

    def without(fold: int, penalty: float) -> tuple[Params, np.ndarray]:
        params, rows = fit(folds != fold, penalty), np.flatnonzero(folds == fold)
        chunks = np.resize(rows, (-(-len(rows) // CHUNK), CHUNK))
        logits = [_logits(classifier, params, features, chunk) for chunk in jax.device_put(list(chunks))]
        return params, np.concatenate(jax.device_get(logits))[: len(rows)]

    def merit(logits: np.ndarray, fold: int) -> float:
        guess = (logits + np.log(shares + 1e-30)).argmax(1)
        return weights[folds == fold] @ (guess == labels[folds == fold])

    present = np.unique(folds).tolist() if folds.min() < folds.max() else []
    penalty, models = classifier.penalties[-1], {}
    if present:
        trials = {penalty: without(present[0], penalty) for penalty in classifier.penalties}
        penalty = max(trials, key=lambda penalty: merit(trials[penalty][1], present[0]))
        models = {fold: trials[penalty] if fold == present[0] else without(fold, penalty) for fold in present}

    logits, fair = np.zeros((len(labels), classes), np.float32), np.zeros(len(labels), bool)
    for fold, (_, held_out) in models.items():
        logits[folds == fold] = held_out
        fair[folds == fold] = np.isin(labels[folds == fold], labels[folds != fold])  # a class it could know
    fair &= judges
    if last is not None:
        logits = np.log((1 - damping) * softmax(logits, 1) + damping * last + 1e-20)
    sharpness, shift = 1.0, np.where(pixels > 0, 0.0, -30)
    if prior is not None:
        sharpness, shift = calibrate(logits[fair], labels[fair], weights[fair], shares)
    confusion = np.zeros((classes, classes + 1))
    guess = (sharpness * logits + shift).argmax(1)
    np.add.at(confusion, (labels[fair], guess[fair]), (pixels / sampled)[labels[fair]])

    def staged(params: Params) -> Stage:
        rest = (np.asarray(value, np.float32) for value in (sharpness, shift, damping))
        return Stage(*jax.device_put((mean, gain, params, *rest)))

    final = staged(fit(np.ones(len(labels), bool), penalty))
    return Fit(final, {fold: staged(params) for fold, (params, _) in models.items()}, penalty, confusion)
