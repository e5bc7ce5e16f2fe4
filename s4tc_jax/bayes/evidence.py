"""The default posterior: a weighted sum of what a site, its window and its whole map say about its class."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from s4tc_jax.bayes.channel import PerClass, normalise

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
    likelihood: PerClass, shares: np.ndarray, widths: tuple[float, ...], where: Bool[np.ndarray, "*space"]
) -> Float[np.ndarray, "sites X terms"]:
    """The terms of `Weights` at the sites `where`, for a likelihood `(*space, X)` and class shares `(X,)`."""
    terms = _terms(_padded(likelihood), shares, np.array(widths, np.float32))
    return np.stack([term[where.nonzero()] for term in np.broadcast_arrays(*terms)], axis=-1)


def smoothed_logits(likelihood: PerClass, shares: np.ndarray, smoothing: Smoothing) -> PerClass:
    """The weighted sum of the evidence, `(*space, X)`, whose softmax is the posterior."""
    widths, weights = (np.array(one, np.float32) for one in smoothing)
    terms = map(np.asarray, _terms(_padded(likelihood), shares, widths))
    logits = sum(weight * term for weight, term in zip(weights, terms, strict=True))
    return np.asarray(logits)[tuple(map(slice, likelihood.shape))]


def surroundings(field: Float[Array, "*space C"], widths: Float[Array, " axes"]) -> Float[Array, "*space C"]:
    """Σ_j exp(−Σ_axis |i − j| / width) field_j over every site j but i, for a field `(*space, C)` ≥ 0.

    The cost does not depend on the widths. Nothing lies beyond the border, so zero padding changes no sum.
    """
    total = field
    for axis in range(field.ndim - 1):
        lines = jnp.moveaxis(total, axis, 0)
        total = jnp.moveaxis(_both_ways(lines, jnp.exp(-1 / widths[axis])), 0, axis)
    return jnp.maximum(total - field, 0)


def _both_ways(lines: Array, decay: Array) -> Array:
    def step(carried: Array, line: Array) -> tuple[Array, Array]:
        return decay * (carried + line), carried

    nothing = jnp.zeros_like(lines[0])
    return lines + jax.lax.scan(step, nothing, lines)[1] + jax.lax.scan(step, nothing, lines, reverse=True)[1]


def _padded(likelihood: PerClass) -> PerClass:
    """Pads with void to one of four sizes an octave, so that maps of mixed sizes share compiled programs."""
    extra = [(0, -side % 2 ** max(side.bit_length() - 3, 0)) for side in likelihood.shape[:-1]]
    return np.pad(likelihood, [*extra, (0, 0)])


@jax.jit
def _terms(likelihood: Array, shares: Array, widths: Array) -> tuple[Array, ...]:
    # Both priors come from the inversion's EM step, which serves any observation with a likelihood.
    def window_step(_: int, prior: Array) -> Array:
        return normalise(surroundings(normalise(prior * likelihood), widths)) + RARE

    def map_step(_: int, prior: Array) -> Array:
        return normalise(normalise(prior * likelihood).sum(space, keepdims=True))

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
