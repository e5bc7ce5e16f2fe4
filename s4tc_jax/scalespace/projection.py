"""A classifier's view of feature maps: standardised, and projected on each map's own level."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from s4tc_jax.scalespace.backend import barrier, on_cpu
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias, matmul
from s4tc_jax.scalespace.pyramid import FeatureMap, upsample, upsample_axis

Columns = slice | np.ndarray


class Level(NamedTuple):
    """The maps that lie on one level, each `(*cells, features)`."""

    parts: list[Array]
    columns: Columns  # their place in the feature vector
    scaling: tuple[Array, Array] | None = None  # the mean and gain of those columns

    def raw(self) -> Array:
        """The maps side by side, as they were computed."""
        if self.scaling is None:
            return self.parts[0]
        # Alone, a concatenation is a few block copies; fused with what follows, it is not vectorised.
        return barrier(jnp.concatenate(barrier([part.astype(jnp.float32) for part in self.parts]), -1))

    def values(self) -> Array:
        """The maps side by side, standardised."""
        values = self.raw()
        if self.scaling is None:
            return values
        mean, gain = (jnp.broadcast_to(each, values.shape) for each in self.scaling)
        return (values - mean) * gain

    def matmul(self, weights: Float[Array, "features outputs"]) -> Array:
        """`values() @ weights[columns]`, with the scaling moved into the `(features, outputs)` weights."""
        own = weights[self.columns]
        if self.scaling is None:
            return matmul(self.raw(), own)
        own *= self.scaling[1][:, None]
        return add_bias(matmul(self.raw(), own), -matmul(self.scaling[0], own))


class Features(NamedTuple):
    """What a classifier reads: standardised features, as a table or as the maps of an image.

    `joined()` gives them as one array. `project` and `through` are faster, as they apply weights before they
    interpolate.
    """

    levels: dict[int, Level]
    geometry: Geometry | None = None  # a table has none
    wanted: Bool[Array, "*cells"] | None = None  # cells outside it may get any answer

    @classmethod
    def table(cls, rows: Float[Array, "n features"]) -> "Features":
        """From `(n, features)` rows that are standardised already."""
        return cls({1: Level([rows], slice(None))})

    @classmethod
    def of(cls, maps: Sequence[FeatureMap], geometry: Geometry, mean: Array, gain: Array) -> "Features":
        """From an image's maps, and the `(features,)` mean and gain that standardise them."""
        column_levels = np.repeat([own.level for own in maps], [own.values.shape[-1] for own in maps])
        if len(column_levels) != len(mean):
            raise ValueError(f"the parts give {len(column_levels)} features, but the stage has {len(mean)}")
        levels = {}
        for level in sorted({own.level for own in maps}):
            columns = np.flatnonzero(column_levels == level)
            parts = [own.values for own in maps if own.level == level]
            levels[level] = Level(parts, columns, (mean[columns], gain[columns]))
        return cls(levels, geometry)

    def _summed(self, term: Callable[[Level], Array], finest: int = 0) -> Array:
        level = max(self.levels)
        total = term(self.levels[level])
        while self.geometry and level > max(finest, self.geometry.grid):
            total, level = upsample(total, self.geometry, level, level // 2), level // 2
            if level in self.levels:
                total += term(self.levels[level])
        return total

    def project(self, additive: Callable[[Array, Columns], Array]) -> Array:
        """Sums `additive(values, columns)` over the levels, as `(*cells, outputs)` on the grid."""
        return self._summed(lambda own: additive(own.values(), own.columns))

    def through(self, weights: Float[Array, "features hidden"], head: Callable[[Array], Array]) -> Array:
        """`head(joined() @ weights)`. A CPU goes a band at a time, so that a wide product stays in cache."""
        geometry, term = self.geometry, lambda own: own.matmul(weights)
        if not (
            geometry
            and geometry.ndim > 1
            and min(self.levels) == geometry.grid < max(self.levels)
            and on_cpu()
        ):
            return head(self._summed(term))
        fine, coarse = self.levels[geometry.grid], self._summed(term, 2 * geometry.grid)
        ratio = len(fine.parts[0]) // len(coarse)
        rows = math.gcd(len(coarse), 4 if geometry.ndim == 2 else 2)

        def band(start: Array) -> Array:
            near = coarse.at[jnp.maximum(start + jnp.arange(-1, rows + 1), 0)].get(mode="clip")
            wide = upsample(near, geometry, 2 * geometry.grid, geometry.grid, 1)
            own = [jax.lax.dynamic_slice_in_dim(part, start * ratio, rows * ratio) for part in fine.parts]
            return head(upsample_axis(wide, 0, ratio, margins=True) + term(fine._replace(parts=own)))

        return jax.lax.collapse(jax.lax.map(band, jnp.arange(0, len(coarse), rows)), 0, 2)

    def joined(self) -> Array:
        """All features as `(*cells, features)` on the grid, or a table's rows."""
        parts = [
            Features({level: own}, self.geometry)._summed(Level.values) for level, own in self.levels.items()
        ]
        if not self.geometry:
            return parts[0]
        order = np.argsort(np.r_[tuple(own.columns for own in self.levels.values())])
        return jnp.concatenate(parts, -1)[..., order]
