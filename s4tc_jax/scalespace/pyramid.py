"""Maps of features, each on the coarsest level that carries it, and moves between levels."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax.scalespace.backend import barrier, on_cpu
from s4tc_jax.scalespace.geometry import Geometry

Params = dict[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FeatureMap:
    """`values` is `(*cells, features)`, on a level of the pyramid."""

    values: Float[Array, "*cells features"]
    level: int = field(metadata={"static": True})


class FeatureOp(NamedTuple):
    """A recipe for one feature map.

    `apply` takes the part's field `(*cells, channels)`, averaged down to the level `reads`, and returns
    `(*cells, features)` on `level`. `reach` is how far it looks, in pixels: 4σ for a Gaussian, and 4/3 of the
    extent for a filter with sharp ends. A reach of infinity marks an op that reads no field, but each
    coarsest cell's position `(*cells, ndim)`, from 0 to 1 across the image.
    """

    apply: Callable[[Array], Array]
    reads: int
    level: int
    reach: float
    most_pixels: float = math.inf  # in one piece of an image


def ratios(geometry: Geometry, fine: int, coarse: int) -> list[int]:
    """The cells of a level that make one of a coarser level, along each axis."""
    return [c // f for f, c in zip(geometry.strides(fine), geometry.strides(coarse), strict=True)]


def downsample(values: Any, geometry: Geometry, fine: int, coarse: int) -> Array:
    """Averages `(*cells, channels)` down to a coarser level. A NumPy array stays one."""
    for axis, ratio in enumerate(ratios(geometry, fine, coarse)):
        if ratio > 1:
            groups = values.reshape(*values.shape[:axis], -1, ratio, *values.shape[axis + 1 :])
            if isinstance(values, np.ndarray) or not on_cpu():
                values = groups.mean(axis + 1)
            else:  # XLA adds slices several times faster than it reduces a short axis
                parts = jnp.unstack(barrier(groups), axis=axis + 1)
                values = sum(parts[1:], parts[0]) / ratio
    return values


def upsample_axis(values: Array, axis: int, ratio: int, margins: bool = False, ragged: bool = False) -> Array:
    """Interpolates linearly to `ratio` times the cells along one axis.

    With `margins`, the first and the last cell are only neighbours, and have no part in the result. `ragged`
    is a `Geometry`'s.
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
    after = jnp.where(jnp.isnan(after), here, after) if ragged else after
    position = (np.arange(cells * ratio) + 0.5) / ratio - 0.5
    offset = (position if margins else position.clip(0, cells - 1)) - np.arange(cells).repeat(ratio)
    offset = offset.astype(np.float32).reshape((1,) * axis + (cells, ratio) + (1,) * (values.ndim - axis - 1))
    mixed = here + np.maximum(-offset, 0) * (before - here) + np.maximum(offset, 0) * (after - here)
    return barrier(jax.lax.collapse(mixed, axis, axis + 2))


def upsample(values: Array, geometry: Geometry, coarse: int, fine: int, first_axis: int = 0) -> Array:
    """Interpolates `(*cells, channels)` linearly to a finer level, from `first_axis` on."""
    for axis, ratio in reversed(list(enumerate(ratios(geometry, fine, coarse)))[first_axis:]):
        values = upsample_axis(values, axis, ratio, ragged=geometry.ragged)
    return values


def apply_ops(
    ops: Sequence[FeatureOp], source: FeatureMap, geometry: Geometry, position: Array | None = None
) -> list[FeatureMap]:
    """Each op's map of a field. `position` is `(*coarsest cells, ndim)`, for the ops that read it."""
    levels = {source.level: source.values}
    while (finer := max(levels)) < max((op.reads for op in ops), default=0):
        levels[2 * finer] = downsample(levels[finer], geometry, finer, 2 * finer)
    fields: list[Any] = [position if op.reach == math.inf else levels[op.reads] for op in ops]
    return [FeatureMap(op.apply(field), op.level) for op, field in zip(ops, fields, strict=True)]


def _taps(geometry: Geometry, level: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """For each pixel of a cell, the steps to the cells that it reads and their weights, as (pixels, taps)."""
    steps = [level >> i for i in range(level.bit_length()) if level >> i >= geometry.grid] + [1]
    weights = np.eye(3)
    for coarse, fine in itertools.pairwise(steps):
        ratio, cells = ratios(geometry, fine, coarse)[axis], np.arange(len(weights))
        position = (np.arange(len(weights) * ratio) + 0.5) / ratio - 0.5
        weights = np.stack([np.interp(position, cells, column) for column in weights.T], 1)
    middle = np.split(weights, 3)[1].astype(np.float32)
    used = np.argsort(-middle, 1)[:, : np.count_nonzero(middle, 1).max()]
    return used.astype(np.int32) - 1, np.take_along_axis(middle, used, 1)


def sample(
    maps: Sequence[FeatureMap], geometry: Geometry, pixels: Int[Array, "n ndim"]
) -> Float[Array, "n features"]:
    """The `(n, features)` at `(n, ndim)` pixels.

    They are interpolated as a classifier sees them in a whole image: an octave at a time to the grid.
    """
    columns = []
    for own in maps:
        cells, weights = [], []
        for axis, stride in enumerate(geometry.strides(own.level)):
            cell, within = jnp.divmod(pixels[:, axis], stride)
            steps, shares = (jnp.asarray(table)[within].T for table in _taps(geometry, own.level, axis))
            cells.append(jnp.clip(cell[None] + steps, 0, own.values.shape[axis] - 1))
            weights.append(shares)
        corners = np.array(list(np.ndindex(*map(len, cells)))).T
        index = tuple(along[taps] for along, taps in zip(cells, corners, strict=True))
        weight = reduce(jnp.multiply, (along[taps] for along, taps in zip(weights, corners, strict=True)))
        values = own.values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
        columns.append(sum(jnp.unstack(weight[..., None] * values.astype(jnp.float32))))
    return jnp.concatenate(columns, 1)


def by_level(
    geometry: Geometry, sigmas: Iterable[float], at: Callable[[Array, tuple[float, ...]], Array]
) -> list[FeatureOp]:
    """An op for each σ, on the coarsest level that carries it.

    `at` gets the field `(*cells, channels)` and σ in cells along each axis.
    """

    def op(sigma: float) -> FeatureOp:
        level = geometry.level_for(sigma)
        return FeatureOp(lambda values: at(values, geometry.in_cells(sigma, level)), level, level, 4 * sigma)

    return [op(sigma) for sigma in sigmas]


def octaves(scales: int) -> list[float]:
    """σ = 1, 2, 4 … for this many scales."""
    return [math.ldexp(1, scale) for scale in range(scales)]
