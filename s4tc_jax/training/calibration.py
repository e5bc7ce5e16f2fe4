"""Undoes balanced sampling, makes probabilities mean what they say, and keeps a refiner from doing harm."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from s4tc_jax.metrics import confusion

PULL = 1e-4  # toward the theoretical answer, which decides for a class with no held-out pixels
HARM = 0.004  # the Dice that refining may cost any class on held-out pixels
RETREAT = (1, 0.8, 0.6, 0.45, 0.3, 0.2, 0.1)


class Calibration(NamedTuple):
    """The output's logits are sharpness · logits + shift + trust · the given posterior's logits."""

    sharpness: Any
    shift: Any
    trust: Any

    def labels(self, logits: np.ndarray, given: np.ndarray | None) -> np.ndarray:
        """The `(n,)` most probable classes of `(n, classes)` rows."""
        return (self.sharpness * logits + self.shift + (0 if given is None else self.trust * given)).argmax(1)


@jax.jit
@jax.value_and_grad
def _cross_entropy(x: Any, start: Any, logits: Any, given: Any, labels: Any, weights: Any) -> Any:
    """Classes lie along the first axis, where a few of them vectorise."""
    logits = jnp.exp(x[0]) * logits + x[2:, None] + (0 if given is None else x[1] * given)
    losses = -(jax.nn.one_hot(labels, len(logits), axis=0) * jax.nn.log_softmax(logits, 0)).sum(0)
    return (weights * losses).sum() + PULL / 2 * ((x - start) ** 2).sum()


def calibrate(
    logits: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    given: np.ndarray | None = None,
) -> Calibration:
    """What gives `(n, classes)` held-out logits the least weighted cross-entropy, for these class shares."""
    start = np.concatenate([[0, 0], np.log(np.maximum(shares / shares.max(), 1e-12))], dtype=np.float32)
    tables = [
        None if own is None else np.float32(own - own.max(1, keepdims=True)).T.copy()
        for own in (logits, given)
    ]
    rest = jax.device_put((start, *tables, labels, np.float32(weights / max(weights.sum(), 1e-30))))

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = jax.device_get(_cross_entropy(jax.device_put(np.float32(x)), *rest))
        return float(value), slope.astype(float)

    bounds = [(-4, 4), (0, 4)] + [(None, None)] * len(shares)
    x = minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60, "ftol": 1e-6}
    ).x
    return Calibration(np.exp(x[0]), x[2:], x[1])


def harmless(
    fitted: Calibration,
    logits: np.ndarray,
    given: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    doubt: Any = 0,
) -> Calibration:
    """The point nearest to `fitted`, on the way to the given logits alone, at which no class has lost Dice.

    Logits are `(n, classes)` held-out rows, and `weights` the pixels that each row stands for. A loss
    within a class's `doubt` is put down to chance.
    """

    def dice(guess: np.ndarray) -> np.ndarray:
        counts = confusion(labels, guess, logits.shape[1], weights)[:, :-1]
        return 2 * counts.diagonal() / np.maximum(counts.sum(0) + counts.sum(1), 1e-9)

    before = dice(given.argmax(1))
    for share in RETREAT if weights.any() else ():
        mixed = Calibration(share * fitted.sharpness, share * fitted.shift, 1 + share * (fitted.trust - 1))
        if (dice(mixed.labels(logits, given)) >= before - HARM - doubt).all():
            return mixed
    return Calibration(0, 0 * fitted.shift, 1)
