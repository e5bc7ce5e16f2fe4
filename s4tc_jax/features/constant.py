"""No appearance at all: the first stage answers with the class prior."""

from dataclasses import dataclass

import jax.numpy as jnp

from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


@register
@dataclass(frozen=True)
class Constant(FeatureSet):
    """No appearance at all: the first stage answers with the class prior."""

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        return [FeatureOp(lambda image: jnp.zeros_like(image[..., :1]), geometry.grid, geometry.grid, 0)]
