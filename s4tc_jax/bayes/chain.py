"""Sequences with speckled errors, for which the best prior can be had exactly: a fitted Markov chain."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from s4tc_jax.bayes.channel import normalise

STEPS = 40


class Chain(NamedTuple):
    """The probability of the next site's class, with a row per class of this one."""

    transition: Float[np.ndarray, "X X"]


def fit_chain(likelihoods: Sequence[Float[np.ndarray, "n X"]]) -> Chain:
    """Baum-Welch on the transitions alone, from the likelihoods `(n, X)` of each sequence."""
    return Chain(np.asarray(_fit(*_joined(likelihoods))))


def chain_logits(likelihood: Float[np.ndarray, "n X"], chain: Chain) -> Float[np.ndarray, "n X"]:
    """The log-posterior `(n, X)` of one sequence, up to a constant at each site, by forward-backward."""
    joined, linked = _joined([likelihood])
    before, after = map(np.asarray, _messages(joined, linked, chain.transition))
    return np.log(before * joined * after + 1e-30)[: len(likelihood)]


def _joined(likelihoods: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One sequence, padded so that few programs are compiled, and which sites have a successor."""
    joined = np.concatenate(likelihoods)
    linked = np.concatenate([np.arange(len(one)) < len(one) - 1 for one in likelihoods])
    extra = (0, (1 << (len(joined) - 1).bit_length()) - len(joined))
    joined = np.pad(joined, (extra, (0, 0)))
    joined[~joined.any(1)] = 1  # A void site is equally likely under every class.
    return joined, np.pad(linked, extra)


@jax.jit
def _messages(
    likelihood: Float[Array, "n X"], linked: Bool[Array, " n"], transition: Array
) -> tuple[Array, Array]:
    """What the sites before each site, and those after it, say about its class."""
    flat = jnp.ones_like(likelihood[0])

    def sweep(matrix: Array, links: Array, reverse: bool) -> Array:
        def step(message: Array, site: tuple[Array, Array]) -> tuple[Array, Array]:
            passed = ((message * site[0])[:, None] * matrix).sum(0)
            return jnp.where(site[1], normalise(passed), flat), message

        return jax.lax.scan(step, flat, (likelihood, links), reverse=reverse)[1]

    return sweep(transition, linked, False), sweep(transition.T, jnp.roll(linked, 1), True)


@jax.jit
def _fit(likelihood: Array, linked: Array) -> Array:
    n_classes = likelihood.shape[1]
    sticky = 0.9 * jnp.eye(n_classes, dtype=likelihood.dtype) + 0.1 / n_classes

    def step(_: int, transition: Array) -> Array:
        before, after = _messages(likelihood, linked, transition)
        here, there = (before * likelihood)[:-1], (after * likelihood)[1:]
        total = (jnp.matmul(here, transition, precision="highest") * there).sum(1, keepdims=True)
        pairs = jnp.matmul(jnp.where(linked[:-1, None], here / total, 0).T, there, precision="highest")
        # One imagined step a class keeps short sequences from ruling a transition out.
        return normalise(transition * pairs + sticky)

    return jax.lax.fori_loop(0, STEPS, step, sticky)
