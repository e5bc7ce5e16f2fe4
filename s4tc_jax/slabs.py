"""Working through a large array in pieces, so that temporary arrays stay small."""

import itertools
import math
from collections.abc import Sequence

Box = tuple[slice, ...]


def slabs(shape: tuple[int, ...], values: int = 2**20) -> list[slice]:
    """Ranges that cover the first axis of `shape`, each of about this many `values`, or of one row."""
    rows = max(1, values // max(1, math.prod(shape[1:])))
    return [slice(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]


def boxes(space: Sequence[int], side: Sequence[int]) -> list[Box]:
    """Boxes of one size that cover `space` in row order. The last along each axis may be shorter."""
    spans = (
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(space, side, strict=True)
    )
    return list(itertools.product(*spans))


def shifted(box: Box, origin: Box) -> Box:
    """A box, counted from the corner of another."""
    pairs = zip(box, origin, strict=True)
    return tuple(slice(own.start - base.start, own.stop - base.start) for own, base in pairs)


def shape_of(box: Box) -> tuple[int, ...]:
    """A box's length along each axis."""
    return tuple(side.stop - side.start for side in box)


def thinned(box: Box, index: Box) -> tuple[Box, Box]:
    """What an array's strided index takes from one of its boxes: where in the box, and in the result."""
    sources, targets = [], []
    for side, own in zip(box, index, strict=True):
        before, kept = (range(end)[own] for end in (side.start, side.stop))
        here = kept[len(before) :]
        sources.append(
            slice(here[0] - side.start, here[-1] + 1 - side.start, here.step) if here else slice(0, 0)
        )
        targets.append(slice(len(before), len(kept)))
    return tuple(sources), tuple(targets)
