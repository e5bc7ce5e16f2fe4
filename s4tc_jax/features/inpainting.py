"""In-painting of black-and-white images, in which a grey hole is to be filled."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from s4tc_jax.errors import InputError
from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params

INK, PAPER = 64.5 / 255, 191.5 / 255


def hole(image: Any) -> Bool[Array, "*space"]:
    """The pixels `(*space,)` of an image `(*space, 1)` in 0..1 that are neither ink nor paper."""
    return (image[..., 0] > INK) & (image[..., 0] < PAPER)


@register
@dataclass(frozen=True)
class Inpainting(FeatureSet):
    """Gives no feature, but makes every stage keep dark pixels as class 0 and light ones as class 1."""

    placed = True

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        if (geometry.grid, geometry.classes) != (1, 2):
            raise InputError("in-painting fixes single pixels of two classes, so it needs grid=1")
        return []

    def known(self, geometry: Geometry, image: Array) -> Array:
        return jnp.stack([image[..., 0] <= INK, image[..., 0] >= PAPER], -1).astype(jnp.float32)
