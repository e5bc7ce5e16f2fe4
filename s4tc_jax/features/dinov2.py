"""Patch features of DINOv2, for colour and grey images, and slice by slice for volumes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.errors import InputError
from s4tc_jax.features.transformer import LAYER, PATCH, patch_features
from s4tc_jax.parts import FeatureSet, Sizes, register
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params

MEAN, DEVIATION = np.array([[[[0.485, 0.456, 0.406]]], [[[0.229, 0.224, 0.225]]]], "f4")  # ImageNet's
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
NEEDED = {"embeddings.cls_token", f"{LAYER}0.layer_scale1.lambda1", f"{LAYER}0.mlp.fc1.weight"}
MOST_PATCHES = 4096  # in one piece of an image: attention costs their square


@register
@dataclass(frozen=True)
class Dinov2(FeatureSet):
    """Patch features of DINOv2 (Oquab and others), for images, and slice by slice for volumes.

    `weights` names a model on the Hugging Face hub, or a folder with `model.safetensors`. `patch` is the
    pixels that are stretched to one of the network's patches: by default 16, or 10 if a class is thin.
    """

    weights: str = "facebook/dinov2-small"
    revision: str = AUTO  # pinned for the default weights, else the hub's main branch
    patch: int = AUTO
    cached = pretrained = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.scales("features.dinov2.patch", self.patch, 4, 16)

    def settled(self, geometry: Geometry, sizes: Sizes) -> Self:
        revision = REVISION if self.weights == Dinov2.weights else "main"
        chosen: dict[str, Any] = {"patch": 10 if sizes.thin else 16, "revision": revision}
        return replace(self, **{name: own for name, own in chosen.items() if getattr(self, name) == AUTO})

    def from_checkpoint(self, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The weights of a Hugging Face checkpoint, with each layer's stacked along a first axis."""
        if not tensors.keys() >= NEEDED or "embeddings.register_tokens" in tensors:
            raise InputError(f"{self.weights}: not the weights of DINOv2 small, base or large")
        params = {name: array for name, array in tensors.items() if not name.startswith(LAYER)}
        names = [name.removeprefix(f"{LAYER}0.") for name in tensors if name.startswith(f"{LAYER}0.")]
        layers = range((len(tensors) - len(params)) // len(names))
        return params | {
            LAYER + name: np.stack([tensors[f"{LAYER}{i}.{name}"] for i in layers]) for name in names
        }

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
