"""Texture as the pooled responses of filters learned by k-means on whitened patches (Coates and Ng)."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax import checks
from s4tc_jax.errors import InputError
from s4tc_jax.keys import generator
from s4tc_jax.parts import Examples, FeatureSet, register
from s4tc_jax.scalespace.gaussian import blur
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias, matmul
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, downsample

SIDE = 6  # of a patch; they are taken every second cell
FLAT = 0.02  # a patch with less contrast than this is not amplified further
RIDGE = 0.05  # keeps whitening from amplifying noise
THRESHOLD = 0.5
PATCHES, ROUNDS = 50_000, 12


def _standardised(patches: Any) -> Any:
    centred = patches - patches.mean(-1, keepdims=True)
    return centred * ((centred**2).mean(-1, keepdims=True) + FLAT**2) ** -0.5


def _patches(image: Float[Array, "y x channels"]) -> Float[Array, "half_y half_x values"]:
    padded = jnp.pad(image, [(SIDE // 2 - 1,) * 2] * 2 + [(0, 0)], "symmetric")
    blocks = padded.reshape(len(padded) // 2, 2, padded.shape[1] // 2, -1)
    rows, columns = len(image) // 2, image.shape[1] // 2
    corners = itertools.product(range(SIDE), range(SIDE // 2))
    return jnp.concatenate([blocks[y // 2 : y // 2 + rows, y % 2, x : x + columns] for y, x in corners], -1)


def _dictionary(points: np.ndarray, words: int, random: np.random.Generator) -> np.ndarray:
    """Spherical k-means, in which a direction and its opposite are one word."""
    centres = random.normal(size=(points.shape[1], words)).astype(np.float32)
    for _ in range(ROUNDS):
        responses = points @ (centres := centres / np.linalg.norm(centres, axis=0))
        centres = centres + points.T @ (responses * (abs(responses) == abs(responses).max(1, keepdims=True)))
    return centres / np.linalg.norm(centres, axis=0)


@register
@dataclass(frozen=True)
class Textons(FeatureSet):
    """The responses of `words` filters learned by k-means (Coates and Ng), with each sign apart.

    The image is filtered at the reductions `zooms`, and responses are pooled over windows of `sigmas`.
    """

    words: int = 96
    zooms: tuple[int, ...] = (1, 2, 4)
    sigmas: tuple[float, ...] = (16,)
    cached = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("features.textons.words", self.words, 1, 4096)
        checks.numbers("features.textons.sigmas", self.sigmas, 1, 256)
        if not isinstance(self.zooms, tuple) or not self.zooms or not set(self.zooms) <= {1, 2, 4}:
            raise InputError(f"features.textons.zooms must be a list from 1, 2 and 4, not {self.zooms!r}")

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        geometry.require_photo("texton")
        random, found = generator(key), np.empty((0, SIDE * SIDE * geometry.channels), np.float32)
        for seen, (image, _) in enumerate(examples, 1):
            image = np.pad(image, [(0, 2 * SIDE), (0, 2 * SIDE), (0, 0)], "symmetric")
            half = downsample(image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2], geometry, 1, 2)
            windows = np.lib.stride_tricks.sliding_window_view(half, (SIDE, SIDE, geometry.channels))
            share = PATCHES // seen  # every image so far has an equal part
            new = windows[tuple(random.integers(windows.shape[:3], size=(share, 3)).T)].reshape(
                share, found.shape[1]
            )
            if seen == 1:
                found = new
            else:
                found[random.permutation(PATCHES)[:share]] = new
        points = _standardised(found)
        variances, axes = np.linalg.eigh(np.cov(points.T))
        whiten = (axes / np.sqrt(variances + RIDGE) @ axes.T).astype(np.float32)
        filters = whiten @ _dictionary((points - points.mean(0)) @ whiten, self.words, random)
        return {"filters": jnp.asarray(filters), "bias": jnp.asarray(-points.mean(0) @ filters)}

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        level = max(8, geometry.grid)

        def pooled(zoom: int, image: Array) -> Array:
            patches = _standardised(_patches(image[..., : geometry.channels]))
            responses = add_bias(matmul(patches, params["filters"]), params["bias"])
            signs = [
                downsample(jnp.maximum(sign * responses - THRESHOLD, 0), geometry, 2 * zoom, level)
                for sign in (1, -1)
            ]
            windows = [
                blur(jnp.concatenate(signs, -1), geometry.in_cells(sigma, level)) for sigma in self.sigmas
            ]
            return jnp.sqrt(jnp.maximum(jnp.concatenate(windows, -1), 0) + 1e-4)

        return [
            FeatureOp(partial(pooled, zoom), zoom, level, 4 * (max(self.sigmas) + zoom))
            for zoom in self.zooms
        ]
