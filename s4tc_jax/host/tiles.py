"""Cuts a large image into overlapping windows of one shape."""

import itertools
import math
from typing import NamedTuple

from s4tc_jax.core.layout import Layout

Box = tuple[slice, ...]


class Tile(NamedTuple):
    window: Box  # pixels that are read
    owned: Box  # those among them that this tile answers for

    @property
    def inner(self) -> Box:
        pairs = zip(self.owned, self.window, strict=True)
        return tuple(slice(own.start - window.start, own.stop - window.start) for own, window in pairs)


def cells(box: Box, layout: Layout, level: int) -> Box:
    return tuple(slice(b.start // s, b.stop // s) for b, s in zip(box, layout.strides(level), strict=True))


def tiles(space: tuple[int, ...], layout: Layout, halo: float, pixels: int) -> list[Tile]:
    """Windows of about `pixels` at most, aligned to coarse cells. They shift inward at the borders."""
    strides = layout.strides(layout.coarsest)
    sizes = [size // stride for size, stride in zip(space, strides, strict=True)]
    halos = [max(2, math.ceil(reach)) for reach in layout.in_cells(halo, layout.coarsest)]
    counts, sides = [1] * len(space), list(sizes)
    while math.prod(sides) * math.prod(strides) > pixels:
        axis = max(range(len(space)), key=lambda a: sides[a] / halos[a])
        if sides[axis] <= 4 * halos[axis]:  # smaller windows would be mostly halo
            break
        counts[axis] += 1
        sides[axis] = math.ceil((sizes[axis] - 2 * halos[axis]) / counts[axis]) + 2 * halos[axis]

    def along(size: int, side: int, margin: int, stride: int) -> list[tuple[slice, slice]]:
        starts = [*range(0, size - side, max(1, side - 2 * margin)), size - side]
        cuts = [0, *[start + side - margin for start in starts[:-1]], size]
        return [
            (slice(start * stride, (start + side) * stride), slice(low * stride, high * stride))
            for start, low, high in zip(starts, cuts, cuts[1:], strict=False)
        ]

    spans = itertools.product(*map(along, sizes, sides, halos, strides))
    return [Tile(*zip(*span, strict=True)) for span in spans]
