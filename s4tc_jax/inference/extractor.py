"""Runs an architecture's feature ops as compiled programs, and says how much of an image fits at once."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax.cascade import Architecture
from s4tc_jax.inference.memory import FeatureMemory
from s4tc_jax.inference.tiles import Tile, tiles
from s4tc_jax.io.cache import digest, remembered
from s4tc_jax.parts import FeatureSet, Stencil
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, Params, apply_ops

PIECE_VALUES = 2**27  # the features of one piece; its working memory is a few times that
CLASSIFIER_WIDTH = 64  # room for the values that a classifier holds for each cell
SEEN = 0.75  # of an op's reach: 3σ, past which a border is unseen
Cache = Path | FeatureMemory | None


def halos(part: FeatureSet | Stencil, geometry: Geometry, params: Params) -> dict[int, float]:
    """The margin in pixels that a part needs, for each level that it reads in pieces."""
    fine = [op for op in part.ops(geometry, params) if op.reads < geometry.coarsest]
    return {op.reads: SEEN * op.reach for op in sorted(fine, key=lambda op: op.reach)}


@partial(jax.jit, static_argnames=("part", "geometry", "tier", "dtype"))
def extract(
    part: FeatureSet | Stencil,
    geometry: Geometry,
    params: Params,
    source: FeatureMap,
    position: Array | None,
    tier: int | None = None,
    dtype: Any = np.float32,
) -> list[Any]:
    """A part's maps of its field. With a `tier`, those of ops that read another level are None."""
    ops, source = part.ops(geometry, params), FeatureMap(source.values.astype(jnp.float32), source.level)
    maps = iter(apply_ops([op for op in ops if tier in (None, op.reads)], source, geometry, position))
    return jax.tree.map(
        lambda own: own.astype(dtype), [next(maps) if tier in (None, op.reads) else None for op in ops]
    )


@dataclass(frozen=True)
class FeatureExtractor:
    """An architecture with the weights of its feature sets.

    `cache` is a folder for slow features, or a memory for the others. `pixels` is the most that one piece may
    have; by default it follows from the number of features, on which `widest` is a bound where one is known.
    """

    architecture: Architecture
    params: dict[Any, Params]  # by part; a stencil's are those of any one stage
    cache: Cache = None
    pixels: int | None = None
    widest: int | None = None
    _programs: dict[Any, str] = field(default_factory=dict, repr=False)

    def maps(self, part: FeatureSet, source: FeatureMap, position: Array) -> list[FeatureMap]:
        """A feature set's maps, through the memory if there is one."""
        geometry, params = self.architecture.geometry, self.params[part]
        compute = partial(extract, part, geometry, params, source, position)
        if not isinstance(self.cache, FeatureMemory):
            return compute()
        arrays = jax.device_get(jax.tree.leaves([params, source, position]))
        return self.cache.recall((part, geometry, digest(arrays)), compute)

    def slow_maps(self, part: FeatureSet, source: FeatureMap, position: Any) -> list[FeatureMap]:
        """A slow feature set's maps at half precision, through the cache if there is one."""
        arguments = (part, self.architecture.geometry, self.params[part], source, position, None, np.float16)
        if not isinstance(self.cache, Path):
            return extract(*arguments)
        if (program := (part, source.values.shape)) not in self._programs:
            weights = jax.device_get(jax.tree.leaves(self.params[part]))
            self._programs[program] = digest(weights, extract.lower(*arguments).as_text())
        key = digest(jax.device_get([source.values, position]), self._programs[program])
        arrays = remembered(
            self.cache,
            key,
            lambda: {str(i): jax.device_get(own.values) for i, own in enumerate(extract(*arguments))},
        )
        ops = part.ops(*arguments[1:3])
        return [FeatureMap(jax.device_put(arrays[str(i)]), op.level) for i, op in enumerate(ops)]

    @cached_property
    def _cell(self) -> dict[Any, list[FeatureMap]]:
        """The shapes of each part's maps for one of the coarsest cells."""
        geometry, stencil = self.architecture.geometry, self.architecture.stencil

        def cell(level: int, channels: int) -> FeatureMap:
            cells = np.floor_divide(geometry.strides(geometry.coarsest), geometry.strides(level)).tolist()
            return FeatureMap(jax.ShapeDtypeStruct((*cells, channels), np.float32), level)  # type: ignore[arg-type]

        image, posterior = cell(1, geometry.channels + geometry.given), cell(geometry.grid, geometry.classes)
        messages = jax.eval_shape(partial(stencil.messages, geometry), posterior.values, image.values)
        sources = dict.fromkeys(self.architecture.features, image) | {stencil: messages or posterior}
        position = cell(geometry.coarsest, geometry.ndim).values
        return {
            part: extract.eval_shape(part, geometry, self.params[part], source, position)
            for part, source in sources.items()
        }

    def width(self, part: FeatureSet | Stencil) -> int:
        """Its number of features."""
        return sum(own.values.shape[-1] for own in self._cell[part])

    def levels(self, part: FeatureSet | Stencil) -> np.ndarray:
        """The level that each of its `(features,)` lies on."""
        return np.concatenate([np.full(own.values.shape[-1], own.level) for own in self._cell[part]])

    def _most_pixels(self, features: float) -> int:
        """In one piece, with this many features to a pixel."""
        geometry = self.architecture.geometry
        rest = 2 * (geometry.channels + geometry.classes) + CLASSIFIER_WIDTH / geometry.grid**geometry.ndim
        limits = [op.most_pixels for part, params in self.params.items() for op in part.ops(geometry, params)]
        return self.pixels or int(min(PIECE_VALUES / (features + rest), *limits))

    def tiles(self, space: tuple[int, ...]) -> list[Tile]:
        """The pieces of a padded image of this size."""
        geometry, pixels = self.architecture.geometry, self._most_pixels(self.widest or 0)
        # Counting the features takes a second, which an image that fits at any rate is spared.
        if not self.widest or (math.prod(space) > pixels and not self.architecture.stencil.single_pass):
            features = sum(own.values.size for maps in self._cell.values() for own in maps)
            pixels = self._most_pixels(features / math.prod(geometry.strides(geometry.coarsest)))
        margins = [halo for part, own in self.params.items() for halo in halos(part, geometry, own).values()]
        return tiles(space, geometry, max(margins, default=0), pixels)
