"""The histogram of Lab's two colour channels under a Gaussian window."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.features.colour import lab
from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.gaussian import blur
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params

SPAN = 0.5  # the outer bins lie at a, b = ±50


@register
@dataclass(frozen=True)
class AbHistogram(FeatureSet):
    """The histogram of Lab's a and b, with `bins` along each, under a Gaussian window of `sigma` pixels."""

    bins: int = 13
    sigma: float = 8
    cached = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("features.ab_histogram.bins", self.bins, 2, 64)
        checks.number("features.ab_histogram.sigma", self.sigma, 1, 256)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        geometry.require_photo("ab histogram")
        level = max(8, geometry.grid)
        high, wide = geometry.strides(level)

        def histogram(image: Array) -> Array:
            position = jnp.clip(lab(image[..., :3])[..., 1:] / (2 * SPAN) + 0.5, 0, 1) * (self.bins - 1)
            position = position.reshape(len(image) // high, high, -1, wide, 2).swapaxes(1, 2)
            centres = jnp.arange(self.bins, dtype=position.dtype).reshape(1, 1, 1, 1, -1)
            a, b = (jax.nn.relu(1 - abs(position[..., i, None] - centres)) for i in range(2))
            counts = jnp.einsum("yxija,yxijb->yxab", a, b, precision="highest") / (high * wide)
            shares = blur(jax.lax.collapse(counts, 2), geometry.in_cells(self.sigma, level))
            return jnp.sqrt(jnp.maximum(shares, 0) + 1e-4)  # evens out the variance of full and empty bins

        return [FeatureOp(histogram, 1, level, 4 * self.sigma)]
