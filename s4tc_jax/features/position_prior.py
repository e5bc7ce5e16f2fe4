"""Where each class tends to lie: a kernel density of the training masks."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.parts import FeatureSet
from s4tc_jax.scalespace.gaussian import blur
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params

SIDE = 64  # every mask is stretched to this many points along each axis


@dataclass(frozen=True)
class PositionPrior(FeatureSet):
    sigma: float = 4  # in those points

    def __post_init__(self) -> None:
        checks.number("features.position_prior.sigma", self.sigma, 0.01, SIDE)

    def fit(self, geometry: Geometry, examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> Params:
        counts = np.zeros((SIDE,) * geometry.ndim + (geometry.classes,), np.float32)
        for _, labels in examples:
            points = np.ix_(*[((np.arange(SIDE) + 0.5) * size / SIDE).astype(int) for size in labels.shape])
            counts += labels[points][..., None] == np.arange(geometry.classes)
        density = np.asarray(blur(jnp.asarray(counts), [self.sigma] * geometry.ndim))
        return {"density": jnp.asarray(density / (density.reshape(-1, geometry.classes).mean(0) + 1e-9))}

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def stretch(image: Array) -> Array:
            return jax.image.resize(params["density"], (*image.shape[:-1], geometry.classes), "linear")

        return [FeatureOp(stretch, geometry.coarsest, geometry.coarsest, np.inf)]
