"""Blocks of features, each on the coarsest level that carries it, and moves between levels."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax.core.layout import Layout

Params = dict[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    values: Float[Array, "*cells features"]
    level: int = field(metadata={"static": True})


class Probe(NamedTuple):
    """A recipe for one block."""

    apply: Callable[[Array], Array]  # takes the field, averaged down to `reads`
    reads: int
    level: int  # of the result
    reach: float  # pixels: 4σ for a Gaussian, and 4/3 of the extent for a filter with sharp ends
    most_pixels: float = math.inf  # in one piece


def _ratios(layout: Layout, fine: int, coarse: int) -> list[int]:
    return [c // f for f, c in zip(layout.strides(fine), layout.strides(coarse), strict=True)]


def pool(values: Any, layout: Layout, fine: int, coarse: int) -> Array:
    """Averages down to a coarser level."""
    for axis, ratio in enumerate(_ratios(layout, fine, coarse)):
        if ratio > 1:
            values = values.reshape(*values.shape[:axis], -1, ratio, *values.shape[axis + 1 :]).mean(axis + 1)
    return values


def _neighbour(values: Array, axis: int, step: int) -> Array:
    cells = np.clip(np.arange(values.shape[axis]) + step, 0, values.shape[axis] - 1)
    return jnp.take(values, cells, axis, mode="clip") if step else values


def stretch(values: Array, axis: int, ratio: int) -> Array:
    """Interpolates linearly to `ratio` times the cells along one axis."""
    if ratio == 1:
        return values
    before, here, after = (jnp.expand_dims(_neighbour(values, axis, step), axis + 1) for step in (-1, 0, 1))
    offset = (np.arange(ratio, dtype=np.float32) + 0.5) / ratio - 0.5
    offset = offset.reshape((1,) * (axis + 1) + (-1,) + (1,) * (values.ndim - axis - 1))
    mixed = here + np.maximum(-offset, 0) * (before - here) + np.maximum(offset, 0) * (after - here)
    # Without the barrier XLA recomputes this axis for every output of the next.
    return jax.lax.optimization_barrier(jax.lax.collapse(mixed, axis, axis + 2))


def spread(values: Array, layout: Layout, coarse: int, fine: int, first_axis: int = 0) -> Array:
    """Interpolates up to a finer level."""
    for axis, ratio in reversed(list(enumerate(_ratios(layout, fine, coarse)))[first_axis:]):
        values = stretch(values, axis, ratio)
    return values


def run(probes: Iterable[Probe], values: Array, layout: Layout, level: int) -> list[Block]:
    """Applies probes to a field that lies on `level`."""
    levels = {level: values}
    while max(levels) < layout.coarsest:
        finer = max(levels)
        levels[2 * finer] = pool(levels[finer], layout, finer, 2 * finer)
    return [Block(probe.apply(levels[probe.reads]), probe.level) for probe in probes]


def sample(blocks: Sequence[Block], layout: Layout, pixels: Int[np.ndarray, "n ndim"]) -> np.ndarray:
    """The features at some pixels, interpolated from each block's cells."""
    columns = []
    for block in blocks:
        values, strides = np.asarray(block.values), np.array(layout.strides(block.level))
        last = np.array(values.shape[:-1]) - 1
        position = np.clip((pixels + 0.5) / strides - 0.5, 0, last)
        low, column = position.astype(int), np.zeros((len(pixels), values.shape[-1]), np.float32)
        for corner in itertools.product(*[(0, 1) if stride > 1 else (0,) for stride in strides]):
            weight = (1 - abs(low + corner - position)).prod(1, keepdims=True).astype(np.float32)
            column += weight * values[tuple(np.minimum(low + corner, last).T)]
        columns.append(column)
    return np.concatenate(columns, 1)


def by_level(
    layout: Layout, sigmas: Iterable[float], at: Callable[[Array, tuple[float, ...]], Array]
) -> list[Probe]:
    """A probe for each σ that reads its own level; `at` gets the field and σ in cells along each axis."""

    def probe(sigma: float) -> Probe:
        level = layout.level_for(sigma)
        return Probe(lambda values: at(values, layout.in_cells(sigma, level)), level, level, 4 * sigma)

    return [probe(sigma) for sigma in sigmas]


def octaves(scales: int) -> list[float]:
    return [math.ldexp(1, scale) for scale in range(scales)]
