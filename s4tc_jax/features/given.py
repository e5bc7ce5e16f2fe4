"""Another model's posterior."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


@register
@dataclass(frozen=True)
class Given(FeatureSet):
    """Another model's posterior and its logarithm."""

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def evidence(image: Array) -> Array:
            posterior = image[..., geometry.channels :]
            return jnp.concatenate([posterior, jnp.log(posterior + 1e-4)], -1)

        return [FeatureOp(evidence, geometry.grid, geometry.grid, 0)]
