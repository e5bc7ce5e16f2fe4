"""Iterative context forests' stencil (Fröhlich, Rodner and Denzler): means over random rectangles."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Stencil, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


def _box(field: Array, axis: int, ends: Array) -> Array:
    """The mean from `ends[0]` to `ends[1]` cells past each cell's centre, exact between cells too."""
    size = field.shape[axis]
    period = jnp.moveaxis(jnp.concatenate([field, jnp.flip(field, axis)], axis), axis, 0)
    mean = period.mean(0, keepdims=True)
    # The reflected field repeats, and so does its integral once the mean is out.
    integral = jax.lax.associative_scan(jnp.add, period - mean) - (period - mean)

    def up_to(end: Array) -> Array:
        whole = jnp.floor(end + 0.5)
        cells = (jnp.arange(size) + whole.astype(int)) % (2 * size)
        return integral[cells] + (end + 0.5 - whole) * (period[cells] - mean)

    return jnp.moveaxis(mean + (up_to(ends[1]) - up_to(ends[0])) / (ends[1] - ends[0]), 0, axis)


@register
@dataclass(frozen=True)
class Icf(Stencil):
    """Means over `draws` random rectangles within 2^(scales − 1) pixels. Half are differences."""

    scales: int = AUTO
    draws: int = 48
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.scales("context.scales", self.scales)
        checks.whole("context.draws", self.draws, 1, 4096)
        checks.whole("context.seed", self.seed, 0)

    def rectangles(self, ndim: int) -> np.ndarray:
        """(rectangle, axis, start and end) in pixels. Sizes are even in log scale, as the jet's are."""
        random = np.random.default_rng(self.seed)
        count = self.draws + self.draws // 2
        reach = 2 ** random.uniform(0, self.scales - 1, (count, 1))
        centre, half = (
            reach * random.uniform(-1, 1, (count, ndim)),
            reach * random.uniform(0, 1, (count, ndim)),
        )
        return np.stack([centre - half - 0.5, centre + half + 0.5], -1)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        cell = np.array(geometry.in_cells(1, geometry.grid))[:, None]
        rectangles = (self.rectangles(geometry.ndim) * cell).astype(np.float32)

        def means(posterior: Array) -> Array:
            def mean(ends: Array) -> Array:
                field = posterior
                for axis in range(geometry.ndim):
                    field = _box(field, axis, ends[axis])
                return field

            boxes = jax.lax.map(mean, rectangles)
            drawn = boxes[: self.draws].at[1::2].subtract(boxes[self.draws :])
            return jax.lax.collapse(jnp.moveaxis(drawn, 0, -2), geometry.ndim)

        return [FeatureOp(means, geometry.grid, geometry.grid, 4 / 3 * (2**self.scales + geometry.grid))]
