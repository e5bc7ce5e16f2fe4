"""Runs a design's probes as compiled programs, on whole images or on tiles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax.cascade import Architecture, informative
from s4tc_jax.inference.tiles import Tile, tiles
from s4tc_jax.io.cache import digest, remembered
from s4tc_jax.parts import FeatureSet, Stencil
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, FeatureOp, Params, run

PIECE_VALUES = 2**27  # the features of one piece; its working memory is a few times that
CLASSIFIER_WIDTH = 64  # room for the values that a classifier holds for each cell


def _probes(part: Any, geometry: Geometry, params: Params | None) -> list[FeatureOp]:
    return part.ops(geometry) if params is None else part.ops(geometry, params)


def halos(part: Any, geometry: Geometry, params: Params | None) -> dict[int, float]:
    """For each tier that goes in pieces. Three quarters of the reach is 3σ, past which a border is unseen."""
    fine = [op for op in _probes(part, geometry, params) if op.reads < geometry.coarsest]
    return {op.reads: 0.75 * op.reach for op in sorted(fine, key=lambda op: op.reach)}


@partial(jax.jit, static_argnames=("part", "geometry", "level", "tier"))
def read(
    part: Any, geometry: Geometry, params: Params | None, values: Array, level: int, tier: int | None = None
) -> list[FeatureMap | None]:
    """A feature set's blocks, or with no `params` a stencil's.

    With a `tier`, only the probes that read that level are run, and the other blocks are None.
    """
    ops = _probes(part, geometry, params)
    chosen = [tier in (None, op.reads) for op in ops]
    values = (informative(geometry, values) if params is None else values).astype(jnp.float32)
    blocks = iter(run([op for op, on in zip(ops, chosen, strict=True) if on], values, geometry, level))
    return [next(blocks) if on else None for on in chosen]


class FeatureExtractor:
    def __init__(
        self,
        architecture: Architecture,
        params: Sequence[Params],
        cache_folder: Path | None = None,
        pixels: int | None = None,
        widest: int | None = None,
    ) -> None:
        """`pixels` is the most that one piece may have; by default it follows from the number of features.

        `widest` is a bound on that number, where one is known.
        """
        self.architecture, self.geometry, self.params = architecture, architecture.geometry, tuple(params)
        self._cache_folder, self._pixels, self._widest = cache_folder, pixels, widest
        self._program: Callable[..., str] = cache(self._describe_program)

    def params_of(self, features: FeatureSet) -> Params:
        return self.params[self.architecture.features.index(features)]

    def keep_only(self, kept: Sequence[FeatureSet]) -> None:
        self.params = tuple(map(self.params_of, kept))
        self.architecture = replace(self.architecture, features=tuple(kept))

    def _describe_program(self, features: FeatureSet, shape: tuple[int, ...]) -> str:
        params = self.params_of(features)
        values = jax.ShapeDtypeStruct(shape, np.float32)
        text = read.lower(features, self.geometry, params, values, 1).as_text()
        return digest(jax.device_get(jax.tree.leaves(params)), text)

    def stored(self, features: FeatureSet, values: Array) -> list[FeatureMap]:
        """A slow feature set's blocks at half precision, through the cache if there is one."""
        params = self.params_of(features)

        def compute() -> list[Array]:
            return _halved([block.values for block in read(features, self.geometry, params, values, 1)])

        if self._cache_folder is None:
            arrays = compute()
        else:
            key = digest([jax.device_get(values)], self._program(features, values.shape))
            arrays = jax.device_put(remembered(self._cache_folder, key, lambda: jax.device_get(compute())))
        ops = features.ops(self.geometry, params)
        return [FeatureMap(array, op.level) for array, op in zip(arrays, ops, strict=True)]

    def _shapes(self, part: Any, params: Params | None, level: int, channels: int) -> list[FeatureMap]:
        pairs = zip(self.geometry.strides(self.geometry.coarsest), self.geometry.strides(level), strict=True)
        values = jax.ShapeDtypeStruct((*[coarse // fine for coarse, fine in pairs], channels), np.float32)
        return read.eval_shape(part, self.geometry, params, values, level)

    @cached_property
    def _cell(self) -> dict[Any, list[FeatureMap]]:
        """The shapes of each part's blocks for one coarse cell."""
        geometry, stencil = self.geometry, self.architecture.stencil
        pairs = zip(self.architecture.features, self.params, strict=True)
        shapes = {part: self._shapes(part, own, 1, geometry.channels + geometry.given) for part, own in pairs}
        return {
            **shapes,
            stencil: self._shapes(stencil, None, geometry.grid, self.architecture.field_channels),
        }

    def width(self, part: FeatureSet | Stencil) -> int:
        """Its number of features."""
        return sum(block.values.shape[-1] for block in self._cell[part])

    def kept_bytes(self, space: tuple[int, ...]) -> int:
        """What training keeps of a whole image: its values, its posterior and its slow features."""
        geometry = self.geometry
        slow = sum(
            block.values.size
            for part in self.architecture.features
            if part.cached
            for block in self._cell[part]
        )
        cells = [
            math.prod(space) // math.prod(geometry.strides(n)) for n in (1, geometry.grid, geometry.coarsest)
        ]
        return int(
            np.dot(
                cells,
                [4 * (geometry.channels + geometry.given), 4 * self.architecture.field_channels, 2 * slow],
            )
        )

    def _most_pixels(self, features: float) -> int:
        """In one piece, with this many features to a pixel."""
        geometry = self.geometry
        per_pixel = (
            features
            + 2 * (geometry.channels + geometry.classes)
            + CLASSIFIER_WIDTH / geometry.grid**geometry.ndim
        )
        pairs = zip(self.architecture.features, self.params, strict=True)
        limits = [op.most_pixels for part, params in pairs for op in part.ops(geometry, params)]
        return self._pixels or int(min(PIECE_VALUES / per_pixel, *limits))

    def tiles(self, space: tuple[int, ...]) -> list[Tile]:
        # Counting the features takes a second, which an image that fits at any rate is spared.
        if not self._widest or math.prod(space) > (pixels := self._most_pixels(self._widest)):
            features = sum(block.values.size for blocks in self._cell.values() for block in blocks)
            pixels = self._most_pixels(features / math.prod(self.geometry.strides(self.geometry.coarsest)))
        return tiles(space, self.geometry, self._halo, pixels)

    @cached_property
    def _halo(self) -> float:
        parts = [
            *zip(self.architecture.features, self.params, strict=True),
            (self.architecture.stencil, None),
        ]
        return max([0, *(halo for part, own in parts for halo in halos(part, self.geometry, own).values())])


@jax.jit
def _halved(arrays: list[Array]) -> list[Array]:
    return [array.astype(jnp.float16) for array in arrays]
