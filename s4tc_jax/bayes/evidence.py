"""The default method: a weighted sum of what a site, its window and its whole map say about its class."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import softmax

from s4tc_jax.bayes.window import surroundings

WINDOW_STEPS = 6
MAP_STEPS = 12
RARE = 1e-4  # The least probability that a prior gives a class.


class Weights(NamedTuple):
    """The weight of each term of the log-posterior. The published decision has `own` and `prior` at 1."""

    own: float
    """The site's own log-likelihood, log Q(y|x)."""
    prior: float
    """The log of the prior found by inverting the channel on the window, the site left out."""
    agreement: float
    """The window's mean log-likelihood: how well one class alone would explain all of it."""
    scene: float
    """The log of the whole map's prior over the class's share of all maps."""
    share: float
    """The log of that share."""


class Smoothing(NamedTuple):
    """The default method's settings. The window falls by e over `widths` sites along each axis."""

    widths: tuple[float, ...]
    weights: Weights


def evidence(
    likelihood: Float[np.ndarray, "*space X"], shares: Float[np.ndarray, " X"], widths: tuple[float, ...]
) -> Float[np.ndarray, "*space X terms"]:
    """The terms of `Weights`, in order. Void sites have a likelihood of zero and say nothing."""
    return np.stack(np.broadcast_arrays(*_terms(likelihood, shares, widths)), axis=-1)


def posterior(
    likelihood: Float[np.ndarray, "*space X"], shares: Float[np.ndarray, " X"], smoothing: Smoothing
) -> Float[np.ndarray, "*space X"]:
    """The softmax of the weighted evidence."""
    terms = _terms(likelihood, shares, smoothing.widths)
    return softmax(sum(weight * term for weight, term in zip(smoothing.weights, terms, strict=True)), axis=-1)


def _terms(likelihood: np.ndarray, shares: np.ndarray, widths: tuple[float, ...]) -> list[np.ndarray]:
    """Pads with void to one of four sizes an octave, so that maps of mixed sizes share compiled programs."""
    space = likelihood.shape[:-1]
    extra = [(0, -side % 2 ** max(side.bit_length() - 3, 0)) for side in space]
    terms = _padded_terms(np.pad(likelihood, [*extra, (0, 0)]), shares, np.array(widths, np.float32))
    return [np.asarray(term)[tuple(map(slice, space))] for term in terms]


def _rates(values: Array) -> Array:
    return values / jnp.maximum(values.sum(-1, keepdims=True), 1e-20)


@jax.jit
def _padded_terms(likelihood: Array, shares: Array, widths: Array) -> tuple[Array, ...]:
    # Both priors come from the inversion's EM step, which serves any observation with a likelihood.
    def window_step(_: int, prior: Array) -> Array:
        return _rates(surroundings(_rates(prior * likelihood), widths)) + RARE

    def map_step(_: int, prior: Array) -> Array:
        return _rates(_rates(prior * likelihood).sum(space, keepdims=True))

    space = tuple(range(likelihood.ndim - 1))
    shares = jnp.expand_dims(shares, space)
    seen = (likelihood.sum(-1, keepdims=True) > 0).astype(likelihood.dtype)
    own = seen * jnp.log(likelihood + RARE)
    prior = jax.lax.fori_loop(0, WINDOW_STEPS, window_step, jnp.ones_like(likelihood))
    agreement = -surroundings(jnp.maximum(-own, 0), widths) / (surroundings(seen, widths) + 1e-3)
    scene = jax.lax.fori_loop(0, MAP_STEPS, map_step, jnp.ones_like(shares))
    # A rough channel can put a real class's share at zero, so no class is taken to be very rare.
    share = jnp.log(shares + 0.25 / shares.size)
    return own, jnp.log(prior), agreement, jnp.log((scene + RARE) / (shares + RARE)), share
