"""One image on its way through the cascade, whole or in pieces.

Context at σ = 128 reaches thousands of pixels over a few stages, so no halo could cover the cascade. Instead
each stage finishes the whole image before the next begins. The coarsest level is computed whole, and only the
finer work is tiled.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from s4tc_jax.cascade import Architecture, Stage, classify, damped, decide, finish
from s4tc_jax.data.dataset import Input
from s4tc_jax.inference.extractor import FeatureExtractor, halos, read
from s4tc_jax.inference.preprocessing import (
    checked,
    normalise_into,
    resampled,
    slabs,
    source_positions,
    working_space,
)
from s4tc_jax.inference.store import ArrayStore, Slot
from s4tc_jax.inference.tiles import Box, Tile, cells, widened
from s4tc_jax.parts import FeatureSet
from s4tc_jax.scalespace.pyramid import FeatureMap, downsample, sample

CHUNK = 256  # pixels sampled at once, so that any number shares one program

_sample = jax.jit(sample, static_argnums=1)
_finish = jax.jit(finish, static_argnums=0)
_decide = jax.jit(decide, static_argnums=0)


@jax.jit(static_argnums=0)
def _advance(
    architecture: Architecture, stage: Stage, blocks: list[FeatureMap], image: Any, last: Any
) -> jax.Array:
    posterior = classify(architecture, stage, blocks, image)
    return posterior if last is None else damped(stage, posterior, last.astype(posterior.dtype))


def _held(array: Any) -> Slot:
    return lambda: array


def _on_device(array: Any, box: Box = ()) -> jax.Array:
    """All of an array or a box of it, from wherever it is kept."""
    if isinstance(array, np.ndarray):
        return jax.device_put(array[box])
    starts, ends = [0] * array.ndim, list(array.shape)
    for axis, side in enumerate(box):
        starts[axis], ends[axis], _ = side.indices(ends[axis])
    return jax.lax.slice(array, starts, ends) if any(starts) or tuple(ends) != array.shape else array


def _cropped(block: FeatureMap, box: Box) -> FeatureMap:
    """Tiles differ only in where they start, so they share a program."""
    starts, sizes = zip(*((side.start, side.stop - side.start) for side in box), strict=True)
    corner = jax.device_put((*starts, 0))
    return FeatureMap(
        jax.lax.dynamic_slice(block.values, corner, (*sizes, block.values.shape[-1])), block.level
    )


class ImageState:
    """While the shelf has room, a whole image's arrays stay on the device. Others are streamed to it."""

    def __init__(
        self, reader: FeatureExtractor, source: Input, shelf: ArrayStore, keep: bool = False
    ) -> None:
        """With `keep`, a whole image stays there in any case, with all its appearance."""
        self.reader, self.geometry, self._shelf, self._keep = reader, reader.geometry, shelf, keep
        source = checked(reader.architecture, source)
        self.space = source.values.shape[:-1]
        self._working = working_space(reader.architecture, source)
        margins = self.geometry.padding(self._working)
        self._corner = np.array([before for before, _ in margins])
        self._padded = tuple(size + sum(margin) for size, margin in zip(self._working, margins, strict=True))
        self.tiles = reader.tiles(self._padded)
        self._resident = len(self.tiles) == 1 and (
            keep or shelf.claim_device(reader.kept_bytes(self._padded))
        )
        shape = (*self._padded, self.geometry.channels + self.geometry.given)
        self._values = (
            _held(np.empty(shape, np.float32)) if self._resident else shelf.reserve(shape, np.float32)
        )
        normalise_into(self._values(), reader.architecture, source, self._working)
        if self._resident:
            self._values = _held(jax.device_put(self._values()))
        self._stored: dict[FeatureSet, list[tuple[Slot, int]]] = {}
        self._stage = 0  # the next to run
        self._posterior: Slot | None = None
        self._spare: Slot | None = None

    def _whole_appearance(self, part: FeatureSet) -> list[FeatureMap]:
        if part in self._stored:
            return [FeatureMap(_on_device(slot()), level) for slot, level in self._stored[part]]
        if part.cached:
            blocks = self.reader.stored(part, _on_device(self._values()))
        else:
            blocks = read(part, self.geometry, self.reader.params_of(part), _on_device(self._values()), 1)
        if part.cached or self._keep:
            store = _held if self._resident else self._shelf.put
            self._stored[part] = [(store(block.values), block.level) for block in blocks]
        return blocks

    def _tiled(self, part: Any, params: Any, values: np.ndarray, level: int) -> Iterator[list[FeatureMap]]:
        geometry, top, tiers = self.geometry, self.geometry.coarsest, halos(part, self.geometry, params)
        coarse = read(part, geometry, params, _on_device(downsample(values, geometry, level, top)), top, top)
        for tile in self.tiles:
            blocks = [own and _cropped(own, cells(tile.window, geometry, top)) for own in coarse]
            for tier, halo in tiers.items():
                wide = widened(tile, self._padded, geometry, halo)
                found = read(
                    part,
                    geometry,
                    params,
                    _on_device(values, cells(wide.window, geometry, level)),
                    level,
                    tier,
                )
                for i, own in enumerate(found):
                    blocks[i] = _cropped(own, cells(wide.inner, geometry, own.level)) if own else blocks[i]
            found = own = None
            yield blocks

    def _appearance(self, part: FeatureSet) -> Iterator[list[FeatureMap]]:
        if len(self.tiles) == 1:
            yield self._whole_appearance(part)
        else:
            yield from self._tiled(part, self.reader.params_of(part), self._values(), 1)

    def _context(self) -> Iterator[list[FeatureMap]]:
        assert self._posterior, "no stage has run"
        stencil, grid = self.reader.architecture.stencil, self.geometry.grid
        if len(self.tiles) == 1:
            yield read(stencil, self.geometry, None, _on_device(self._posterior()), grid)
        else:
            yield from self._tiled(stencil, None, self._posterior(), grid)

    def _rows(self, pixels: np.ndarray, pieces: Iterator[list[FeatureMap]], width: int) -> np.ndarray:
        position = ((pixels + 0.5) * self._working / self.space).astype(int) + self._corner
        rows = np.empty((len(pixels), width), np.float32)
        for tile in self.tiles if len(pixels) else ():
            low, high = np.array([(own.start, own.stop) for own in tile.owned]).T
            here, blocks = np.flatnonzero(((position >= low) & (position < high)).all(1)), next(pieces)
            for chunk in np.resize(here, (-(-len(here) // CHUNK), CHUNK)):
                inside = jax.device_put(position[chunk] - [side.start for side in tile.window])
                rows[chunk] = jax.device_get(_sample(blocks, self.geometry, inside))[:, :width]
            del blocks
        return rows

    def appearance_at(self, part: FeatureSet, pixels: np.ndarray) -> np.ndarray:
        return self._rows(pixels, self._appearance(part), self.reader.width(part))

    def context_at(self, pixels: np.ndarray) -> np.ndarray:
        return self._rows(pixels, self._context(), self.reader.width(self.reader.architecture.stencil))

    def _last(self, tile: Tile) -> jax.Array:
        assert self._posterior, "no stage has run"
        return _on_device(self._posterior(), cells(tile.window, self.geometry, self.geometry.grid))

    def posterior_at(self, pixels: np.ndarray) -> np.ndarray:
        pieces = ([FeatureMap(self._last(tile), self.geometry.grid)] for tile in self.tiles)
        return self._rows(pixels, pieces, self.geometry.classes)

    def advance(self, stage: Stage) -> None:
        """Replaces the posterior by the next stage's."""
        architecture, geometry = self.reader.architecture, self.geometry
        streams = [
            *map(self._appearance, architecture.features_at(self._stage)),
            *[self._context()] * bool(self._stage),
        ]

        def piece(tile: Tile) -> jax.Array:
            blocks = [block for stream in streams for block in next(stream)]
            image = (
                _on_device(self._values(), tile.window)
                if architecture.inpaint or architecture.stencil.guided
                else None
            )
            return _advance(architecture, stage, blocks, image, self._last(tile) if self._stage else None)

        if self._resident:
            self._posterior = _held(piece(self.tiles[0]))
        else:
            shape = (
                *np.floor_divide(self._padded, geometry.strides(geometry.grid)).tolist(),
                architecture.field_channels,
            )
            slot = self._spare or self._shelf.reserve(shape, np.float16 if self.tiles[1:] else np.float32)
            for tile in self.tiles:
                owned, inner = (cells(box, geometry, geometry.grid) for box in (tile.owned, tile.inner))
                slot()[owned] = jax.device_get(piece(tile))[inner]
            self._posterior, self._spare = slot, self._posterior
        self._calibration, self._stage = (stage.sharpness, stage.shift), self._stage + 1
        self._stored = {
            part: own for part, own in self._stored.items() if part in architecture.features_at(1)
        }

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
        geometry, stride = self.geometry, self.geometry.strides(self.geometry.grid)[0]
        for rows in slabs((*self.space, geometry.classes)):
            # The cells that these rows lie among, with one to spare on each side.
            ends = np.array([rows.start, rows.stop]) * self._working[0] / self.space[0] + self._corner[0]
            low, high = max(0, int(ends[0] - 1) // stride - 1), int(ends[1] + 1) // stride + 2
            near = _on_device(self._posterior(), (slice(low, high),))
            part = jax.device_get(finished(geometry, *self._calibration, near))
            corner = self._corner - ([low * stride] + [0] * (geometry.ndim - 1))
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
