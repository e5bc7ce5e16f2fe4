"""Features that stay in memory from one call to the next, for a person who paints, looks and paints again."""

from collections.abc import Callable, Hashable

import jax

from s4tc_jax.scalespace.pyramid import FeatureMap

ROOM = 2**29  # bytes


class FeatureMemory:
    """The feature maps of the images that were used last. A copy or a pickle of it is empty.

    Keys hold a hash of the pixels, so an array that was changed in place never gets its old features.
    """

    def __init__(self) -> None:
        self._maps: dict[Hashable, list[FeatureMap]] = {}

    def __reduce__(self) -> tuple[type, tuple]:
        return FeatureMemory, ()

    def __len__(self) -> int:
        return len(self._maps)

    def recall(self, key: Hashable, compute: Callable[[], list[FeatureMap]]) -> list[FeatureMap]:
        """The maps that `compute` gives, unless they are here under this key."""
        maps = self._maps[key] = self._maps.pop(key, []) or compute()
        while sum(own.nbytes for own in jax.tree.leaves(list(self._maps.values()))) > ROOM:
            del self._maps[next(iter(self._maps))]
        return maps
