"""Multi-scale stacked sequential learning (Gatta, Puertas and Pujol): a 3×3 pattern on each blur."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Stencil, register
from s4tc_jax.scalespace.gaussian import blur
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.offsets import at_offsets, neighbours
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, by_level, octaves


@register
@dataclass(frozen=True)
class MsSsl(Stencil):
    """A 3×3 pattern of spacing σ on each blur of the posterior (Gatta, Puertas and Pujol).

    Without its `centre`, this is the multi-scale contextual model of Seyedhosseini and others.
    """

    scales: int = AUTO
    centre: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.scales("context.scales", self.scales)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        steps = np.pad(neighbours(geometry.ndim), ((int(self.centre), 0), (0, 0)))

        def pattern(posterior: Array, sigmas: tuple[float, ...]) -> Array:
            return jax.lax.collapse(at_offsets(blur(posterior, sigmas), steps * sigmas), geometry.ndim)

        return [p._replace(reach=1.25 * p.reach) for p in by_level(geometry, octaves(self.scales), pattern)]
