"""Lab colour, blurred or differentiated at several scales."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.features.colour import lab
from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import jet_at
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, by_level


@register
@dataclass(frozen=True)
class LabJet(FeatureSet):
    """Lab colour and its Gaussian derivatives up to `order`, at each of `sigmas`."""

    sigmas: tuple[float, ...] = (0.25, 0.5, 1, 2, 4, 8)
    order: int = 0
    cached = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.numbers("features.lab_jet.sigmas", self.sigmas, 0.01, 8192)
        checks.whole("features.lab_jet.order", self.order, 0, 6)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        geometry.require_photo("Lab")
        fine = [sigma for sigma in self.sigmas if sigma < geometry.grid]
        wide = [sigma for sigma in self.sigmas if sigma >= geometry.grid]

        def at(image: Array, sigmas: tuple[float, ...]) -> Array:
            return jet_at(lab(image[..., :3]), sigmas, self.order)

        def finer_than_a_cell(image: Array) -> Array:
            # The middle pixel stands for its cell: an average would make these scales alike.
            middle = tuple(slice(stride // 2, None, stride) for stride in geometry.strides(geometry.grid))
            return jnp.concatenate([at(image, geometry.in_cells(sigma, 1))[middle] for sigma in fine], -1)

        ops = [FeatureOp(finer_than_a_cell, 1, geometry.grid, 4 * max(fine))] if fine else []
        return ops + by_level(geometry, wide, at)
