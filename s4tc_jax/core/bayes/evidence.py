"""The default method: a weighted sum of what a site, its window and its whole map say about its class."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax.core.bayes.window import surroundings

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
    padded, inside = _padded(likelihood)
    return np.asarray(_evidence(padded, shares, np.array(widths, np.float32)))[inside]


def posterior(
    likelihood: Float[np.ndarray, "*space X"], shares: Float[np.ndarray, " X"], smoothing: Smoothing
) -> Float[np.ndarray, "*space X"]:
    """The softmax of the weighted evidence."""
    widths, weights = (np.array(numbers, np.float32) for numbers in smoothing)
    padded, inside = _padded(likelihood)
    return np.asarray(_posterior(padded, shares, widths, weights))[inside]


def _padded(likelihood: np.ndarray) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Pads with void to one of four sizes an octave, so that maps of mixed sizes share compiled programs."""
    space = likelihood.shape[:-1]
    extra = [(0, -side % 2 ** max(side.bit_length() - 3, 0)) for side in space]
    return np.pad(likelihood, [*extra, (0, 0)]), tuple(slice(side) for side in space)


def _rates(values: Array) -> Array:
    return values / jnp.maximum(values.sum(-1, keepdims=True), 1e-20)


def _terms(likelihood: Array, shares: Array, widths: Array) -> tuple[Array, ...]:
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


@jax.jit
def _evidence(likelihood: Array, shares: Array, widths: Array) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*_terms(likelihood, shares, widths)), axis=-1)


@jax.jit
def _posterior(likelihood: Array, shares: Array, widths: Array, weights: Array) -> Array:
    terms = _terms(likelihood, shares, widths)
    return jax.nn.softmax(sum(weight * term for weight, term in zip(weights, terms, strict=True)))
