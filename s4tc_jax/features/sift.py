"""Dense SIFT (Lowe) on each Lab channel: 4×4 cells of 8 gradient directions."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax import checks
from s4tc_jax.features.colour import lab
from s4tc_jax.parts import FeatureSet, register
from s4tc_jax.scalespace.gaussian import along, derivatives, reflected
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, downsample

ANGLES = (np.arange(8, dtype=np.float32) * np.pi / 4).reshape(1, 1, 1, 8)
FLAT = 2e-3  # a descriptor much weaker than this is noise, and stays weak


def directions(field: Float[Array, "y x channels"]) -> Float[Array, "y x channels 8"]:
    """The gradient's strength in 8 directions, from `(y, x, channels)` to `(y, x, channels, 8)`."""
    dy, dx = (d[..., None] for d in derivatives(field, (0.7, 0.7), [(1, 0), (0, 1)]))
    strength = jnp.sqrt(dy**2 + dx**2 + 1e-12)
    # A lobe that ends at the neighbouring directions bins the angle softly, with no arctangent.
    return jax.nn.relu(dy * np.sin(ANGLES) + dx * np.cos(ANGLES) - strength * 0.5**0.5) / (1 - 0.5**0.5)


def _cells(size: int, step: int, width: float) -> np.ndarray:
    """Triangular windows for the four cells of each patch along an axis."""
    centres = (np.arange(size // step)[:, None] + 0.5) * step - 0.5 + (np.arange(4) - 1.5) * width
    taps = np.floor(centres.reshape(-1, 1)).astype(int) + np.arange(-int(width) - 1, int(width) + 2)
    weights = np.maximum(1 - abs(taps - centres.reshape(-1, 1)) / width, 0) / width
    matrix = np.zeros((len(taps), size))
    np.add.at(matrix, (np.arange(len(taps))[:, None], reflected(taps, size)), weights)
    return matrix


def _unit(descriptor: Array, floor: float) -> Array:
    return descriptor * jax.lax.rsqrt((descriptor**2).sum(-1, keepdims=True) + floor**2)


@register
@dataclass(frozen=True)
class Sift(FeatureSet):
    """Dense SIFT (Lowe) on each Lab channel, for `patches` of these sides in pixels."""

    patches: tuple[int, ...] = (24, 48)
    cached = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.numbers("features.sift.patches", self.patches, 8, 256)

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        geometry.require_photo("SIFT")
        level = max(8, geometry.grid)

        def describe(patch: int, image: Array) -> Array:
            cells = downsample(directions(lab(image[..., :3])), geometry, 1, 2)
            for axis, width in enumerate(geometry.in_cells(patch / 4, 2)):
                step = geometry.strides(level)[axis] // geometry.strides(2)[axis]
                cells = along(_cells(cells.shape[axis], step, width), cells, axis)
            rows, columns = cells.shape[0] // 4, cells.shape[1] // 4
            cells = cells.reshape(rows, 4, columns, 4, 3, 8).transpose(0, 2, 4, 1, 3, 5)
            clipped = jnp.minimum(_unit(cells.reshape(rows, columns, 3, 128), FLAT), 0.2)
            return _unit(clipped, 0.1).reshape(rows, columns, -1)

        return [FeatureOp(partial(describe, patch), 1, level, 0.625 * patch + 4) for patch in self.patches]
