"""A set of observed maps, and samples of it small enough to choose settings on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from s4tc_jax.bayes.channel import label_likelihood, rates

Crop = tuple[int, tuple[slice, ...]]


class Observed(NamedTuple):
    labels: Sequence[np.ndarray]
    """Hard labels: the channel's column at each site, or −1 for void."""
    soft: Callable[[int], np.ndarray] | None = None
    """The likelihood `(*space, X)` of the map of this index, where more is known than its hard labels."""

    def likelihood(
        self, channel: np.ndarray, index: int, box: tuple[slice, ...] = ()
    ) -> Float[np.ndarray, "*space X"]:
        hard = label_likelihood(self.labels[index][box], channel)
        # The soft likelihood knows how sure each site is, and the channel knows which classes get mixed up.
        return hard if self.soft is None else rates(np.sqrt(hard * self.soft(index)[box]))


def sample(maps: Sequence[np.ndarray], sites: int) -> list[Crop]:
    """Crops of about this many sites in all, each a quarter of them at most. Void maps are passed over."""
    crops: list[Crop] = []
    rng = np.random.default_rng(0)
    for index in range(len(maps)):
        for box in _tiles(maps[index].shape, sites // 4):
            if (maps[index][box] >= 0).any():
                crops.append((index, box))
    chosen = [crops[i] for i in rng.permutation(len(crops))]
    sizes = np.cumsum([maps[index][box].size for index, box in chosen])
    return chosen[: np.searchsorted(sizes, sites) + 1]


def _tiles(shape: tuple[int, ...], most: int) -> list[tuple[slice, ...]]:
    counts = np.ones(len(shape), int)
    while (sides := -(-np.array(shape) // counts)).prod() > most:
        counts[sides.argmax()] *= 2
    return [
        tuple(slice(i * side, (i + 1) * side) for i, side in zip(corner, sides.tolist(), strict=True))
        for corner in np.ndindex(*counts)
    ]
