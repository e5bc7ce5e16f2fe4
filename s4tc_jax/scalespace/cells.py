"""Moves between the pixels of a map and the channels of a map one octave coarser."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Shaped

from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import ratios
from s4tc_jax.scalespace.taps import padded


def patch_shape(geometry: Geometry, margin: int = 0) -> tuple[int, ...]:
    """The grid's pixels in a cell of the next coarser level, and in a margin around it."""
    sides = enumerate(ratios(geometry, geometry.grid, 2 * geometry.grid))
    return tuple(side + 2 * margin * (axis in geometry.spanned) for axis, side in sides)


def to_cells(values: Shaped[Array, "*space n"], geometry: Geometry, margin: int = 0) -> Any:
    """From `(*space, n)` on the grid to `(*cells, patch · n)`: each cell's patch, in row order."""
    space, sides = values.shape[:-1], zip(patch_shape(geometry), patch_shape(geometry, margin), strict=True)
    values = padded(values, geometry.spanned, margin) if margin else values
    for axis, (step, side) in reversed(list(enumerate(sides))):
        parts = [jax.lax.slice_in_dim(values, i, i + space[axis] - step + 1, step, axis) for i in range(side)]
        values = jnp.concatenate(parts, -1)
    return values


def to_pixels(values: Shaped[Array, "*cells n"], geometry: Geometry) -> Shaped[Array, "*space m"]:
    """The inverse of `to_cells` with no margin."""
    cells, sides, ndim = values.shape[:-1], patch_shape(geometry), geometry.ndim
    order = [own for axis in range(ndim) for own in (axis, ndim + axis)]
    values = values.reshape(*cells, *sides, -1).transpose(*order, 2 * ndim)
    return values.reshape(*(count * side for count, side in zip(cells, sides, strict=True)), -1)
