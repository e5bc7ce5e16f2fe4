"""A few channels as separate planes, which XLA vectorises where a short last axis defeats it."""

from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from s4tc_jax.scalespace.backend import barrier, on_cpu

FEW = 4


def planes(field: Float[Array, "*space channels"]) -> Float[Array, "channels *space 1"]:
    """From `(*space, channels)` to a batch `(channels, *space, 1)`."""
    return jnp.moveaxis(field, -1, 0)[..., None]


def interleaved(maps: list[Float[Array, "_ *space 1"]]) -> Float[Array, "*space channels"]:
    """The inverse of `planes`, for several `(n, *space, 1)` stacks of them."""
    stack = barrier(jnp.concatenate(barrier(maps)))
    return stack.reshape(len(stack), -1).T.reshape(*stack.shape[1:-1], -1)


def softmax(logits: Float[Array, "*space classes"]) -> Float[Array, "*space classes"]:
    """Over the last axis of `(*space, classes)`."""
    if logits.shape[-1] > FEW or not on_cpu():
        return jax.nn.softmax(logits)
    logits = barrier(logits)
    shifted = barrier((logits - reduce(jnp.maximum, jnp.unstack(logits, axis=-1))[..., None]).ravel())
    powers = barrier(jnp.exp(shifted)).reshape(logits.shape)
    return powers / barrier(reduce(jnp.add, jnp.unstack(powers, axis=-1)))[..., None]
