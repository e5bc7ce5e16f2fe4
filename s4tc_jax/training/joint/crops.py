"""Random crops of the training files."""

from typing import Any, NamedTuple

import jax
import numpy as np

from s4tc_jax.data.statistics import class_counts
from s4tc_jax.intensity import moments
from s4tc_jax.scalespace.pyramid import FeatureMap, ratios
from s4tc_jax.training.joint.augmentation import Crop, Jitter, Mirror, Window, draw_matrices
from s4tc_jax.training.joint.files import File
from s4tc_jax.training.joint.plan import Plan
from s4tc_jax.training.sampling import locate

ANCHORS = 256  # pixels of each class in each file, near which crops are cut
BALANCED = 0.5  # the share of crops whose anchor is drawn with the classes balanced


def _side(plan: Plan, largest: np.ndarray, ratio: np.ndarray) -> tuple[int, ...]:
    """The cells that hold any warped crop, with one more for interpolation to read."""
    spanned = plan.architecture.geometry.spanned
    sides = np.minimum(2 * max(plan.crop) // ratio + 2 * (ratio > 1), largest) + 1
    return tuple(int(side) if axis in spanned else 1 for axis, side in enumerate(sides))


def _cut(arrays: list[np.ndarray], lows: np.ndarray, highs: np.ndarray, side: tuple[int, ...]) -> np.ndarray:
    windows = np.zeros((len(arrays), *side, *arrays[0].shape[len(side) :]), arrays[0].dtype)
    for window, array, low, high in zip(windows, arrays, lows.tolist(), highs.tolist(), strict=True):
        window[tuple(slice(b - a) for a, b in zip(low, high, strict=True))] = array[
            tuple(map(slice, low, high))
        ]
    return windows


def _bounds(
    centres: np.ndarray, matrices: np.ndarray, crop: np.ndarray, spaces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    reach = np.maximum(abs(matrices) @ (crop // 2) - 1e-6, 0)
    lows, highs = np.floor(centres - reach).astype(int), np.ceil(centres + reach).astype(int) + 1
    return lows.clip(0, spaces - 1), highs.clip(1, spaces)


def _coarse(
    centres: np.ndarray, matrices: np.ndarray, crop: np.ndarray, ratio: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The centres and the matrices of the same crops, in cells that are `ratio` times as large."""
    middle = (ratio - 1) / 2 + ratio * (crop // ratio // 2) - crop // 2
    return (centres + matrices @ middle + 0.5) / ratio - 0.5, matrices * ratio / ratio[:, None]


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
        """The shape of the windows that are cut from the images."""
        largest = np.max([file.space for file in self.files], 0)
        return _side(plan, largest, np.ones_like(largest))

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

    def _stored(self, plan: Plan, chosen: np.ndarray, centres: np.ndarray, matrices: np.ndarray) -> Any:
        """Windows of the slow feature sets' maps, for crops with these centres in the padded images."""
        geometry, crop = plan.architecture.geometry, np.array(plan.crop)

        def windows(shapes: np.ndarray, maps: tuple[Any, ...]) -> FeatureMap:
            ratio = np.array(ratios(geometry, geometry.grid, maps[0].level))
            middles, warps = _coarse(centres, matrices, crop, ratio)
            lows, highs = _bounds(middles, warps, crop // ratio, shapes[chosen])
            values = _cut([maps[i].values() for i in chosen], lows, highs, _side(plan, shapes.max(0), ratio))
            window: Any = Window(values, *map(np.float32, (highs - lows, middles - lows, warps)))
            return FeatureMap(window, maps[0].level)

        parts = zip(*(file.stored for file in self.files), strict=True)
        padded = np.array([file.padded for file in self.files])
        return [
            [windows(padded // geometry.strides(own[0].level), own) for own in zip(*part, strict=True)]
            for part in parts
        ]

    def draw(
        self, random: np.random.Generator, plan: Plan, steps: int, weights: np.ndarray, mirrors: list[Mirror]
    ) -> Crop:
        """Crops with leading axes `(steps, batch)`. `weights` says how often each file is wanted."""
        geometry, count, crop = plan.architecture.geometry, steps * plan.batch, np.array(plan.crop)
        chosen, centres = self._centres(random, count, weights)
        files = [self.files[i] for i in chosen]
        spaces, corners = np.array([(file.space, file.corner) for file in files]).swapaxes(0, 1)
        centres = centres + random.integers(-(3 * crop // 8), 3 * crop // 8 + 1, centres.shape)
        border = np.clip(spaces // 2 - crop // 16, 0, 7 * crop // 16)  # so that most of a crop lies inside
        centres = np.clip(centres, border, spaces - np.maximum(border, 1))
        matrices = draw_matrices(random, count, geometry, mirrors)
        reach = (abs(matrices) @ (crop // 2)).max(1, keepdims=True, initial=1)
        matrices = matrices * np.minimum(1, (crop.max() - 1) / reach)[..., None]
        # A crop that is not warped takes whole cells of the stored maps, as labelling will.
        ratio = files[0].unit(geometry)
        middles = _coarse(centres + corners, matrices, crop, ratio)[0]
        centres = (centres + ((middles.round() - middles) * ratio).round().astype(int)).clip(0, spaces - 1)
        (lows, highs), side = _bounds(centres, matrices, crop, spaces), self.window(plan)
        images = _cut([file.image() for file in files], lows, highs, side)
        crops = Crop(
            Window(images, *map(np.float32, (highs - lows, centres - lows, matrices))),
            _cut([file.labels() for file in files], lows, highs, side),
            self._stored(plan, chosen, centres + corners, matrices),
            Jitter.draw(random, count, geometry.ndim, plan.jitter, self.moments),
        )
        return jax.tree.map(lambda own: own.reshape(steps, plan.batch, *own.shape[1:]), crops)
