"""Cuts an image into blocks that are labelled apart, each from a window that adds a halo."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from s4tc_jax.inference.preprocessing import Frame
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.slabs import Box


class Block(NamedTuple):
    """A part of an image. The boxes form a regular grid, so that each can be a chunk of the output."""

    box: Box  # the image's own pixels
    window: (
        Box  # the frame's pixels that decide their labels: whole coarse cells, in one shape for all blocks
    )


def blocks(frame: Frame, geometry: Geometry, halo: float, pixels: float) -> list[Block]:
    """Blocks in row order, whose windows have about `pixels` at most. They follow from the sizes alone."""
    strides = np.array(geometry.strides(geometry.coarsest))
    # Resampling reads one pixel further.
    margins = np.round(np.divide(halo, geometry.aspect)) + np.not_equal(frame.working, frame.space)
    counts, sides = np.ones(geometry.ndim, int), np.array(frame.padded, float)
    while sides.prod() > pixels:
        # Smaller windows would be mostly halo.
        divisible = (sides > 3 * margins) & (sides >= 2 * strides) & (counts < frame.space)
        if not divisible.any():
            break
        counts[np.where(divisible, sides / (margins + 1e-3), 0).argmax()] += 1
        sides = np.divide(frame.padded, counts) + np.minimum(counts - 1, 2) * margins
    spans = map(_along, *frame, counts.tolist(), margins.tolist(), strides.tolist())
    return [Block(*zip(*span, strict=True)) for span in itertools.product(*spans)]


def _along(
    size: int, working: int, corner: int, padded: int, count: int, margin: float, stride: int
) -> list[tuple[slice, slice]]:
    if count == 1:
        return [(slice(0, size), slice(0, padded))]
    unit = stride if size == working else 1
    cuts = np.r_[0 : size : unit * math.ceil(size / count / unit), size]
    places = cuts * working / size + corner
    lows = (np.floor((places[:-1] - margin) / stride) * stride).clip(0).astype(int)
    highs = (np.ceil((places[1:] + margin) / stride) * stride).clip(0, padded).astype(int)
    side = int((highs - lows).max())
    starts = np.minimum(lows, padded - side).tolist()
    return [
        (slice(*ends), slice(start, start + side))
        for ends, start in zip(itertools.pairwise(cuts.tolist()), starts, strict=True)
    ]
