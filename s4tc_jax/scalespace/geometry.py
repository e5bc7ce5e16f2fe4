"""The geometry that features, stencils and classifiers share.

Arrays live on a pyramid. Level 1 has a cell for each pixel, level 2 one for every two pixels along each
axis, and so on; an axis with long pixels is thinned later than the others.
"""

import math
from dataclasses import dataclass

import numpy as np

from s4tc_jax.errors import InputError

GRIDS = (1, 2, 4, 8, 16)
APART = 1e6  # the aspect of an axis whose slices are labelled one by one


@dataclass(frozen=True)
class Geometry:
    """The shape of a model's data.

    `aspect` is a pixel's length along each space axis, the shortest being 1. `channels` are the image's, and
    `given` those of another model's posterior, which follow them. `grid` is the level of the posterior.
    """

    aspect: tuple[float, ...]
    channels: int
    classes: int
    grid: int = 1
    given: int = 0
    margins_count: bool = False  # models of formats 1 and 2 measure position across the padded image
    top: int = 0  # the coarsest level, where a stencil needs its own
    ragged: bool = False  # NaN fills an array past the image's far edges, and counts as lying beyond them

    def __post_init__(self) -> None:
        if self.grid not in GRIDS:
            raise InputError(f"grid must be one of {', '.join(map(str, GRIDS))}, not {self.grid}")

    @property
    def ndim(self) -> int:
        """The number of space axes."""
        return len(self.aspect)

    @property
    def spanned(self) -> tuple[int, ...]:
        """The axes that context is gathered along: all but those between slices that are set apart."""
        return tuple(axis for axis, length in enumerate(self.aspect) if length < APART)

    @property
    def refines(self) -> bool:
        """Whether a posterior over the model's own classes is given."""
        return self.given == self.classes

    @property
    def coarsest(self) -> int:
        """The level that is kept whole when an image goes in pieces."""
        return self.top or max(self.grid, 4 if self.ndim == 3 else 16)

    def strides(self, level: int) -> tuple[int, ...]:
        """The pixels that a cell of this level spans along each axis."""
        return tuple(2 ** max(0, round(math.log2(level / length))) for length in self.aspect)

    def level_for(self, sigma: float) -> int:
        """The coarsest level with two cells to a σ."""
        return min(max(self.grid, 2 ** max(0, math.floor(math.log2(sigma / 2)))), self.coarsest)

    def in_cells(self, distance: float, level: int) -> tuple[float, ...]:
        """A distance in the shortest pixel sides, as cells of a level along each axis."""
        return tuple(distance / (a * s) for a, s in zip(self.aspect, self.strides(level), strict=True))

    def padding(self, space: tuple[int, ...]) -> list[tuple[int, int]]:
        """Margins that make whole coarse cells, and round sizes up so that mixed sizes share few programs."""
        margins = []
        for size, stride in zip(space, self.strides(self.coarsest), strict=True):
            extra = -size % max(2 * stride, 8, 2 ** (int(size).bit_length() - 5))
            margins.append((extra // 2, extra - extra // 2))
        return margins

    def position(self, space: tuple[int, ...], cells: tuple[slice, ...] = ()) -> np.ndarray:
        """Where a padded image's coarsest cells, or some, lie: `(*cells, ndim)`, 0 to 1 across `space`."""
        sides = zip(space, self.padding(space), self.strides(self.coarsest), strict=True)
        if self.margins_count:
            sides = [(n + a + b, (0, 0), stride) for n, (a, b), stride in sides]  # type: ignore[assignment]
        axes = [(np.arange(stride / 2 - a, n + b, stride) / n).clip(0, 1) for n, (a, b), stride in sides]
        axes = [own[side] for own, side in zip(axes, cells, strict=True)] if cells else axes
        return np.stack(np.meshgrid(*axes, indexing="ij"), -1, dtype=np.float32)

    def require_photo(self, what: str, channels: tuple[int, ...] = (3,)) -> None:
        """Refuses data that is not 2-D with one of these numbers of channels."""
        if self.ndim != 2 or self.channels not in channels:
            raise InputError(
                f"{what} features need 2-D colour images, but the data is {self.ndim}-D with "
                f"{self.channels} channel(s); use features=local"
            )
