"""Where each class tends to lie: a kernel density of the training masks."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.parts import Examples, FeatureSet, register
from s4tc_jax.scalespace.gaussian import along, blur
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params

SIDE = 64  # every mask is stretched to this many points along each axis


@register
@dataclass(frozen=True)
class PositionPrior(FeatureSet):
    """Where each class tends to lie: a kernel density of the training masks, `sigma` 64ths of a side wide."""

    sigma: float = 4

    placed = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("features.position_prior.sigma", self.sigma, 0.01, SIDE)

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        counts = np.zeros((SIDE,) * geometry.ndim + (geometry.classes,), np.float32)
        for _, labels in examples:
            points = np.ix_(*[((np.arange(SIDE) + 0.5) * size / SIDE).astype(int) for size in labels.shape])
            counts += labels[points][..., None] == np.arange(geometry.classes)
        density = np.asarray(blur(jnp.asarray(counts), [self.sigma] * geometry.ndim))
        return {"density": jnp.asarray(density / (density.reshape(-1, geometry.classes).mean(0) + 1e-9))}

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def density_at(position: Array) -> Array:
            density = params["density"]
            for axis, cells in enumerate(position.shape[:-1]):
                line = jnp.moveaxis(position[..., axis], axis, 0).reshape(cells, -1)[:, :1]
                distance = abs(line * SIDE - 0.5 - np.arange(SIDE, dtype=np.float32)[None])
                weights = jax.nn.relu(
                    1 - distance / jnp.maximum(1, SIDE * jnp.diff(line, axis=0).max(initial=0))
                )
                density = along(weights / weights.sum(1, keepdims=True), density, axis)
            return density

        return [FeatureOp(density_at, geometry.coarsest, geometry.coarsest, np.inf)]
