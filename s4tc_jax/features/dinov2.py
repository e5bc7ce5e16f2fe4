"""Patch features of DINOv2, for colour and grey images, and slice by slice for volumes."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.errors import InputError
from s4tc_jax.features.transformer import PATCH, patch_features
from s4tc_jax.parts import FeatureSet
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params

MEAN, DEVIATION = np.array([[[[0.485, 0.456, 0.406]]], [[[0.229, 0.224, 0.225]]]], "f4")  # ImageNet's
MOST_PATCHES = 4096  # in one piece of an image: attention costs their square


@dataclass(frozen=True)
class Dinov2(FeatureSet):
    weights: str = "facebook/dinov2-small"  # on the Hugging Face hub, or a folder with model.safetensors
    revision: str = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    patch: int = 16  # pixels that are stretched to one of the network's patches; a volume's are at most 4
    cached = True

    def __post_init__(self) -> None:
        checks.whole("features.dinov2.patch", self.patch, 4, 16)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        if geometry.ndim == 1 or geometry.channels not in (1, 3):
            raise InputError("dinov2 features need grey or colour images or volumes; use features=local")
        patch = min(max(self.patch, geometry.grid), geometry.coarsest)
        level = 2 ** (patch.bit_length() - 1)
        across = int(np.argmax(geometry.aspect))  # a volume is sliced across its thickest axis

        def of_slice(image: Array, strides: tuple[int, ...]) -> Array:
            cells = [n // stride for n, stride in zip(image.shape, strides, strict=False)]
            size = [PATCH * round(n * level / patch) for n in cells]
            pixels = jax.image.resize(image[..., : geometry.channels], (*size, geometry.channels), "linear")
            patches = patch_features(params, (pixels - MEAN) / DEVIATION)
            return jax.image.resize(patches, (*cells, patches.shape[-1]), "cubic")

        def describe(image: Array) -> Array:
            strides = geometry.strides(level)
            if geometry.ndim == 2:
                return of_slice(image, strides)
            slabs = jnp.moveaxis(image, across, 0)
            slices = slabs.reshape(-1, strides[across], *slabs.shape[1:]).mean(1)
            within = strides[:across] + strides[across + 1 :]
            return jnp.moveaxis(jax.lax.map(lambda each: of_slice(each, within), slices), 0, across)

        return [
            FeatureOp(
                describe, 1, level, 8 * level, MOST_PATCHES * patch**2 if geometry.ndim == 2 else np.inf
            )
        ]
