"""S⁴TC's context: the Taylor jet of the posterior at σ = 1, 2, 4 … pixels."""

from dataclasses import dataclass
from functools import partial

from s4tc_jax import checks
from s4tc_jax.parts import Stencil
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import jet_at
from s4tc_jax.scalespace.pyramid import FeatureOp, by_level, octaves


@dataclass(frozen=True)
class Jet(Stencil):
    order: int = 2
    scales: int = 8

    def __post_init__(self) -> None:
        checks.whole("context.order", self.order, 0, 6)
        checks.scales("context.scales", self.scales)

    def ops(self, geometry: Geometry) -> list[FeatureOp]:
        return by_level(geometry, octaves(self.scales), partial(jet_at, order=self.order))
