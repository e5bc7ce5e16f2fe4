"""The jet, and the posterior under a guided filter (He, Sun and Tang), which stops at the image's edges."""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Float

from s4tc_jax import checks
from s4tc_jax.context.jet import Jet
from s4tc_jax.parts import register
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.gaussian import blur
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, FeatureOp, Params, downsample, upsample

GUIDES = 3  # more channels than this guide by their mean


def guided_filter(
    geometry: Geometry,
    sigma: float,
    flat: float,
    posterior: Float[Array, "*cells classes"],
    guide: Float[Array, "*cells channels"],
) -> Float[Array, "*cells classes"]:
    """Fits each class as a linear function of the guide in every Gaussian window, and averages the fits.

    The posterior and the result are `(*cells, classes)`, and the guide is `(*cells, channels)`.
    """
    level = geometry.level_for(2 * sigma)
    channels = jnp.split(guide, guide.shape[-1], -1)

    def smooth(field: Array) -> Array:
        return blur(field, geometry.in_cells(sigma, level))

    def mean(field: Array) -> Array:
        return smooth(downsample(field, geometry, geometry.grid, level))

    def covariance(field: Array, centre: Array) -> Array:
        products = jnp.stack([mean(channel * field) for channel in channels], -2)
        return products - centres[..., None] * centre[..., None, :]

    centres, level_of_class = mean(guide), mean(posterior)
    scatter = covariance(guide, centres)
    scatter += jnp.broadcast_to(flat**2 * jnp.eye(len(channels), dtype=guide.dtype), scatter.shape)
    slopes = jnp.matmul(jnp.linalg.inv(scatter), covariance(posterior, level_of_class), precision="highest")
    offset = level_of_class - (slopes * centres[..., None]).sum(-2)
    terms = [offset, *jnp.unstack(slopes, axis=-2)]
    base, *gains = (upsample(smooth(term), geometry, level, geometry.grid) for term in terms)
    return sum((gain * channel for gain, channel in zip(gains, channels, strict=True)), base)


@register
@dataclass(frozen=True)
class Guided(Jet):
    """The jet, and the posterior under a filter that stops at the image's edges (He, Sun and Tang).

    `sigmas` are the filter's windows. Contrast below `flat`, on a scale of 0 to 1, is no edge.
    """

    sigmas: tuple[float, ...] = (4, 16)
    flat: float = 0.03

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.numbers("context.sigmas", self.sigmas, 1, 64)
        checks.number("context.flat", self.flat, 1e-3, 1)

    def messages(self, geometry: Geometry, posterior: Array, image: Array) -> FeatureMap:
        guide = downsample(image[..., : geometry.channels], geometry, 1, geometry.grid)
        plain = super().messages(geometry, posterior, image)
        return FeatureMap(jnp.concatenate([plain.values if plain else posterior, guide], -1), geometry.grid)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def of_posterior(op: FeatureOp) -> FeatureOp:
            return op._replace(apply=lambda field: op.apply(field[..., : -geometry.channels]))

        def filtered(sigma: float, field: Array) -> Array:
            posterior, guide = barrier(jnp.split(field, [field.shape[-1] - geometry.channels], -1))
            guide = guide.mean(-1, keepdims=True) if geometry.channels > GUIDES else guide
            return guided_filter(geometry, sigma, self.flat, posterior, guide)

        edges = [
            FeatureOp(partial(filtered, sigma), geometry.grid, geometry.grid, 6 * sigma)
            for sigma in self.sigmas
        ]
        return [*map(of_posterior, super().ops(geometry, params)), *edges]
