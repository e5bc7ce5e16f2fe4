"""Position in the image, which training keeps only where it helps on held-out files."""

from dataclasses import dataclass

import numpy as np

from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params


@register
@dataclass(frozen=True)
class Coordinates(FeatureSet):
    """Position in the image, which training keeps only where it helps on held-out files."""

    optional = True

    placed = True

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        return [FeatureOp(lambda position: position, geometry.coarsest, geometry.coarsest, np.inf)]
