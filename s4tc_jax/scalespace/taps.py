"""The short filters that joint training differentiates: a jet of a few taps, and steps of one octave.

Each is linear and is given its adjoint, which XLA compiles far better than what autodiff derives.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.pyramid import downsample, ratios, upsample

SMOOTH, SLOPE, CURVATURE = (0.25, 0.5, 0.25), (-0.5, 0, 0.5), (1, -2, 1)
Field = Float[Array, "*cells channels"]


def radius(order: int) -> int:
    """The cells that a jet of this order reads on each side."""
    return max(1, (order + 1) // 2)


@cache
def _kernel(power: int, order: int) -> list[float]:
    factors = [CURVATURE] * (power // 2) + [SLOPE] * (power % 2)
    return np.array(reduce(np.convolve, factors + [SMOOTH] * (radius(order) - len(factors)))).tolist()  # type: ignore[arg-type]


def padded(values: Field, axes: Sequence[int], margin: int) -> Field:
    """`(*cells, channels)` with a margin of zeros at both ends of some axes."""
    return barrier(jnp.pad(values, [(margin * (axis in axes),) * 2 for axis in range(values.ndim)]))


def inside(values: Field, geometry: Geometry) -> Field:
    """`(*cells, channels)` with zeros past a ragged image's edges, as `padded` puts past any other's."""
    return jnp.where(jnp.isnan(values), 0, values) if geometry.ragged else values


def _correlate(values: Field, axis: int, kernel: list[float]) -> Any:
    size = values.shape[axis] - len(kernel) + 1
    return sum(
        tap * jax.lax.slice_in_dim(values, i, i + size, axis=axis) for i, tap in enumerate(kernel) if tap
    )


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def short_jet(values: Field, axes: tuple[int, ...], order: int) -> Float[Array, "*cells terms_by_channels"]:
    """The jet of `(*cells, channels)` along some axes, as `(*cells, terms · channels)`. Beyond lie zeros.

    Up to order 2, each axis takes (¼ ½ ¼), the central difference or the second difference. Higher orders
    take products of those.
    """
    values, maps = padded(values, axes, radius(order)), []
    for powers in terms(len(axes), order):
        maps.append(values)
        for axis, power in zip(axes, powers, strict=True):
            maps[-1] = _correlate(maps[-1], axis, _kernel(power, order))
    return barrier(jnp.concatenate(maps, -1))


def _jet_adjoint(axes: tuple[int, ...], order: int, _: None, slope: Field) -> tuple[Field]:
    """Terms are summed an axis at a time: one sum of all their taps would not be vectorised."""
    powers = terms(len(axes), order)
    maps = dict(zip(powers, jnp.split(padded(slope, axes, radius(order)), len(powers), -1), strict=True))
    for axis in axes:
        sums: dict[tuple[int, ...], Any] = defaultdict(int)
        for (power, *rest), own in maps.items():
            sums[tuple(rest)] += _correlate(own, axis, _kernel(power, order)[::-1])
        maps = barrier(dict(sums))
    return (maps[()],)


def _halved_axes(geometry: Geometry, level: int) -> list[int]:
    return [axis for axis, ratio in enumerate(ratios(geometry, level, 2 * level)) if ratio > 1]


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def octave_down(values: Field, geometry: Geometry, level: int) -> Field:
    """Averages `(*cells, channels)` from a level to the next coarser one."""
    return barrier(downsample(values, geometry, level, 2 * level))


def _down_adjoint(geometry: Geometry, level: int, _: None, slope: Field) -> tuple[Field]:
    for axis in _halved_axes(geometry, level):
        slope = jnp.repeat(slope / 2, 2, axis)
    return (slope,)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def octave_up(values: Field, geometry: Geometry, level: int) -> Field:
    """Interpolates `(*cells, channels)` to a level from the next coarser one."""
    return upsample(values, geometry, 2 * level, level)


def _up_adjoint(geometry: Geometry, level: int, _: None, slope: Field) -> tuple[Field]:
    for axis in _halved_axes(geometry, level):
        shape, cells = slope.shape, slope.shape[axis] // 2
        pairs = padded(slope, [axis], 1).reshape(*shape[:axis], cells + 1, 2, *shape[axis + 1 :])
        (before, first), (second, after) = (
            jnp.unstack(jax.lax.slice_in_dim(pairs, i, i + cells, axis=axis), axis=axis + 1) for i in (0, 1)
        )
        # The outermost fine cells read one coarse cell alone.
        index = np.arange(cells).reshape([-1 if own == axis else 1 for own in range(slope.ndim)])
        low, high = (np.float32(0.75 + 0.25 * (index == end)) for end in (0, cells - 1))
        slope = barrier(low * first + high * second + 0.25 * (before + after))
    return (slope,)


short_jet.defvjp(lambda *arguments: (short_jet(*arguments), None), _jet_adjoint)
octave_down.defvjp(lambda *arguments: (octave_down(*arguments), None), _down_adjoint)
octave_up.defvjp(lambda *arguments: (octave_up(*arguments), None), _up_adjoint)
