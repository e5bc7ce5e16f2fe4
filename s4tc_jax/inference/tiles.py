"""Cuts a large image into overlapping windows of one shape."""

import itertools
import math
from typing import NamedTuple

from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.slabs import Box, shifted


class Tile(NamedTuple):
    """A piece of an image."""

    window: Box  # pixels that are classified
    owned: Box  # those that this tile answers for; the coarse cell around them serves interpolation

    @property
    def inner(self) -> Box:
        """The owned pixels, counted from the window's corner."""
        return shifted(self.owned, self.window)


def whole(space: tuple[int, ...]) -> Box:
    """The box that covers an array of this size."""
    return tuple(slice(0, size) for size in space)


def cells(box: Box, geometry: Geometry, level: int) -> Box:
    """The cells of a level that a box of pixels covers. The empty box stands for all."""
    return tuple(slice(b.start // s, b.stop // s) for b, s in zip(box, geometry.strides(level), strict=False))


def tiles(space: tuple[int, ...], geometry: Geometry, halo: float, pixels: int) -> list[Tile]:
    """Windows of about `pixels` at most, aligned to coarse cells. They shift inward at the borders."""
    strides = geometry.strides(geometry.coarsest)
    sizes = [size // stride for size, stride in zip(space, strides, strict=True)]
    halos = [max(2, reach) for reach in geometry.in_cells(halo, geometry.coarsest)]
    counts, sides = [1] * len(space), list(sizes)
    while math.prod(sides) * math.prod(strides) > pixels:
        axis = max(range(len(space)), key=lambda a: sides[a] / halos[a])
        if sides[axis] <= 3 * halos[axis]:  # smaller windows would read mostly halo
            break
        counts[axis] += 1
        sides[axis] = math.ceil((sizes[axis] - 2) / counts[axis]) + 2

    def along(size: int, side: int, stride: int) -> list[tuple[slice, slice]]:
        starts = [*range(0, size - side, max(1, side - 2)), size - side]
        cuts = [0, *[start + side - 1 for start in starts[:-1]], size]
        return [
            (slice(start * stride, (start + side) * stride), slice(low * stride, high * stride))
            for start, low, high in zip(starts, cuts, cuts[1:], strict=False)
        ]

    spans = itertools.product(*map(along, sizes, sides, strides))
    return [Tile(*zip(*span, strict=True)) for span in spans]


def widened(tile: Tile, space: tuple[int, ...], geometry: Geometry, halo: float) -> Tile:
    """What must be read for a tile's window. It too has one shape for all the tiles of an image."""

    def along(side: slice, size: int, stride: int, reach: float) -> slice:
        margin = stride * max(1, math.ceil(reach) - 1)
        length = min(size, side.stop - side.start + 2 * margin)
        start = min(max(0, side.start - margin), size - length)
        return slice(start, start + length)

    top = geometry.coarsest
    return Tile(
        tuple(map(along, tile.window, space, geometry.strides(top), geometry.in_cells(halo, top))),
        tile.window,
    )
