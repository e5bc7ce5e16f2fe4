"""Fitting the default method's window and weights, to true labels or to hidden observations."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import minimize
from scipy.special import softmax

from s4tc_jax.bayes.channel import Map, PerClass
from s4tc_jax.bayes.evidence import Smoothing, Weights, evidence

SITES = 12_000  # Ample for five weights.
HIDDEN = 0.1
NARROWEST, WIDEST = 0.3, 300.0


class Targets(NamedTuple):
    """The sites that settings are fitted on, and what should be found there."""

    chosen: list[Bool[np.ndarray, "*space"]]
    likelihood: Float[np.ndarray, "sites X"]
    importance: Float[np.ndarray, " sites"]


def fit_to_truth(
    likelihoods: Sequence[PerClass], truths: Sequence[Map], shares: np.ndarray, start: Smoothing, resize: bool
) -> tuple[float, Smoothing]:
    """The least loss on true maps `(*space,)`, and its settings. The window is `start`'s unless `resize`.

    A site counts as one over the root of its class's size, halfway between global and class-average accuracy.
    """
    chosen, classes = _choose(truths, [true >= 0 for true in truths], 1.0)
    targets = Targets(chosen, np.eye(len(shares))[classes], np.bincount(classes)[classes] ** -0.5)
    return _fit(likelihoods, targets, shares, start, [np.ones(len(start.widths), int)] * resize)


def fit_to_hidden(likelihoods: Sequence[PerClass], shares: np.ndarray, start: Smoothing) -> Smoothing:
    """The settings under which the rest of maps `(*space, X)` best predict a few hidden observations.

    Errors must be independent. A hidden site has no observation to weigh, so that weight stays as in `start`.
    """
    chosen, hidden = _choose(likelihoods, [one.sum(-1) > 0 for one in likelihoods], HIDDEN)
    rest = [one * ~where[..., None] for one, where in zip(likelihoods, chosen, strict=True)]
    axes = np.eye(len(start.widths), dtype=int)
    return _fit(rest, Targets(chosen, hidden, np.ones(len(hidden))), shares, start, [axes.sum(0), *axes])[1]


def _choose(
    maps: Sequence[np.ndarray], candidates: Sequence[np.ndarray], most: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """At most a share `most` of the candidate sites, and what the maps hold there."""
    rng = np.random.default_rng(0)
    rate = min(most, SITES / max(sum(map(np.count_nonzero, candidates)), 1))
    chosen = [where & (rng.random(where.shape, np.float32) < rate) for where in candidates]
    return chosen, np.concatenate([one[where] for one, where in zip(maps, chosen, strict=True)])


def _fit(
    likelihoods: Sequence[PerClass],
    targets: Targets,
    shares: np.ndarray,
    start: Smoothing,
    directions: Sequence[np.ndarray],
) -> tuple[float, Smoothing]:
    """Widens or narrows the window along each direction while the loss falls by more than noise."""

    @cache
    def trial(*steps: int) -> tuple[float, Smoothing]:
        widths = tuple(np.clip(start.widths * 1.5 ** np.array(steps), NARROWEST, WIDEST).tolist())
        pairs = zip(likelihoods, targets.chosen, strict=True)
        terms = np.concatenate([evidence(one, shares, widths, where) for one, where in pairs])
        loss, weights = _fit_weights(terms, targets, start.weights)
        return loss, Smoothing(widths, weights)

    if not len(targets.importance):
        return 0.0, start
    best = np.zeros(len(start.widths), int)
    for direction in directions:
        for step in (direction, -direction):
            while trial(*best + step)[0] < trial(*best)[0] - 1:
                best += step
    return trial(*best)


def _fit_weights(
    terms: Float[np.ndarray, "sites X terms"], targets: Targets, start: Weights
) -> tuple[float, Weights]:
    """Minimises −Σ log Σ_x softmax(terms · weights)_x likelihood_x, in nats, with a pull towards `start`."""
    rows = terms.reshape(-1, len(start)).astype(np.float64)
    importance = targets.importance / targets.importance.mean()

    # The slope is written out, as `jax.grad` would be compiled anew for each number of sites.
    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prior = softmax((rows @ weights).reshape(terms.shape[:2]), axis=1) + 1e-30
        joint = prior * targets.likelihood
        total = joint.sum(1, keepdims=True)
        pull = weights - start
        slope = (importance[:, None] * (prior - joint / total)).ravel() @ rows
        return 2 * pull @ pull - importance @ np.log(total[:, 0]), 4 * pull + slope

    # Only the two corrections for how common a class is may count against what they measure.
    bounds = [(None, None) if name in ("scene", "share") else (0, None) for name in Weights._fields]
    best = minimize(objective, np.array(start), jac=True, bounds=bounds, options={"ftol": 1e-5})
    return float(best.fun), Weights(*best.x.tolist())
