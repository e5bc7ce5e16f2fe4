"""A classifier's view of the blocks: standardised, and projected on each block's own level."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap, upsample, upsample_axis


class Level(NamedTuple):
    """The blocks that lie on one level."""

    parts: list[Array]
    columns: slice | np.ndarray  # their place in the feature vector
    scaling: tuple[Array, Array] | None = None  # the mean and gain of those columns

    def raw(self) -> Array:
        if self.scaling is None:
            return self.parts[0]
        # Alone, a concatenation is a few block copies; fused with what follows, it is not vectorised.
        own = jax.lax.optimization_barrier([part.astype(jnp.float32) for part in self.parts])
        return jax.lax.optimization_barrier(jnp.concatenate(own, -1))

    def values(self) -> Array:
        values = self.raw()
        if self.scaling is None:
            return values
        centre, factor = (jnp.broadcast_to(each, values.shape) for each in self.scaling)
        return (values - centre) * factor

    def times(self, weights: Float[Array, "features outputs"]) -> Array:
        """`values() @ weights[columns]`, with the scaling moved into the weights."""
        own = weights[self.columns]
        if self.scaling is None:
            return jnp.matmul(self.raw(), own, precision="highest")
        own *= self.scaling[1][:, None]
        product = jnp.matmul(self.raw(), own, precision="highest")
        return product - jnp.broadcast_to(
            jnp.matmul(self.scaling[0], own, precision="highest"), product.shape
        )


Linear = Callable[[Array, slice | np.ndarray], Array]  # takes a level's values and columns


class Features(NamedTuple):
    """What a classifier reads: standardised features, gathered by level."""

    levels: dict[int, Level]
    geometry: Geometry | None = None  # not needed for a table
    wanted: Bool[Array, "*cells"] | None = None  # cells outside it may get any answer

    @classmethod
    def table(cls, rows: Float[Array, "n features"]) -> "Features":
        return cls({1: Level([rows], slice(None))})

    @classmethod
    def of(cls, blocks: Sequence[FeatureMap], geometry: Geometry, mean: Array, gain: Array) -> "Features":
        column_levels = np.repeat([b.level for b in blocks], [b.values.shape[-1] for b in blocks])
        levels = {}
        for level in sorted({block.level for block in blocks}):
            columns = np.flatnonzero(column_levels == level)
            own = [block.values for block in blocks if block.level == level]
            levels[level] = Level(own, columns, (mean[columns], gain[columns]))
        return cls(levels, geometry)

    def _summed(self, term: Callable[[Level], Array], finest: int) -> Array:
        level = max(self.levels)
        total = term(self.levels[level])
        while self.geometry and level > finest:
            total, level = upsample(total, self.geometry, level, level // 2), level // 2
            if level in self.levels:
                total += term(self.levels[level])
        return total

    def project(self, linear: Linear) -> Array:
        """Sums `linear` over the levels, so that wide context never fills a fine grid."""
        return self._summed(
            lambda own: linear(own.values(), own.columns), self.geometry.grid if self.geometry else 1
        )

    def through(self, weights: Float[Array, "features hidden"], head: Callable[[Array], Array]) -> Array:
        """`head(features @ weights)`. A CPU goes a band at a time, so that a wide product stays in cache."""
        geometry, term = self.geometry, partial(Level.times, weights=weights)
        banded = geometry and geometry.ndim > 1 and min(self.levels) == geometry.grid < max(self.levels)
        if not geometry or not banded or jax.default_backend() != "cpu":
            return head(self._summed(term, geometry.grid if geometry else 1))
        fine, coarse = self.levels[geometry.grid], self._summed(term, 2 * geometry.grid)
        ratio = len(fine.parts[0]) // len(coarse)
        rows = math.gcd(len(coarse), 4 if geometry.ndim == 2 else 2)

        def band(start: Array) -> Array:
            near = coarse.at[jnp.maximum(start + jnp.arange(-1, rows + 1), 0)].get(mode="clip")
            wide = upsample_axis(
                upsample(near, geometry, 2 * geometry.grid, geometry.grid, 1), 0, ratio, margins=True
            )
            own = [jax.lax.dynamic_slice_in_dim(part, start * ratio, rows * ratio) for part in fine.parts]
            return head(wide + term(fine._replace(parts=own)))

        return jax.lax.collapse(jax.lax.map(band, jnp.arange(0, len(coarse), rows)), 0, 2)

    def joined(self) -> Array:
        if not (geometry := self.geometry):
            return self.levels[1].values()
        parts = [upsample(own.values(), geometry, level, geometry.grid) for level, own in self.levels.items()]
        order = np.argsort(np.r_[tuple(own.columns for own in self.levels.values())])
        return jnp.concatenate(parts, -1)[..., order]
