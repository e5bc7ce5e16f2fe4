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

from s4tc_jax.core.cascade import Design, informative
from s4tc_jax.core.layout import Layout
from s4tc_jax.core.parts import FeatureSet, Stencil
from s4tc_jax.core.pyramid import Block, Params, Probe, run
from s4tc_jax.host.cache import digest, remembered
from s4tc_jax.host.tiles import Tile, tiles

PIECE_VALUES = 2**27  # the features of one piece; its working memory is a few times that
CLASSIFIER_WIDTH = 64  # room for the values that a classifier holds for each cell


def _probes(part: Any, layout: Layout, params: Params | None) -> list[Probe]:
    return part.probes(layout) if params is None else part.probes(layout, params)


def halos(part: Any, layout: Layout, params: Params | None) -> dict[int, float]:
    """For each tier that goes in pieces. Three quarters of the reach is 3σ, past which a border is unseen."""
    fine = [probe for probe in _probes(part, layout, params) if probe.reads < layout.coarsest]
    return {probe.reads: 0.75 * probe.reach for probe in sorted(fine, key=lambda probe: probe.reach)}


@partial(jax.jit, static_argnames=("part", "layout", "level", "tier"))
def read(
    part: Any, layout: Layout, params: Params | None, values: Array, level: int, tier: int | None = None
) -> list[Block | None]:
    """A feature set's blocks, or with no `params` a stencil's.

    With a `tier`, only the probes that read that level are run, and the other blocks are None.
    """
    probes = _probes(part, layout, params)
    chosen = [tier in (None, probe.reads) for probe in probes]
    values = (informative(layout, values) if params is None else values).astype(jnp.float32)
    blocks = iter(run([probe for probe, on in zip(probes, chosen, strict=True) if on], values, layout, level))
    return [next(blocks) if on else None for on in chosen]


class Reader:
    def __init__(
        self,
        design: Design,
        params: Sequence[Params],
        cache_folder: Path | None = None,
        pixels: int | None = None,
        widest: int | None = None,
    ) -> None:
        """`pixels` is the most that one piece may have; by default it follows from the number of features.

        `widest` is a bound on that number, where one is known.
        """
        self.design, self.layout, self.params = design, design.layout, tuple(params)
        self._cache_folder, self._pixels, self._widest = cache_folder, pixels, widest
        self._program: Callable[..., str] = cache(self._describe_program)

    def params_of(self, features: FeatureSet) -> Params:
        return self.params[self.design.features.index(features)]

    def keep_only(self, kept: Sequence[FeatureSet]) -> None:
        self.params = tuple(map(self.params_of, kept))
        self.design = replace(self.design, features=tuple(kept))

    def _describe_program(self, features: FeatureSet, shape: tuple[int, ...]) -> str:
        params = self.params_of(features)
        values = jax.ShapeDtypeStruct(shape, np.float32)
        text = read.lower(features, self.layout, params, values, 1).as_text()
        return digest(jax.device_get(jax.tree.leaves(params)), text)

    def stored(self, features: FeatureSet, values: Array) -> list[Block]:
        """A slow feature set's blocks at half precision, through the cache if there is one."""
        params = self.params_of(features)

        def compute() -> list[Array]:
            return _halved([block.values for block in read(features, self.layout, params, values, 1)])

        if self._cache_folder is None:
            arrays = compute()
        else:
            key = digest([jax.device_get(values)], self._program(features, values.shape))
            arrays = jax.device_put(remembered(self._cache_folder, key, lambda: jax.device_get(compute())))
        probes = features.probes(self.layout, params)
        return [Block(array, probe.level) for array, probe in zip(arrays, probes, strict=True)]

    def _shapes(self, part: Any, params: Params | None, level: int, channels: int) -> list[Block]:
        pairs = zip(self.layout.strides(self.layout.coarsest), self.layout.strides(level), strict=True)
        values = jax.ShapeDtypeStruct((*[coarse // fine for coarse, fine in pairs], channels), np.float32)
        return read.eval_shape(part, self.layout, params, values, level)

    @cached_property
    def _cell(self) -> dict[Any, list[Block]]:
        """The shapes of each part's blocks for one coarse cell."""
        layout, stencil = self.layout, self.design.stencil
        pairs = zip(self.design.features, self.params, strict=True)
        shapes = {part: self._shapes(part, own, 1, layout.channels + layout.given) for part, own in pairs}
        return {**shapes, stencil: self._shapes(stencil, None, layout.grid, self.design.field_channels)}

    def width(self, part: FeatureSet | Stencil) -> int:
        """Its number of features."""
        return sum(block.values.shape[-1] for block in self._cell[part])

    def kept_bytes(self, space: tuple[int, ...]) -> int:
        """What training keeps of a whole image: its values, its posterior and its slow features."""
        layout = self.layout
        slow = sum(
            block.values.size for part in self.design.features if part.cached for block in self._cell[part]
        )
        cells = [math.prod(space) // math.prod(layout.strides(n)) for n in (1, layout.grid, layout.coarsest)]
        return int(
            np.dot(cells, [4 * (layout.channels + layout.given), 4 * self.design.field_channels, 2 * slow])
        )

    def _most_pixels(self, features: float) -> int:
        """In one piece, with this many features to a pixel."""
        layout = self.layout
        per_pixel = (
            features + 2 * (layout.channels + layout.classes) + CLASSIFIER_WIDTH / layout.grid**layout.ndim
        )
        pairs = zip(self.design.features, self.params, strict=True)
        limits = [probe.most_pixels for part, params in pairs for probe in part.probes(layout, params)]
        return self._pixels or int(min(PIECE_VALUES / per_pixel, *limits))

    def tiles(self, space: tuple[int, ...]) -> list[Tile]:
        # Counting the features takes a second, which an image that fits at any rate is spared.
        if not self._widest or math.prod(space) > (pixels := self._most_pixels(self._widest)):
            features = sum(block.values.size for blocks in self._cell.values() for block in blocks)
            pixels = self._most_pixels(features / math.prod(self.layout.strides(self.layout.coarsest)))
        return tiles(space, self.layout, self._halo, pixels)

    @cached_property
    def _halo(self) -> float:
        parts = [*zip(self.design.features, self.params, strict=True), (self.design.stencil, None)]
        return max([0, *(halo for part, own in parts for halo in halos(part, self.layout, own).values())])


@jax.jit
def _halved(arrays: list[Array]) -> list[Array]:
    return [array.astype(jnp.float16) for array in arrays]
