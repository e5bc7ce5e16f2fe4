"""Fits one stage: regularisation, a model for each fold of held-out files, calibration, the final model."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import softmax

from s4tc_jax import keys
from s4tc_jax.cascade import FLOOR, Stage
from s4tc_jax.io.cache import digest, remembered
from s4tc_jax.metrics import confusion
from s4tc_jax.parts import Classifier
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params
from s4tc_jax.slabs import slabs
from s4tc_jax.training.calibration import Calibration, calibrate, harmless
from s4tc_jax.training.config import Config
from s4tc_jax.training.sampling import balanced

CHUNK = 1024  # rows scored at once
NOISE = 1e-3  # features are of order 1; one that varies less than this is not amplified further


class Table(NamedTuple):
    """The standardised `(n, features)` of a stage's sample, with the mean and gain that made them so."""

    features: Array
    mean: np.ndarray
    gain: np.ndarray


class Rows(NamedTuple):
    """What else is known of the sample's `(n,)` pixels."""

    labels: np.ndarray
    folds: np.ndarray
    validation_mask: np.ndarray  # rows that may be scored
    class_pixels: np.ndarray  # (classes,) in the training masks
    damping: float
    last: np.ndarray | None  # (n, classes), the stage before's posterior, where it is damped
    given: np.ndarray | None  # (n, classes), the posterior that is refined


class Fit(NamedTuple):
    """A fitted stage, and what was learned about it."""

    stage: Stage
    out_of_fold: dict[int, Stage]  # for each fold, a stage that was fitted without it
    penalty: float
    held_out: np.ndarray  # the confusion matrix that the held-out rows predict for whole images
    given_held_out: np.ndarray | None


@jax.jit(static_argnums=0)
def _logits(classifier: Classifier, params: Params, table: Array, rows: Array) -> Array:
    return classifier.logits(params, Features.table(table[rows]))


def standardised(features: np.ndarray) -> Table:
    """Takes over an `(n, features)` array, which is too large to copy."""
    mean = features.mean(0, dtype=float).astype(np.float32)
    features -= mean
    variance = sum(
        np.einsum("nf,nf->f", features[own], features[own]) for own in slabs(features.shape)
    ) / len(features)
    gain = np.asarray((variance > 1e-14) * (variance + NOISE**2) ** -0.5, np.float32)
    features *= gain
    return Table(jax.device_put(features), mean, gain)


def _flattened(fitted: list[Params]) -> dict[str, Any]:
    return {f"{i}/{name}": own for i, params in enumerate(fitted) for name, own in params.items()}


def _member(flat: dict[str, Any], i: int) -> Params:
    return {name.removeprefix(f"{i}/"): own for name, own in flat.items() if name.startswith(f"{i}/")}


def _cross_validated(
    key: Array,
    classifier: Classifier,
    table: Table,
    rows: Rows,
    weights: np.ndarray,
    shares: np.ndarray,
    config: Config,
    shared: Path | None,
) -> tuple[dict[int, Params], float, np.ndarray]:
    """Weights without each fold (−1 is none), the penalty that did best on one, and held-out logits."""
    labels, classes = rows.labels, len(shares)
    fitting_key, *fold_keys = keys.split(key, 3 + int(rows.folds.max()))
    sample = shared and digest(jax.device_get([jax.random.key_data(fitting_key), table.features, labels]))

    def without(trials: list[tuple[int, float]]) -> list[Params]:
        pairs = [(balanced(fold_keys[fold + 1], labels, rows.folds != fold), own) for fold, own in trials]
        fit = partial(
            classifier.fit_many, fitting_key, table.features, labels, pairs, classes, config.optimizer
        )
        if shared is None:
            return fit()
        name = digest(
            [own for own, _ in pairs], repr((sample, classifier, config.optimizer, classes, trials))
        )
        flat = remembered(shared, name, lambda: _flattened(jax.device_get(fit())))
        return jax.device_put([_member(flat, i) for i in range(len(trials))])

    def logits_of(params: Params, fold: int) -> np.ndarray:
        held = np.flatnonzero(rows.folds == fold)
        chunks = jax.device_put(list(np.resize(held, (-(-len(held) // CHUNK), CHUNK))))
        found = jax.device_get([_logits(classifier, params, table.features, chunk) for chunk in chunks])
        return np.concatenate(found)[: len(held)]

    def merit(params: Params, fold: int) -> float:
        guess = (logits_of(params, fold) + np.log(shares + 1e-30)).argmax(1)
        return weights[rows.folds == fold] @ (guess == labels[rows.folds == fold])

    folds = np.unique(rows.folds).tolist() if rows.folds.min() < rows.folds.max() else []
    penalty, fitted = classifier.penalties[-1], {}
    if folds and classifier.penalties[1:]:
        trials = dict(
            zip(classifier.penalties, without([(folds[0], own) for own in classifier.penalties]), strict=True)
        )
        penalty = max(trials, key=lambda own: merit(trials[own], folds[0]))
        fitted[folds[0]] = trials[penalty]
    rest = [fold for fold in [*folds, -1] if fold not in fitted]
    fitted |= zip(rest, without([(fold, penalty) for fold in rest]), strict=True)
    logits = np.zeros((len(labels), classes), np.float32)
    for fold in folds:
        logits[rows.folds == fold] = logits_of(fitted[fold], fold)
    return fitted, penalty, logits


def fit_stage(
    key: Array, classifier: Classifier, table: Table, rows: Rows, config: Config, shared: Path | None = None
) -> Fit:
    """Fits a classifier to a stage's sample, and calibrates it on rows that it did not see.

    Runs that name one `shared` folder fit the same classifier to the same sample only once.
    """
    labels, pixels, classes = rows.labels, rows.class_pixels, len(rows.class_pixels)
    sampled = np.maximum(np.bincount(labels[rows.validation_mask], minlength=classes), 1)
    shares = np.where(pixels > 0, pixels.astype(float) ** (config.prior or 0), 0)
    weights = (shares / sampled)[labels] * rows.validation_mask
    fitted, penalty, logits = _cross_validated(key, classifier, table, rows, weights, shares, config, shared)
    if rows.last is not None:
        logits = np.log((1 - rows.damping) * softmax(logits, 1) + rows.damping * rows.last + 1e-20)

    # A fold's model can know only the classes that some other fold holds.
    spread = np.bincount(np.unique(rows.folds * classes + labels) % classes, minlength=classes)
    fair = rows.validation_mask & (spread[labels] > 1)
    standing_for, given = (
        (pixels / sampled)[labels] * fair,
        None if rows.given is None else np.log(rows.given + FLOOR),
    )
    calibration = Calibration(1, np.where(pixels > 0, 0.0, -30), 0)
    if config.prior is not None:
        calibration = calibrate(logits, labels, weights * fair, shares, given)
        if given is not None:
            calibration = harmless(calibration, logits, given, labels, standing_for)

    def staged(params: Params) -> Stage:
        rest = [np.asarray(own, np.float32) for own in (rows.damping, *calibration)]
        return Stage(*jax.device_put((table.mean, table.gain, params, {}, *rest)))

    return Fit(
        staged(fitted.pop(-1)),
        {fold: staged(params) for fold, params in fitted.items()},
        penalty,
        confusion(labels, calibration.labels(logits, given), classes, standing_for),
        None if given is None else confusion(labels, given.argmax(1), classes, standing_for),
    )
