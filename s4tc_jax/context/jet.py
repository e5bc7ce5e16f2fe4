"""S⁴TC's context: the Taylor jet of the posterior at σ = 1, 2, 4 … pixels."""

from dataclasses import dataclass
from functools import partial

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Stencil, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import jet_at
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, by_level, octaves


@register
@dataclass(frozen=True)
class Jet(Stencil):
    """Every Gaussian derivative up to a total `order`, at `scales` octaves from σ = 1 (Gatta and Ciompi).

    Scales below `finest` are left out. By default those are the ones under a quarter of a cell, which would
    all give the same differences. Each scale lies on the coarsest level that has two cells to its σ.
    """

    order: int = 2
    scales: int = AUTO
    finest: int = AUTO

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("context.order", self.order, 0, 6)
        checks.scales("context.scales", self.scales)
        checks.scales("context.finest", self.finest, most=2**13)

    def sigmas_on(self, geometry: Geometry) -> list[float]:
        """The scales in use, in pixels."""
        sigmas = octaves(self.scales)
        finest = min(geometry.grid / 4, sigmas[-1]) if self.finest == AUTO else self.finest
        return [sigma for sigma in sigmas if sigma >= finest]

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        return by_level(geometry, self.sigmas_on(geometry), partial(jet_at, order=self.order))
