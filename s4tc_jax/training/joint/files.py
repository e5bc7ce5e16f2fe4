"""The training files on the grid, with the maps of any feature sets that are too slow to compute on crops."""

from typing import NamedTuple

import numpy as np

from s4tc_jax.cascade import Stored
from s4tc_jax.data.dataset import Example
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.image_state import appearance, begin, stitched
from s4tc_jax.inference.preprocessing import Preprocessed, preprocess
from s4tc_jax.inference.store import ArrayStore, Slot
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import downsample, ratios
from s4tc_jax.slabs import slabs


class File(NamedTuple):
    """A training file on the grid."""

    image: Slot  # (*space, channels), normalised
    labels: Slot  # (*space,)
    space: tuple[int, ...]
    stored: Stored  # their values are slots, and they cover the image with its margins,
    padded: tuple[int, ...]  # which has this size,
    corner: tuple[int, ...]  # and in which the image starts here

    def unit(self, geometry: Geometry) -> np.ndarray:
        """The grid's pixels along each axis of the largest stored cell."""
        levels = [own.level for maps in self.stored for own in maps]
        return np.array(ratios(geometry, geometry.grid, max(levels, default=geometry.grid)))


def _stored(extractor: FeatureExtractor, source: Preprocessed, store: ArrayStore) -> Stored:
    geometry, parts = extractor.architecture.geometry, extractor.architecture.features
    if not any(part.cached for part in parts):
        return []
    image = begin(extractor, source, store)
    return [
        stitched(geometry, image, appearance(extractor, part, [image]), store)
        for part in parts
        if part.cached
    ]


def on_grid(
    random: np.random.Generator, extractor: FeatureExtractor, example: Example, store: ArrayStore
) -> File:
    """Reads a file a slab at a time. Each of the grid's pixels gets a label from its middle."""
    geometry, mask = extractor.architecture.geometry, example.labels()
    prepared = preprocess(extractor.architecture, example.input())
    frame, strides = prepared.frame, geometry.strides(geometry.grid)
    space = tuple(-(-size // stride) for size, stride in zip(frame.working, strides, strict=True))
    channels = geometry.channels + geometry.given
    slots = store.reserve((*space, channels), np.float32), store.reserve(space, np.int16)
    file = File(*slots, space, _stored(extractor, prepared, store), frame.padded, frame.corner)
    for rows in slabs((*space, channels, *strides)):
        sides = zip((rows, *(slice(0, size) for size in space[1:])), frame.corner, strides, strict=True)
        box = tuple(
            slice(start + side.start * stride, start + side.stop * stride) for side, start, stride in sides
        )
        file.image()[rows] = downsample(prepared.read(box), geometry, 1, geometry.grid)
        # An even stride has two middles, and always taking the same one would shift every edge.
        cells = (
            own.round().astype(int).reshape(-1, stride)
            for own, stride in zip(frame.positions(box), strides, strict=True)
        )
        middles = [
            own[np.arange(len(own)), (own.shape[1] - random.integers(2, size=len(own))) // 2] for own in cells
        ]
        file.labels()[rows] = mask[np.ix_(*middles)]
    return file
