"""One image on its way through the cascade, whole or in pieces.

Context at σ = 128 reaches thousands of pixels over a few stages, so no halo could cover the cascade. Instead
each stage finishes the whole image before the next begins. The coarsest level is computed whole, and only the
finer work is tiled.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from s4tc_jax.core.cascade import Stage, classify, damped, decide, finish
from s4tc_jax.core.parts import FeatureSet
from s4tc_jax.core.pyramid import Block, Params, pool, sample
from s4tc_jax.host.dataset import Input
from s4tc_jax.host.prepare import checked, normalise_into, resampled, slabs, source_positions, working_space
from s4tc_jax.host.reader import Reader, halos, read
from s4tc_jax.host.shelf import Shelf, Slot
from s4tc_jax.host.tiles import Box, Tile, cells, tiles, widened

_classify = jax.jit(classify, static_argnums=0)
_damped = jax.jit(damped)
_finish = jax.jit(finish, static_argnums=0)
_decide = jax.jit(decide, static_argnums=0)


def _cropped(block: Block, box: Box) -> Block:
    starts, sizes = zip(*((side.start, side.stop - side.start) for side in box), strict=True)
    return Block(
        jax.lax.dynamic_slice(block.values, (*starts, 0), (*sizes, block.values.shape[-1])), block.level
    )


class Canvas:
    def __init__(self, reader: Reader, source: Input, shelf: Shelf, keep: bool = False) -> None:
        """With `keep`, a whole image's appearance stays in memory from stage to stage."""
        self.reader, self.layout, self._shelf, self._keep = reader, reader.layout, shelf, keep
        source = checked(reader.design, source)
        self.space = source.values.shape[:-1]
        self._working = working_space(reader.design, source)
        margins = self.layout.padding(self._working)
        self._corner = np.array([before for before, _ in margins])
        padded = tuple(size + sum(margin) for size, margin in zip(self._working, margins, strict=True))
        self._padded = padded
        self._values = shelf.reserve((*padded, self.layout.channels + self.layout.given), np.float32)
        normalise_into(self._values(), reader.design, source, self._working)
        self.tiles = tiles(padded, self.layout, reader.halo, reader.pixels)
        self._grid = tuple(
            n // stride for n, stride in zip(padded, self.layout.strides(self.layout.grid), strict=True)
        )
        self._stored: dict[FeatureSet, list[tuple[Slot, int]]] = {}
        self._kept: dict[FeatureSet, list[Block]] = {}
        self._stage = 0  # the next to run
        self._posterior: Slot | None = None
        self._spare: Slot | None = None

    def _whole_appearance(self, features: FeatureSet, params: Params) -> list[Block]:
        if features in self._kept:
            return self._kept[features]
        if features in self._stored:
            return [Block(slot(), level) for slot, level in self._stored[features]]  # type: ignore[arg-type]
        if features.cached:
            blocks = self.reader.stored(features, self._values())
        else:
            blocks = read(features, self.layout, params, self._values(), 1)
        if self._keep:
            self._kept[features] = jax.device_put(blocks)
        elif features.cached:
            self._stored[features] = [(self._shelf.put(block.values), block.level) for block in blocks]
        return blocks

    def _tiled(self, part: Any, params: Any, values: np.ndarray, level: int) -> Iterator[list[Block]]:
        layout, top = self.layout, self.layout.coarsest
        coarse = jax.device_get(read(part, layout, params, pool(values, layout, level, top), top, top))
        tiers = halos(part, layout, params)
        for tile in self.tiles:
            blocks = [own and Block(own.values[cells(tile.window, layout, top)], top) for own in coarse]
            for tier, halo in tiers.items():
                wide = widened(tile, self._padded, layout, halo)
                found = read(part, layout, params, values[cells(wide.window, layout, level)], level, tier)
                for i, own in enumerate(found):
                    blocks[i] = _cropped(own, cells(wide.inner, layout, own.level)) if own else blocks[i]
            found = own = None
            yield blocks

    def _pieces(self, appearance: Sequence[FeatureSet], context: bool) -> Iterator[tuple[Tile, list[Block]]]:
        design, whole, layout = self.reader.design, len(self.tiles) == 1, self.layout
        streams = []
        for part, params in zip(appearance, map(self.reader.params_of, appearance), strict=True):
            streams.append(
                [self._whole_appearance(part, params)]
                if whole
                else self._tiled(part, params, self._values(), 1)
            )
        if context and self._posterior:
            arguments = (None, self._posterior(), layout.grid)
            streams.append(
                [read(design.stencil, layout, *arguments)]
                if whole
                else self._tiled(design.stencil, *arguments)
            )
        iterators = list(map(iter, streams))
        for tile in self.tiles:
            yield tile, [block for stream in iterators for block in next(stream)]

    def _position(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels + 0.5) * self._working / self.space).astype(int) + self._corner

    def _sample(
        self, pixels: np.ndarray, pieces: Iterator[tuple[Tile, list[Block]]], width: int
    ) -> np.ndarray:
        position = self._position(pixels)
        rows = np.empty((len(pixels), width), np.float32)
        for tile, blocks in pieces if len(pixels) else ():
            low, high = np.array([(own.start, own.stop) for own in tile.owned]).T
            here = ((position >= low) & (position < high)).all(1)
            rows[here] = sample(blocks, self.layout, position[here] - [side.start for side in tile.window])
        return rows

    def appearance_at(self, part: FeatureSet, pixels: np.ndarray) -> np.ndarray:
        return self._sample(pixels, self._pieces([part], False), self.reader.width(part))

    def context_at(self, pixels: np.ndarray) -> np.ndarray:
        return self._sample(pixels, self._pieces([], True), self.reader.width(self.reader.design.stencil))

    def posterior_at(self, pixels: np.ndarray) -> np.ndarray:
        assert self._posterior, "no stage has run"
        block = Block(self._posterior()[..., : self.layout.classes], self.layout.grid)  # type: ignore[arg-type]
        return sample([block], self.layout, self._position(pixels))

    @property
    def _precision(self) -> type:
        return np.float32 if len(self.tiles) == 1 else np.float16

    def advance(self, stage: Stage) -> None:
        """Replaces the posterior by the next stage's."""
        design, grid = self.reader.design, self.layout.grid
        slot = self._spare or self._shelf.reserve((*self._grid, design.field_channels), self._precision)
        for tile, blocks in self._pieces(design.features_at(self._stage), True):
            image = self._values()[tile.window] if design.inpaint or design.stencil.guided else None
            posterior = _classify(design, stage, blocks, image)
            owned, inner = cells(tile.owned, self.layout, grid), cells(tile.inner, self.layout, grid)
            posterior = np.asarray(posterior)[inner]
            if self._posterior and float(stage.damping):
                posterior = _damped(stage, posterior, self._posterior()[owned])
            slot()[owned] = posterior
            del blocks, posterior  # or they would outlive the computing of the next piece
        self._posterior, self._spare = slot, self._posterior
        self._calibration, self._stage = (stage.sharpness, stage.shift), self._stage + 1

    def posterior(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The posterior at the input's own pixels, a slab of rows at a time."""
        return self._at_pixels(_finish)

    def decisions(self) -> Iterator[tuple[slice, tuple[np.ndarray, np.ndarray]]]:
        """Likewise each pixel's class and its probability."""
        direct = self._working == self.space  # classes cannot be interpolated
        for rows, values in self._at_pixels(_decide if direct else _finish):
            labels, confidence = np.moveaxis(values, -1, 0) if direct else (values.argmax(-1), values.max(-1))
            yield rows, (labels.astype(np.int16), confidence)

    def _at_pixels(self, finished: Callable[..., jax.Array]) -> Iterator[tuple[slice, np.ndarray]]:
        assert self._posterior, "no stage has run"
        layout, stride = self.layout, self.layout.strides(self.layout.grid)[0]
        for rows in slabs((*self.space, layout.classes)):
            # The cells that these rows lie among, with one to spare on each side.
            ends = np.array([rows.start, rows.stop]) * self._working[0] / self.space[0] + self._corner[0]
            low, high = max(0, int(ends[0] - 1) // stride - 1), int(ends[1] + 1) // stride + 2
            part = np.asarray(finished(layout, *self._calibration, self._posterior()[low:high]))
            corner = self._corner - ([low * stride] + [0] * (layout.ndim - 1))
            yield rows, restored(part, corner, self._working, self.space, rows)


def restored(
    part: np.ndarray, corner: np.ndarray, working: tuple[int, ...], space: tuple[int, ...], rows: slice
) -> np.ndarray:
    """Cuts the margins off, and undoes a change of spacing. `corner` is where the image starts in `part`."""
    boxes = [rows, *[slice(0, size) for size in space[1:]]]
    if working == space:
        return part[tuple(slice(box.start + c, box.stop + c) for box, c in zip(boxes, corner, strict=True))]
    sides = zip(boxes, corner, working, space, strict=True)
    return resampled(part, [c + source_positions(np.r_[box], own, size) for box, c, own, size in sides])
