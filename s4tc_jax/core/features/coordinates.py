"""Position in the image, which training keeps only where it helps on held-out files."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax.core.layout import Layout
from s4tc_jax.core.parts import FeatureSet
from s4tc_jax.core.pyramid import Params, Probe


@dataclass(frozen=True)
class Coordinates(FeatureSet):
    on_trial = True

    def probes(self, layout: Layout, params: Params) -> list[Probe]:
        def position(image: Array) -> Array:
            axes = [(jnp.arange(size, dtype=image.dtype) + 0.5) / size for size in image.shape[:-1]]
            return jnp.stack(jnp.meshgrid(*axes, indexing="ij"), -1)

        return [Probe(position, layout.coarsest, layout.coarsest, np.inf)]
