"""Random warps and changes of intensity: drawn on the host, and applied inside the training step."""

import itertools
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax.cascade import Stored
from s4tc_jax.scalespace.backend import barrier, mapped
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias
from s4tc_jax.scalespace.pyramid import FeatureMap, ratios

WARPED = 0.7  # the share of crops; the others keep their pixels sharp
TURN, ZOOM, SHEAR = np.radians(30), 0.25, 0.15  # the most, in a plane; volumes get half
BEND, GAIN, OFFSET, RAMP = 0.55, 0.2, 0.2, 0.15  # the last two in the data's standard deviations
FOCUS, GRAIN = 1, 0.4  # the most; the second in standard deviations too
CAST = 0.4  # a channel's own change of gain and offset, beside the one that all share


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
    """A change of intensity. Without it, a long training learns each file's look by heart."""

    focus: Any  # (): −1 blurs a pixel to its neighbours' mean, and 1 sharpens it as much
    grain: Any  # (): the deviation of noise, which all channels share
    seed: Any  # (): that noise's
    bend: Any  # (): of the range 0..1, much like a gamma
    gain: Any  # (channels,)
    offset: Any  # (channels,)
    ramp: Any  # (ndim,)

    @classmethod
    def draw(
        cls, random: np.random.Generator, count: int, ndim: int, strength: float, moments: np.ndarray
    ) -> "Jitter":
        """`count` of them, for data whose channels have the `(2, channels)` means and deviations."""
        mean, deviation = moments
        shared = random.normal(size=(2, count, 1))
        bend = strength * random.uniform(-BEND, BEND, count)
        ramp = strength * RAMP * deviation.mean() * random.normal(size=(count, ndim))
        optics = strength * (ndim > 1)  # In a sequence these two only cost accuracy.
        focus = optics * random.uniform(-FOCUS, FOCUS, count)
        grain = optics * GRAIN * deviation.mean() * random.random(count) ** 2
        seed, cast = random.integers(2**24, size=count), random.normal(size=(2, count, len(mean)))
        gain, offset = strength * (shared + CAST * (cast - cast.mean(-1, keepdims=True)))
        gain = np.exp(GAIN * gain)
        offset = (1 - gain) * mean + OFFSET * deviation * offset
        return cls(*map(np.float32, (focus, grain, seed, bend, gain, offset, ramp)))


class Window(NamedTuple):
    """A part of a file's map, and where a crop lies in it."""

    values: Any  # (*window, channels), of which the first `size` cells along each axis are filled
    size: Any  # (ndim,)
    centre: Any  # (ndim,)
    matrix: Any  # (ndim, ndim), from the crop's offsets to the window's


class Crop(NamedTuple):
    """The windows of a file that a crop is to be made of."""

    image: Window
    labels: Any  # in the image's window
    stored: Any  # a window in place of each of the slow feature sets' arrays
    jitter: Jitter


class Patch(NamedTuple):
    """A piece of a file that is ready for the model."""

    image: Any  # (*shape, channels), on the grid
    labels: Any  # (*shape,)
    stored: Stored


def _offsets(shape: tuple[int, ...]) -> list[Array]:
    return [jax.lax.broadcasted_iota("f4", shape, axis) - side // 2 for axis, side in enumerate(shape)]


def _take(values: Array, index: Any) -> Array:
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class _Places(NamedTuple):
    """Where each cell of a crop lies among its window's, which are counted in row order."""

    corner: Array
    shares: list[Array]  # of the way to the next cell, along each axis
    nearest: Array
    inside: Array


def _places(window: Window, steps: dict[int, int], shape: tuple[int, ...]) -> _Places:
    offsets, inside, nearest, corner, shares = _offsets(shape), [], [], [], []
    for axis, step in steps.items():
        size = window.size[axis]
        at = window.centre[axis] + sum(window.matrix[axis, own] * offsets[own] for own in steps)
        inside.append((at >= -0.5) & (at < size - 0.5))
        at = jnp.maximum(at, -1 - at)  # reflected, as margins are in labelling
        at = jnp.clip(jnp.minimum(at, 2 * size - 1 - at), 0, size - 1)
        nearest.append((at + 0.5).astype("i4") * step)
        corner.append(at.astype("i4") * step)
        shares.append(at - jnp.floor(at))
    return _Places(reduce(jnp.add, corner), shares, reduce(jnp.add, nearest), reduce(jnp.logical_and, inside))


def _warped(windows: Window, axes: tuple[int, ...], shape: tuple[int, ...]) -> tuple[Array, _Places]:
    """A batch's crops `(batch, *shape, channels)`. Places come first, or each channel would find them."""
    strides = np.cumprod((1, *windows.values.shape[-2:1:-1]))[::-1].tolist()
    steps = {axis: strides[axis] for axis in axes}
    places = jax.vmap(partial(_places, steps=steps, shape=shape))(windows)

    def interpolated(values: Array, start: Array, shares: list[Array]) -> Array:
        if not shares:
            return _take(values.reshape(-1, values.shape[-1]), start).astype(jnp.float32)
        low, high = (interpolated(values, start + own, shares[1:]) for own in (0, steps[axes[-len(shares)]]))
        return low + shares[0][..., None] * (high - low)

    return mapped(lambda own: interpolated(*own), (windows.values, places.corner, places.shares)), places


def _neighbours(image: Array, axis: int) -> Array:
    """The mean of the two along an axis."""
    wide = jnp.pad(image, [(int(own == axis),) * 2 for own in range(image.ndim)], "edge")
    return (jax.lax.slice_in_dim(wide, 0, -2, axis=axis) + jax.lax.slice_in_dim(wide, 2, None, axis=axis)) / 2


def _jittered(image: Array, jitter: Jitter, axes: tuple[int, ...]) -> Array:
    shape, (focus, grain, seed, bend, gain, offset, ramp) = image.shape[:-1], jitter
    shading = sum(2 * ramp[axis] / shape[axis] * _offsets(shape)[axis] for axis in axes)
    shading += grain * jax.random.normal(jax.random.key(seed.astype("u4")), shape)
    image += focus * (image - sum(_neighbours(image, axis) for axis in axes) / len(axes))
    image += bend * jnp.maximum(image * (1 - image), 0)
    return add_bias(image * jnp.broadcast_to(gain, image.shape), offset) + jnp.expand_dims(shading, -1)


def augmented(crops: Crop, geometry: Geometry, shape: tuple[int, ...]) -> Patch:
    """The patches that a batch of crops describes, of this shape on the grid. Past a file's edge is void."""

    def on_level(own: Any) -> FeatureMap:
        cells = tuple(np.floor_divide(shape, ratios(geometry, geometry.grid, own.level)).tolist())
        return FeatureMap(_warped(own.values, geometry.spanned, cells)[0], own.level)

    images, places = _warped(crops.image, geometry.spanned, shape)
    own = jax.vmap(partial(_jittered, axes=geometry.spanned))(images[..., : geometry.channels], crops.jitter)
    labels = mapped(lambda own: _take(own[0].ravel(), own[1]), (crops.labels, places.nearest))
    return Patch(
        barrier(jnp.concatenate([own, images[..., geometry.channels :]], -1)),
        jnp.where(places.inside, labels, -1),
        [list(map(on_level, maps)) for maps in crops.stored],
    )
