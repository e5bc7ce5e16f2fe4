"""Position in the image, which training keeps only where it helps on held-out files."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax.parts import FeatureSet
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


@dataclass(frozen=True)
class Coordinates(FeatureSet):
    optional = True

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def position(image: Array) -> Array:
            axes = [(jnp.arange(size, dtype=image.dtype) + 0.5) / size for size in image.shape[:-1]]
            return jnp.stack(jnp.meshgrid(*axes, indexing="ij"), -1)

        return [FeatureOp(position, geometry.coarsest, geometry.coarsest, np.inf)]
