"""Another model's posterior."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax.core.layout import Layout
from s4tc_jax.core.parts import FeatureSet
from s4tc_jax.core.pyramid import Params, Probe


@dataclass(frozen=True)
class Given(FeatureSet):
    def probes(self, layout: Layout, params: Params) -> list[Probe]:
        def evidence(image: Array) -> Array:
            posterior = image[..., layout.channels :]
            return jnp.concatenate([posterior, jnp.log(posterior + 1e-4)], -1)

        return [Probe(evidence, layout.grid, layout.grid, 0)]
