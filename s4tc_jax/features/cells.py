"""The raw pixels of a cell, which joint training learns its own filters from."""

import math
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
from jaxtyping import Array
from numpy.lib.stride_tricks import sliding_window_view

from s4tc_jax import checks, keys
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Examples, FeatureSet, Sizes, register
from s4tc_jax.scalespace.cells import patch_shape, to_cells
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias, dense
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, downsample

PATCHES = 500  # drawn from each file
NOISE = 0.003  # of the largest variance; directions that vary less than this are not amplified further


@register
@dataclass(frozen=True)
class Cells(FeatureSet):
    """The pixels of each cell, two of the grid's to a side, and of a `margin` around it.

    Neighbouring pixels are nearly equal, which would leave their differences slow to learn. So a patch is
    whitened, and keeps at most so many principal `components`.
    """

    margin: int = AUTO
    components: int = 32
    joint = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.scales("features.cells.margin", self.margin, 0, 8)
        checks.whole("features.cells.components", self.components, 1)

    def settled(self, geometry: Geometry, sizes: Sizes) -> Self:
        """The widest margin, up to 3, at which a patch has no more than twice the values that are kept."""
        values = [math.prod(patch_shape(geometry, margin)) * geometry.channels for margin in (1, 2, 3)]
        fitting = sum(own <= 2 * self.components for own in values[: 3 if geometry.ndim == 1 else 1])
        return replace(self, margin=fitting) if self.margin == AUTO else self

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        random, shape = keys.generator(key), (*patch_shape(geometry, self.margin), geometry.channels)
        count, total, products = 0, np.zeros(math.prod(shape)), np.zeros((math.prod(shape),) * 2)
        pixels = np.multiply(shape[:-1], geometry.strides(geometry.grid))
        for image, _ in examples:
            margins = [(0, max(0, own)) for own in pixels - image.shape[:-1]]
            image = np.pad(image, [*margins, (0, 0)], "edge") if np.any(margins) else image
            windows = sliding_window_view(image, (*pixels, geometry.channels)).squeeze(geometry.ndim)
            drawn = windows[
                tuple(random.integers(size, size=PATCHES) for size in windows.shape[: geometry.ndim])
            ]
            rows = (
                downsample(np.moveaxis(drawn, 0, -1), geometry, 1, geometry.grid)
                .reshape(-1, PATCHES)
                .astype(float)
            )
            count, total, products = count + PATCHES, total + rows.sum(1), products + rows @ rows.T
        mean = total / count
        variances, axes = np.linalg.eigh(products / count - np.outer(mean, mean))
        variances, axes = variances[::-1][: self.components].clip(1e-12), axes[:, ::-1][:, : self.components]
        gains = (variances + NOISE * variances[0]) ** -0.5
        gains /= np.sqrt((gains**2 * variances).mean())
        fitted = {"mean": mean.reshape(-1, geometry.channels).mean(0), "axes": axes * gains}
        return jax.device_put({name: np.float32(own) for name, own in fitted.items()})

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def whitened(image: Array) -> Array:
            centred = add_bias(image[..., : geometry.channels], -params["mean"])
            return dense(to_cells(centred, geometry, self.margin), params["axes"])

        return [FeatureOp(whitened, geometry.grid, 2 * geometry.grid, 4 / 3 * self.margin * geometry.grid)]
