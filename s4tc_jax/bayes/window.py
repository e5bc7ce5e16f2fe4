"""Sums over a site's surroundings, at a cost that does not depend on their width."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def surroundings(field: Float[Array, "*space C"], widths: Float[Array, " axes"]) -> Float[Array, "*space C"]:
    """Σ_j exp(−Σ_axis |i − j| / width) field_j over every site j but i itself, for a non-negative field.

    Nothing lies beyond the border, so padding with zeros changes no sum.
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
