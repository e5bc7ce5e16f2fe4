"""Blocks of features, each on the coarsest level that carries it, and moves between levels."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float, Int

from s4tc_jax.scalespace.geometry import Geometry

Params = dict[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FeatureMap:
    values: Float[Array, "*cells features"]
    level: int = field(metadata={"static": True})


class FeatureOp(NamedTuple):
    """A recipe for one block."""

    apply: Callable[[Array], Array]  # takes the field, averaged down to `reads`
    reads: int
    level: int  # of the result
    reach: float  # pixels: 4σ for a Gaussian, and 4/3 of the extent for a filter with sharp ends
    most_pixels: float = math.inf  # in one piece


def _ratios(geometry: Geometry, fine: int, coarse: int) -> list[int]:
    return [c // f for f, c in zip(geometry.strides(fine), geometry.strides(coarse), strict=True)]


def downsample(values: Any, geometry: Geometry, fine: int, coarse: int) -> Array:
    """Averages down to a coarser level."""
    for axis, ratio in enumerate(_ratios(geometry, fine, coarse)):
        if ratio > 1:
            groups = values.reshape(*values.shape[:axis], -1, ratio, *values.shape[axis + 1 :])
            if isinstance(values, np.ndarray):
                values = groups.mean(axis + 1)
            else:  # XLA adds slices several times faster than it reduces a short axis
                parts = jnp.unstack(barrier(groups), axis=axis + 1)
                values = sum(parts[1:], parts[0]) / ratio
    return values


def upsample_axis(values: Array, axis: int, ratio: int, margins: bool = False) -> Array:
    """Interpolates linearly to `ratio` times the cells along one axis.

    With `margins`, the first and the last cell are only neighbours, and have no part in the result.
    """
    if ratio == 1:
        return jax.lax.slice_in_dim(values, 1, -1, axis=axis) if margins else values
    # Without the barriers XLA recomputes each axis for every output of the next.
    ends = [(0, 0) if margins or own != axis else (1, 1) for own in range(values.ndim)]
    values = jnp.pad(barrier(values), ends)
    cells = values.shape[axis] - 2
    before, here, after = (
        jnp.expand_dims(jax.lax.slice_in_dim(values, start, start + cells, axis=axis), axis + 1)
        for start in range(3)
    )
    position = (np.arange(cells * ratio) + 0.5) / ratio - 0.5
    offset = (position if margins else position.clip(0, cells - 1)) - np.arange(cells).repeat(ratio)
    offset = offset.astype(np.float32).reshape((1,) * axis + (cells, ratio) + (1,) * (values.ndim - axis - 1))
    mixed = here + np.maximum(-offset, 0) * (before - here) + np.maximum(offset, 0) * (after - here)
    return barrier(jax.lax.collapse(mixed, axis, axis + 2))


def upsample(values: Array, geometry: Geometry, coarse: int, fine: int, first_axis: int = 0) -> Array:
    """Interpolates up to a finer level."""
    for axis, ratio in reversed(list(enumerate(_ratios(geometry, fine, coarse)))[first_axis:]):
        values = upsample_axis(values, axis, ratio)
    return values


def run(ops: Iterable[FeatureOp], values: Array, geometry: Geometry, level: int) -> list[FeatureMap]:
    """Applies probes to a field that lies on `level`."""
    ops, levels = list(ops), {level: values}
    while max(levels) < max((op.reads for op in ops), default=0):
        finer = max(levels)
        levels[2 * finer] = downsample(levels[finer], geometry, finer, 2 * finer)
    return [FeatureMap(op.apply(levels[op.reads]), op.level) for op in ops]


def sample(
    blocks: Sequence[FeatureMap], geometry: Geometry, pixels: Int[Array, "n ndim"]
) -> Float[Array, "n features"]:
    """The features at some pixels, interpolated from each block's cells."""
    columns = []
    for block in blocks:
        strides, last = np.array([geometry.strides(block.level)]), np.array([block.values.shape[:-1]]) - 1
        position = jnp.clip(
            (pixels.astype(jnp.float32) + 0.5) / np.float32(strides) - 0.5, 0, np.float32(last)
        )
        corners = np.array(list(itertools.product(*[(0, 1) if n > 1 else (0,) for n in strides[0]])), "f4")
        cells = jnp.floor(position)[None] + corners[:, None]
        weights = (1 - abs(cells - position[None])).prod(-1, keepdims=True)
        values = block.values.at[tuple(jnp.unstack(cells.astype(jnp.int32), axis=-1))].get(mode="clip")
        columns.append(sum(jnp.unstack(weights * values.astype(jnp.float32))))
    return jnp.concatenate(columns, 1)


def by_level(
    geometry: Geometry, sigmas: Iterable[float], at: Callable[[Array, tuple[float, ...]], Array]
) -> list[FeatureOp]:
    """A probe for each σ that reads its own level; `at` gets the field and σ in cells along each axis."""

    def op(sigma: float) -> FeatureOp:
        level = geometry.level_for(sigma)
        return FeatureOp(lambda values: at(values, geometry.in_cells(sigma, level)), level, level, 4 * sigma)

    return [op(sigma) for sigma in sigmas]


def octaves(scales: int) -> list[float]:
    return [math.ldexp(1, scale) for scale in range(scales)]
