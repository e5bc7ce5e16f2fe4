"""The training files on the grid, and random crops of them."""

from typing import NamedTuple

import jax
import numpy as np

from s4tc_jax.cascade import Architecture
from s4tc_jax.data.dataset import Example
from s4tc_jax.data.statistics import class_counts
from s4tc_jax.inference.preprocessing import preprocess
from s4tc_jax.inference.store import ArrayStore, Slot
from s4tc_jax.intensity import moments
from s4tc_jax.scalespace.pyramid import downsample
from s4tc_jax.slabs import slabs
from s4tc_jax.training.joint.augmentation import Crop, Jitter, Mirror, draw_matrices
from s4tc_jax.training.joint.plan import Plan
from s4tc_jax.training.sampling import locate

ANCHORS = 256  # pixels of each class in each file, near which crops are cut
BALANCED = 0.5  # the share of crops whose anchor is drawn with the classes balanced


class File(NamedTuple):
    """A training file on the grid."""

    image: Slot  # (*space, channels), normalised
    labels: Slot  # (*space,)
    space: tuple[int, ...]


def on_grid(
    random: np.random.Generator, architecture: Architecture, example: Example, store: ArrayStore
) -> File:
    """Reads a file a slab at a time. Each of the grid's pixels gets a label from its middle."""
    geometry, prepared, stored = (
        architecture.geometry,
        preprocess(architecture, example.input()),
        example.labels(),
    )
    frame, strides = prepared.frame, geometry.strides(geometry.grid)
    space = tuple(-(-size // stride) for size, stride in zip(frame.working, strides, strict=True))
    channels = geometry.channels + geometry.given
    file = File(store.reserve((*space, channels), np.float32), store.reserve(space, np.int16), space)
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
        file.labels()[rows] = stored[np.ix_(*middles)]
    return file


class Pool(NamedTuple):
    """What crops are drawn from."""

    files: list[File]
    counts: np.ndarray  # (files, classes) pixels
    anchors: np.ndarray  # (files, classes, ANCHORS, ndim)
    moments: np.ndarray  # (2, channels): the images' mean and standard deviation

    @classmethod
    def of(cls, random: np.random.Generator, files: list[File], classes: int, channels: int) -> "Pool":
        """Finds the files' anchors and moments."""
        counts = np.array([class_counts(file.labels(), classes) for file in files])
        anchors = np.zeros((len(files), classes, ANCHORS, len(files[0].space)), np.int32)
        for file, own, places in zip(files, counts, anchors, strict=True):
            wanted = np.flatnonzero(own).repeat(ANCHORS)
            places[own > 0] = locate(file.labels(), wanted, random.integers(own[wanted])).reshape(
                -1, *places.shape[1:]
            )
        means, deviations = np.stack([moments(file.image()[..., :channels]) for file in files], 1)
        return cls(
            files, counts, anchors, np.stack([means.mean(0), np.sqrt((deviations**2).mean(0) + means.var(0))])
        )

    def window(self, plan: Plan) -> tuple[int, ...]:
        """The pixels that hold any warped crop, with one more for interpolation to read."""
        spanned, largest = plan.architecture.geometry.spanned, np.max([file.space for file in self.files], 0)
        return tuple(
            min(2 * max(plan.crop), int(size)) + 1 if axis in spanned else 1
            for axis, size in enumerate(largest)
        )

    def _centres(
        self, random: np.random.Generator, count: int, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Square roots keep a few large files from crowding out the rest.
        natural = weights[:, None] * self.counts / np.sqrt(self.counts.sum(1, keepdims=True) + 1)
        balanced = weights[:, None] * np.sqrt(self.counts)
        balanced /= balanced.sum(0) + 1e-9
        shares = (1 - BALANCED) * natural / natural.sum() + BALANCED * balanced / balanced.sum()
        files, labels = np.divmod(random.choice(shares.size, count, p=shares.ravel()), shares.shape[1])
        return files, self.anchors[files, labels, random.integers(ANCHORS, size=count)]

    def draw(
        self, random: np.random.Generator, plan: Plan, steps: int, weights: np.ndarray, mirrors: list[Mirror]
    ) -> Crop:
        """Crops with leading axes `(steps, batch)`. `weights` says how often each file is wanted."""
        geometry, count, crop = plan.architecture.geometry, steps * plan.batch, np.array(plan.crop)
        files, centres = self._centres(random, count, weights)
        spaces = np.array([self.files[file].space for file in files])
        centres = centres + random.integers(-(3 * crop // 8), 3 * crop // 8 + 1, centres.shape)
        border = np.clip(spaces // 2 - crop // 16, 0, 7 * crop // 16)  # so that most of a crop lies inside
        centres = np.clip(centres, border, spaces - np.maximum(border, 1))
        matrices = draw_matrices(random, count, geometry, mirrors)
        reach = abs(matrices) @ (crop // 2)
        shrink = np.minimum(1, (crop.max() - 1) / reach.max(1, keepdims=True, initial=1))
        matrices, reach = matrices * shrink[..., None], np.ceil(reach * shrink - 1e-6).astype(int)
        lows, highs = np.maximum(centres - reach, 0), np.minimum(centres + reach + 1, spaces)
        window = self.window(plan)
        images = np.zeros((count, *window, geometry.channels + geometry.given), np.float32)
        labels = np.zeros((count, *window), np.int16)
        for row, (file, low, high) in enumerate(zip(files, lows, highs, strict=True)):
            source, target = tuple(map(slice, low, high)), tuple(map(slice, high - low))
            images[row][target] = self.files[file].image()[source]
            labels[row][target] = self.files[file].labels()[source]
        jitter = Jitter.draw(random, count, geometry.ndim, plan.jitter, self.moments)
        crops = Crop(
            images, labels, np.float32(highs - lows), np.float32(centres - lows), np.float32(matrices), jitter
        )
        return jax.tree.map(lambda own: own.reshape(steps, plan.batch, *own.shape[1:]), crops)
