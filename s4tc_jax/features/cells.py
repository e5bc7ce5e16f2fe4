"""The raw pixels of a cell, which joint training learns its own filters from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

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
from s4tc_jax.scalespace.taps import inside

PATCHES, VALUES = 500, 5000  # drawn from each file
WINDOW, NARROW = (
    3,
    0.5,
)  # the objects' standard deviations to a side, and the share of the images' that is narrow
NOISE = 0.003  # of the largest variance; directions that vary less than this are not amplified further


def _window(values: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    """A radiologist's window around the objects' `(n, 1)` values, if they fill only a sliver of the range."""
    objects = values[(labels >= 0) & (labels != np.bincount(labels[labels >= 0], minlength=1).argmax())]
    if values.shape[1] > 1 or len(objects) < 50 or not 0 < WINDOW * objects.std() < NARROW * values.std():
        return {}
    return {"level": objects.mean(), "width": WINDOW * objects.std()}


def _windowed(values: Any, window: Mapping[str, Any]) -> Any:
    """What lies outside the window is compressed, and keeps its order."""
    if "level" not in window:
        return values
    return values.__array_namespace__().asinh((values - window["level"]) / window["width"])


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
        pixels = np.multiply(shape[:-1], geometry.strides(geometry.grid))
        patches, values, classes = [], [], []
        for image, labels in examples:
            chosen = tuple(random.integers(size, size=VALUES) for size in labels.shape)
            values.append(image[chosen])
            classes.append(labels[chosen])
            margins = [(0, max(0, own)) for own in pixels - image.shape[:-1]]
            image = np.pad(image, [*margins, (0, 0)], "edge") if np.any(margins) else image
            windows = sliding_window_view(image, (*pixels, geometry.channels)).squeeze(geometry.ndim)
            drawn = windows[
                tuple(random.integers(size, size=PATCHES) for size in windows.shape[: geometry.ndim])
            ]
            averaged = np.asarray(downsample(np.moveaxis(drawn, 0, -1), geometry, 1, geometry.grid))
            patches.append(np.moveaxis(averaged, -1, 0))
        window = _window(np.concatenate(values), np.concatenate(classes))
        rows = _windowed(np.concatenate(patches), window).reshape(-1, math.prod(shape)).astype(float)
        mean = rows.mean(0)
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T, bias=True)))
        variances, axes = variances[::-1][: self.components].clip(1e-12), axes[:, ::-1][:, : self.components]
        gains = (variances + NOISE * variances[0]) ** -0.5
        gains /= np.sqrt((gains**2 * variances).mean())
        fitted = window | {"mean": mean.reshape(-1, geometry.channels).mean(0), "axes": axes * gains}
        return jax.device_put({name: np.float32(own) for name, own in fitted.items()})

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def whitened(image: Array) -> Array:
            centred = add_bias(
                _windowed(image[..., : geometry.channels], jax.lax.stop_gradient(params)), -params["mean"]
            )
            if not (geometry.ragged and self.margin):
                return dense(to_cells(centred, geometry, self.margin), params["axes"])
            beyond = 0 * to_cells(centred[..., :1], geometry)[..., :1]  # NaN, past the edges
            return dense(to_cells(inside(centred, geometry), geometry, self.margin), params["axes"]) + beyond

        return [FeatureOp(whitened, geometry.grid, 2 * geometry.grid, 4 / 3 * self.margin * geometry.grid)]
