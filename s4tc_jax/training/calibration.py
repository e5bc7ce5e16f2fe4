"""Undoes balanced sampling, and makes probabilities mean what they say."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

PULL = 1e-4  # toward the theoretical answer, which decides for a class with no held-out pixels


def calibrate(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> tuple[float, np.ndarray]:
    """The factor and the per-class shifts that give held-out logits the least weighted cross-entropy."""
    logits, weights = logits.astype(float), weights / max(weights.sum(), 1e-30)
    logits -= logits.max(1, keepdims=True)
    truth = labels[:, None] == np.arange(len(shares))
    start = np.concatenate([[0], np.log(np.maximum(shares / shares.max(), 1e-12))])

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        scaled = np.exp(x[0]) * logits
        log_posterior = log_softmax(scaled + x[1:], 1)
        error = weights[:, None] * (np.exp(log_posterior) - truth)
        gradient = np.concatenate([[(error * scaled).sum()], error.sum(0)]) + PULL * (x - start)
        return -weights @ log_posterior[truth] + PULL / 2 * ((x - start) ** 2).sum(), gradient

    bounds = [(-4, 4)] + [(None, None)] * len(shares)
    x = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}).x
    return float(np.exp(x[0])), x[1:]
