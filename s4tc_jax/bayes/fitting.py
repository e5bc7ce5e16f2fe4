"""Fitting the default method's window and weights, to true labels or to hidden observations."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import softmax

from s4tc_jax.bayes.evidence import Smoothing, Weights, evidence

SITES = 12_000  # Ample for five weights.
HIDDEN = 0.1
NARROWEST, WIDEST = 0.3, 300.0


def fit_to_truth(
    likelihoods: Sequence[np.ndarray],
    truths: Sequence[np.ndarray],
    shares: np.ndarray,
    start: Smoothing,
    resize: bool,
) -> tuple[float, Smoothing]:
    """The least loss on the true labels, and its settings. The window stays as in `start` unless `resize`.

    A site counts as one over the root of its class's size, halfway between global and class-average accuracy.
    """
    chosen = _choose([true >= 0 for true in truths], 1.0)
    classes = np.concatenate([true[where] for true, where in zip(truths, chosen, strict=True)])
    targets = np.eye(len(shares))[classes]
    importance = np.bincount(classes)[classes] ** -0.5
    return _fit(
        likelihoods, chosen, targets, importance, shares, start, [np.ones(len(start.widths), int)] * resize
    )


def fit_to_hidden(likelihoods: Sequence[np.ndarray], shares: np.ndarray, start: Smoothing) -> Smoothing:
    """The settings under which the rest best predict a few hidden observations. Errors must be independent.

    No hidden site has an observation of its own to weigh, so that weight stays as in `start`.
    """
    chosen = _choose([likelihood.sum(-1) > 0 for likelihood in likelihoods], HIDDEN)
    targets = np.concatenate([one[where] for one, where in zip(likelihoods, chosen, strict=True)])
    rest = [one * ~where[..., None] for one, where in zip(likelihoods, chosen, strict=True)]
    axes = np.eye(len(start.widths), dtype=int)
    return _fit(rest, chosen, targets, np.ones(len(targets)), shares, start, [axes.sum(0), *axes])[1]


def _choose(candidates: Sequence[np.ndarray], most: float) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    rate = min(most, SITES / max(sum(map(np.count_nonzero, candidates)), 1))
    return [where & (rng.random(where.shape, np.float32) < rate) for where in candidates]


def _fit(
    likelihoods: Sequence[np.ndarray],
    chosen: Sequence[np.ndarray],
    targets: np.ndarray,
    importance: np.ndarray,
    shares: np.ndarray,
    start: Smoothing,
    directions: Sequence[np.ndarray],
) -> tuple[float, Smoothing]:
    @cache
    def trial(steps: tuple[int, ...]) -> tuple[float, Smoothing]:
        widths = tuple(np.clip(start.widths * 1.5 ** np.array(steps), NARROWEST, WIDEST).tolist())
        terms = [evidence(one, shares, widths)[where] for one, where in zip(likelihoods, chosen, strict=True)]
        loss, weights = _fit_weights(np.concatenate(terms), targets, importance, start.weights)
        return loss, Smoothing(widths, weights)

    if not len(targets):
        return 0.0, start
    return trial(_descend(lambda steps: trial(steps)[0], len(start.widths), directions))


def _descend(
    loss: Callable[[tuple[int, ...]], float], ndim: int, directions: Sequence[np.ndarray]
) -> tuple[int, ...]:
    """Steps from the origin along each direction, either way, while the loss falls by more than noise."""
    best = np.zeros(ndim, int)
    for direction in directions:
        for step in (direction, -direction):
            while loss(tuple(best + step)) < loss(tuple(best)) - 1:
                best = best + step
    return tuple(best)


def _fit_weights(
    terms: Float[np.ndarray, "n X terms"],
    targets: Float[np.ndarray, "n X"],
    importance: np.ndarray,
    start: Weights,
) -> tuple[float, Weights]:
    """Minimises −Σ log Σ_x softmax(terms · weights)_x targets_x, in nats, with a pull towards `start`."""
    rows = terms.reshape(-1, len(start)).astype(np.float64)
    importance = importance * len(importance) / importance.sum()

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prior = softmax((rows @ weights).reshape(targets.shape), axis=1) + 1e-30
        joint = prior * targets
        total = joint.sum(1, keepdims=True)
        pull = weights - start
        slope = (importance[:, None] * (prior - joint / total)).ravel() @ rows
        return 2 * pull @ pull - importance @ np.log(total[:, 0]), 4 * pull + slope

    # Only the two corrections for how common a class is may count against what they measure.
    bounds = [(None, None) if name in ("scene", "share") else (0, None) for name in Weights._fields]
    best = minimize(objective, np.array(start), jac=True, bounds=bounds, options={"ftol": 1e-5})
    return float(best.fun), Weights(*best.x.tolist())
