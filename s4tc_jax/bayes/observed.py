"""A set of maps before and after cleaning, and samples of it small enough to choose settings on."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.bayes.channel import FLOOR, Channel, Map, PerClass, label_likelihood, normalise


class Observed(NamedTuple):
    """What a classifier said about a set of maps."""

    labels: Sequence[Map]
    """Hard labels: the channel's column at each site."""
    soft: Callable[[int], PerClass] | None = None
    """The likelihood of the map of this index, where more is known than its hard labels."""

    def likelihood(self, channel: Channel, index: int, box: tuple[slice, ...] = ()) -> PerClass:
        """The likelihood `(*space, X)` of one map, or of a `box` in it. Void sites hold zeros."""
        hard = label_likelihood(self.labels[index][box], channel)
        # The soft likelihood knows how sure each site is, and the channel knows which classes get mixed up.
        return hard if self.soft is None else normalise(np.sqrt(hard * self.soft(index)[box]))


class Calibration(NamedTuple):
    """Maps whose true classes are known."""

    observed: Observed
    truths: Sequence[Map]


class Cleaning(NamedTuple):
    """What either method makes of a set of maps."""

    labels: list[Map]
    posterior: Callable[[int], PerClass]
    """Computes the posterior of the map of this index. It peaks at the label, and is zero where void."""
    channel: Channel
    """As given, counted or refined."""
    settings: Any = None
    """What the default method chose."""


def with_probabilities(maps: Sequence[Map], read: Callable[[int], PerClass]) -> Observed:
    """Maps with a classifier's probabilities `(*space, X)`, which are read by index whenever they are needed.

    They become a likelihood when the classifier's own prior, their mean, is divided out.
    """
    totals = np.sum([read(index)[labels >= 0].sum(0, np.float64) for index, labels in enumerate(maps)], 0)
    usual, floor = normalise(totals).astype(np.float32), FLOOR / len(totals)
    return Observed(maps, lambda index: normalise(normalise(read(index) / (usual + floor)) + floor))


def sample(maps: Sequence[Map], sites: int) -> list[tuple[int, tuple[slice, ...]]]:
    """The index and box of crops with about this many sites in all, each at most a quarter, and none void."""
    boxes = ((index, box) for index, labels in enumerate(maps) for box in _boxes(labels.shape, sites // 4))
    crops = [(index, box) for index, box in boxes if (maps[index][box] >= 0).any()]
    chosen = [crops[i] for i in np.random.default_rng(0).permutation(len(crops))]
    sizes = np.cumsum([maps[index][box].size for index, box in chosen])
    return chosen[: np.searchsorted(sizes, sites) + 1]


def _boxes(shape: tuple[int, ...], most: int) -> list[tuple[slice, ...]]:
    counts = np.ones(len(shape), int)
    while (sides := -(-np.array(shape) // counts)).prod() > most:
        counts[sides.argmax()] *= 2
    return [
        tuple(slice(i * side, (i + 1) * side) for i, side in zip(corner, sides.tolist(), strict=True))
        for corner in np.ndindex(*counts)
    ]
