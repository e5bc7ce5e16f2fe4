"""No appearance at all: the first stage answers with the class prior."""

from dataclasses import dataclass

import jax.numpy as jnp

from s4tc_jax.core.layout import Layout
from s4tc_jax.core.parts import FeatureSet
from s4tc_jax.core.pyramid import Params, Probe


@dataclass(frozen=True)
class Constant(FeatureSet):
    def probes(self, layout: Layout, params: Params) -> list[Probe]:
        return [Probe(lambda image: jnp.zeros_like(image[..., :1]), layout.grid, layout.grid, 0)]
