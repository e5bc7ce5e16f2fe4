"""Random warps and changes of intensity: drawn on the host, and applied inside the training step."""

import itertools
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.geometry import Geometry

WARPED = 0.7  # the share of crops; the others keep their pixels sharp
TURN, ZOOM, SHEAR = np.radians(30), 0.25, 0.15  # the most, in a plane; volumes get half
BEND, GAIN, OFFSET, RAMP = 0.55, 0.2, 0.2, 0.15  # the last two in the data's standard deviations


class Mirror(NamedTuple):
    """A reflection: of one axis if it is named twice, or else the exchange of two."""

    first: int
    second: int

    def __str__(self) -> str:
        if self.first == self.second:
            return f"flip axis {self.first}"
        return f"swap axes {self.first} and {self.second}"

    def of(self, values: np.ndarray) -> np.ndarray:
        """The mirror image of `(*space, ...)`."""
        return np.flip(values, self.first) if self.first == self.second else values.swapaxes(*self)


def mirrors_of(geometry: Geometry) -> list[Mirror]:
    """The reflections that keep a pixel's shape."""
    pairs = itertools.combinations_with_replacement(geometry.spanned, 2)
    return [Mirror(a, b) for a, b in pairs if abs(geometry.aspect[a] / geometry.aspect[b] - 1) < 0.1]


def draw_matrices(
    random: np.random.Generator, count: int, geometry: Geometry, mirrors: list[Mirror]
) -> np.ndarray:
    """`(count, ndim, ndim)` maps from a crop's offsets to the image's. Each mirror acts on half of them."""
    axes, matrices = geometry.spanned, np.tile(np.eye(geometry.ndim), (count, 1, 1))
    strength = (0.5 if len(axes) == 3 else 1) * (random.random((count, 1, 1)) < WARPED)
    angles, shears = strength * random.uniform(-1, 1, (2, count, len(axes), len(axes)))
    tangents, identity = np.triu(np.tan(TURN * angles / 2), 1), np.eye(len(axes))
    turns = np.linalg.solve(identity - tangents + tangents.mT, identity + tangents - tangents.mT)  # Cayley's
    warps = (
        turns @ (identity + SHEAR * shears) * np.exp(ZOOM * strength * random.uniform(-1, 1, (count, 1, 1)))
    )
    lengths = np.multiply(geometry.aspect, geometry.strides(geometry.grid))[list(axes)]
    matrices[:, np.array(axes)[:, None], axes] = warps * lengths / lengths[:, None]
    for first, second in mirrors:
        chosen = np.flatnonzero(random.random(count) < 0.5)[:, None]
        matrices[chosen, [first, second]] = matrices[chosen, [second, first]] * (-1 if first == second else 1)
    return matrices


class Jitter(NamedTuple):
    """A change of intensity: a bend of the range 0..1, much like a gamma; a gain; an offset; and a ramp."""

    bend: Any  # ()
    gain: Any  # (channels,)
    offset: Any  # (channels,)
    ramp: Any  # (ndim,)

    @classmethod
    def draw(
        cls, random: np.random.Generator, count: int, ndim: int, strength: float, moments: np.ndarray
    ) -> "Jitter":
        """`count` of them, for data whose channels have the `(2, channels)` means and deviations."""
        mean, deviation = moments
        gain, offset = strength * random.normal(size=(2, count, 1))
        gain = np.exp(GAIN * gain).repeat(len(mean), 1)
        bend = strength * random.uniform(-BEND, BEND, count)
        ramp = strength * RAMP * deviation.mean() * random.normal(size=(count, ndim))
        return cls(*map(np.float32, (bend, gain, (1 - gain) * mean + OFFSET * deviation * offset, ramp)))


class Crop(NamedTuple):
    """A window of a file, and how a crop is to be made of it."""

    image: Any  # (*window, channels), of which the first `size` pixels along each axis are filled
    labels: Any  # (*window,)
    size: Any  # (ndim,)
    centre: Any  # (ndim,)
    matrix: Any  # (ndim, ndim)
    jitter: Jitter


def augmented(
    crop: Crop, geometry: Geometry, shape: tuple[int, ...]
) -> tuple[Float[Array, "*shape channels"], Int[Array, "*shape"]]:
    """The crop's image `(*shape, channels)` and labels `(*shape,)`. Past the file's edge it is void."""
    offsets = [jax.lax.broadcasted_iota("f4", shape, axis) - side // 2 for axis, side in enumerate(shape)]
    steps = np.cumprod((1, *crop.labels.shape[:0:-1]))[::-1].tolist()
    inside, nearest, corner, shares = [], [], [], []
    for axis in geometry.spanned:
        size = crop.size[axis]
        at = crop.centre[axis] + sum(crop.matrix[axis, own] * offsets[own] for own in geometry.spanned)
        inside.append((at >= -0.5) & (at < size - 0.5))
        at = jnp.maximum(at, -1 - at)
        at = jnp.clip(
            jnp.minimum(at, 2 * size - 1 - at), 0, size - 1
        )  # reflected, as margins are in labelling
        nearest.append((at + 0.5).astype("i4") * steps[axis])
        corner.append(at.astype("i4") * steps[axis])
        shares.append((steps[axis], (at - jnp.floor(at))[..., None]))
    pixels, start = crop.image.reshape(-1, crop.image.shape[-1]), barrier(sum(corner))

    def take(values: Array, index: Any) -> Array:
        return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def interpolated(shift: int, shares: list[tuple[int, Array]]) -> Array:
        if not shares:
            return take(pixels, start + shift)
        (step, share), *rest = shares
        low, high = interpolated(shift, rest), interpolated(shift + step, rest)
        return low + share * (high - low)

    image, (bend, gain, offset, ramp) = interpolated(0, shares), crop.jitter
    own = image[..., : geometry.channels]
    own += bend * jnp.maximum(own * (1 - own), 0)
    shading = sum(2 * ramp[axis] / shape[axis] * offsets[axis] for axis in geometry.spanned)
    own = (
        own * jnp.broadcast_to(gain, own.shape)
        + jnp.broadcast_to(offset, own.shape)
        + jnp.expand_dims(shading, -1)
    )
    image = jnp.concatenate([own, image[..., geometry.channels :]], -1) if geometry.given else own
    return barrier(image), jnp.where(
        reduce(jnp.logical_and, inside), take(crop.labels.ravel(), sum(nearest)), -1
    )
