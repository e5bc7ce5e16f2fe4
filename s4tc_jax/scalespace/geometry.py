"""The geometry that features, stencils and classifiers share.

Arrays live on a pyramid. Level 1 has a cell for each pixel, level 2 one for every two pixels along each
axis, and so on; an axis with long pixels is thinned later than the others.
"""

import math
from dataclasses import dataclass

from s4tc_jax.errors import InputError

GRIDS = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Geometry:
    aspect: tuple[float, ...]  # a pixel's length along each space axis; the shortest is 1
    channels: int  # of the image
    classes: int
    grid: int = 1  # the level that holds the posterior
    given: int = 0  # channels of another model's posterior, which follow the image's

    def __post_init__(self) -> None:
        if self.grid not in GRIDS:
            raise InputError(f"grid must be one of {', '.join(map(str, GRIDS))}, not {self.grid}")

    @property
    def ndim(self) -> int:
        return len(self.aspect)

    @property
    def coarsest(self) -> int:
        """The level that is kept whole when an image goes in pieces."""
        return max(self.grid, 4 if self.ndim == 3 else 16)

    def strides(self, level: int) -> tuple[int, ...]:
        return tuple(2 ** max(0, round(math.log2(level / length))) for length in self.aspect)

    def level_for(self, sigma: float) -> int:
        """The coarsest level with two cells to a σ."""
        return min(max(self.grid, 2 ** max(0, math.floor(math.log2(sigma / 2)))), self.coarsest)

    def in_cells(self, distance: float, level: int) -> tuple[float, ...]:
        return tuple(distance / (a * s) for a, s in zip(self.aspect, self.strides(level), strict=True))

    def padding(self, space: tuple[int, ...]) -> list[tuple[int, int]]:
        """Margins that make whole coarse cells, and round sizes up so that mixed sizes share few programs."""
        margins = []
        for size, stride in zip(space, self.strides(self.coarsest), strict=True):
            extra = -size % max(2 * stride, 8, 2 ** (size.bit_length() - 5))
            margins.append((extra // 2, extra - extra // 2))
        return margins

    def require_photo(self, what: str, channels: tuple[int, ...] = (3,)) -> None:
        if self.ndim != 2 or self.channels not in channels:
            raise InputError(
                f"{what} features need 2-D colour images, but the data is {self.ndim}-D with "
                f"{self.channels} channel(s); use features=local"
            )
