"""Finds the factor by which an image is brighter than the training files.

Short runs of pixels are described by their level, and by their contrast over that level. Another exposure or
bit depth moves all levels and leaves that ratio alone, while another field of view changes only how many runs
each class has. So an image's runs are slid along the level until they best match one class of the training
files, or all classes together. An empty field matches the background where it is, and stays empty.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

RUNS, LENGTH = 4096, 8
STEP = 1 / 8  # octaves to a bin of level
LEVELS, RATIOS = STEP * np.arange(-64, 64, dtype="f4"), np.arange(-8, 1, 0.75, dtype="f4")
SHIFTS = np.arange(-48, 49)  # in bins, around where the mean levels agree
SNAP = 0.06  # a factor this many octaves from a power of two is taken to be that power
ALIKE = 0.85  # the least similarity to all classes together at which no single class is tried
Points = tuple[tuple[float, ...], tuple[float, ...]]  # levels and ratios, in octaves


def run_index(space: tuple[int, ...], axis: int) -> tuple[np.ndarray, ...]:
    """An index that takes `(RUNS, LENGTH)` pixels from `(*space,)`, evenly spread, in runs along one axis."""
    starts = np.unravel_index((np.arange(RUNS) * (5**0.5 - 1) / 2 % 1 * math.prod(space)).astype(int), space)
    index = [np.broadcast_to(start[:, None], (RUNS, LENGTH)) for start in starts]
    index[axis] = (np.minimum(index[axis], space[axis] - LENGTH) + np.arange(LENGTH)).clip(0)
    return tuple(index)


def describe_runs(runs: Any, channel_weights: Any) -> tuple[Any, Any, Any]:
    """For `(n, LENGTH, channels)` runs: the level and the ratio in octaves, and 1 unless the run is black."""
    xp = runs.__array_namespace__()
    runs = runs.astype(xp.float32) * np.asarray(channel_weights, "f4")[None, None]
    level, contrast = abs(runs).mean((1, 2)), abs(runs[:, 1:] - runs[:, :-1]).mean((1, 2))
    safe = xp.maximum(level, 1e-30)
    return xp.log2(safe), xp.log2(xp.clip(contrast / safe, 2**-8, 1)), (level > 0).astype(xp.float32)


def _roots(levels: Any, ratios: Any, weights: Any) -> Any:
    """The square roots of a smooth histogram, and of its sum over the ratio. Their squares add up to 1.

    With the sum, an image that is noisier or smoother than any in training is still matched by its levels.
    """
    xp = levels.__array_namespace__()
    by_level = xp.maximum(1 - abs(levels[:, None] - LEVELS[None]) / (2 * STEP), 0) * weights[:, None]
    counts = by_level.T @ xp.maximum(1 - abs(ratios[:, None] - RATIOS[None]), 0)
    shares = counts / xp.maximum(counts.sum(), 1e-9) * (by_level.sum() / xp.maximum(2 * weights.sum(), 1e-9))
    return xp.sqrt(xp.concat([0.75 * shares, 0.25 * shares.sum(1, keepdims=True)], axis=1))


@dataclass(frozen=True)
class Exposure:
    """What the training files' runs look like.

    `references` has the runs of all classes together, then of single classes. `usual` is the least similarity
    that a training file had; an image that reaches it is left alone. At 1, every image is matched.
    """

    axis: int
    channel_weights: tuple[float, ...]
    references: tuple[Points, ...]
    usual: float = 1

    @cached_property
    def _histograms(self) -> tuple[float, np.ndarray]:
        centre, points = float(np.mean(self.references[0][0])), np.array(self.references, np.float32)
        roots = [_roots(levels - centre, ratios, np.ones_like(levels)) for levels, ratios in points]
        # Where one class fits at one exposure as well as another does at another, the common one wins.
        leanings = [0.96 + 0.04 * (own * roots[0]).sum() for own in roots]
        return centre, np.stack(
            [own.ravel() * leaning for own, leaning in zip(roots, leanings, strict=True)], 1
        )

    def match(self, levels: Any, ratios: Any, weights: Any) -> tuple[Any, Any, Any]:
        """For `(n,)` described runs: the best shift in octaves, and the similarity there and with no shift.

        The similarity is Bhattacharyya's coefficient, from 0 to 1, with the reference that is most alike.
        """
        xp, (centre, references) = levels.__array_namespace__(), self._histograms
        mean = (levels * weights).sum() / xp.maximum(weights.sum(), 1)
        padded = xp.pad(_roots(levels - mean, ratios, weights), [(SHIFTS[-1], SHIFTS[-1]), (0, 0)])
        slid = padded[np.add.outer(SHIFTS + SHIFTS[-1], np.arange(len(LEVELS)))]
        each = slid.reshape(len(SHIFTS), -1) @ references
        # A sharper image of the usual scene can look still more like the darker class alone.
        similarity = xp.where(each[:, 0].max() >= max(self.usual, ALIKE), each[:, 0], each.max(1))
        best = similarity[1:-1].argmax() + 1
        before, peak, after = (similarity[best + step] for step in (-1, 0, 1))
        between = 0.5 * (after - before) / xp.maximum(2 * peak - before - after, 1e-9)  # a parabola's top
        shift = (
            mean - centre + STEP * (best.astype(xp.float32) - int(SHIFTS[-1]) + xp.clip(between, -0.5, 0.5))
        )
        unshifted = self.similarity(levels, ratios, weights)
        return xp.where(abs(shift - shift.round()) < SNAP, shift.round(), shift), peak, unshifted

    def factor(self, levels: Any, ratios: Any, weights: Any) -> Any:
        """What to divide an image by, from its `(n,)` described runs."""
        xp, (shift, shifted, unshifted) = levels.__array_namespace__(), self.match(levels, ratios, weights)
        if self.usual >= 1:
            return 2 ** xp.where(shifted > unshifted, shift, 0)

        def will_do(similarity: Any) -> Any:
            clearly = (shifted - similarity > 0.5 * (1 - similarity)) | (similarity < 0.1 * shifted)
            return ~clearly | (similarity >= self.usual)

        # A power of two comes next after no change, so another bit depth gives the very same labels.
        near = abs(shift - shift.round()) < 2 * STEP
        rounded = near & will_do(self.similarity(levels - shift.round(), ratios, weights))
        return 2 ** xp.where(will_do(unshifted), 0, xp.where(rounded, shift.round(), shift))

    def similarity(self, levels: Any, ratios: Any, weights: Any) -> Any:
        """Of `(n,)` described runs as they are, with the reference that is most alike."""
        centre, references = self._histograms
        return (_roots(levels - centre, ratios, weights).reshape(1, -1) @ references).max()

    def runs_of(self, image: Any, valid: np.ndarray | None = None) -> tuple[Any, np.ndarray | None]:
        """The `(RUNS, LENGTH, channels)` runs of an image `(*space, channels)`, and which are all `valid`."""
        index = run_index(image.shape[:-1], self.axis)
        runs = image[index] if isinstance(image, np.ndarray) else jax.lax.stop_gradient(image)[index]
        return runs, None if valid is None else valid[index].all(1)

    def factor_of(self, found: tuple[Any, np.ndarray | None], white: Any) -> Any:
        """`factor` for what `runs_of` gave, divided by `white`."""
        runs, usable = found
        levels, ratios, weights = describe_runs(runs.astype(np.float32) / white, self.channel_weights)
        return self.factor(levels, ratios, weights if usable is None else weights * usable)
