"""Auto-context (Tu and Bai): the raw posterior along rays, sampled more sparsely with distance."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Stencil, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.offsets import at_offsets, neighbours
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


@register
@dataclass(frozen=True)
class AutoContext(Stencil):
    """The raw posterior along rays (Tu and Bai), out to D = 2^(scales − 1): 1 + 4D points in an image."""

    scales: int = AUTO

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.scales("context.scales", self.scales, 2, 9)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        reach = 2 ** (self.scales - 1)
        along = np.arange(1, reach // 2 + 1)
        radii = along + 2 * along**2 / reach  # the gaps grow from 1 pixel to 3
        steps = neighbours(geometry.ndim)
        rays = radii[:, None, None] * steps / np.linalg.norm(steps, axis=1, keepdims=True)
        offsets = np.pad(rays.reshape(-1, geometry.ndim), ((1, 0), (0, 0))) * geometry.in_cells(
            1, geometry.grid
        )

        def points(posterior: Array) -> Array:
            return jax.lax.collapse(at_offsets(posterior, offsets), geometry.ndim)

        return [FeatureOp(points, geometry.grid, geometry.grid, 4 / 3 * (reach + geometry.grid))]
