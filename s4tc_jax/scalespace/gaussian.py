"""Separable Gaussian-derivative filters with reflected borders, in the form that is fastest for each axis."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial.hermite_e import hermeval

from s4tc_jax.scalespace.backend import barrier, on_cpu

RUN = 32  # outputs that share one band matrix
NARROW, WIDE = 4, 64  # values after the filtered axis; between these, a transposition pays


class AxisFilter(NamedTuple):
    """A filter in two steps, so that all derivative orders share the first."""

    analyse: Callable[[Array], Array]
    synthesise: Callable[[Array, int], Array]


def kernel(sigma: float, order: int, radius: int) -> np.ndarray:
    """The `(2 * radius + 1,)` correlation taps of σ^order times the Gaussian's derivative."""
    x = np.arange(-radius, radius + 1) / sigma
    bell = np.exp(-0.5 * x**2)
    bell /= bell.sum()
    if sigma >= 1:
        return hermeval(x, [0] * order + [1]) * bell
    # Samples cannot resolve a narrower derivative, so take differences of the blur.
    for step in [[1, -2, 1]] * (order // 2) + [[-0.5, 0, 0.5]] * (order % 2):
        bell = np.convolve(bell, step, "same")
    return bell


def reflected(index: np.ndarray, size: int) -> np.ndarray:
    """Where an index past the border lands, after any number of reflections."""
    index = index % (2 * size)
    return np.minimum(index, 2 * size - 1 - index)


def along(matrix: np.ndarray | Array, field: Array, axis: int) -> Array:
    """Applies an `(m, n)` matrix along an axis of length n, which then has length m."""
    if math.prod(field.shape[axis + 1 :]) == 1:
        product = jnp.matmul(
            field.reshape(-1, field.shape[axis]), matrix.T.astype(field.dtype), precision="highest"
        )
        return product.reshape(*field.shape[:axis], -1, *field.shape[axis + 1 :])
    product = jnp.tensordot(matrix.astype(field.dtype), field, (1, axis), precision="highest")
    return jnp.moveaxis(product, 0, axis)


def _banded(size: int, axis: int, sigma: float, radius: int) -> AxisFilter:
    """Cuts the axis into overlapping runs, which one matrix product filters where they lie."""
    index = reflected(np.add.outer(np.arange(0, size, RUN), np.arange(-radius, RUN + radius)), size)

    def synthesise(field: Array, order: int) -> Array:
        taps, after = np.pad(kernel(sigma, order, radius), (0, RUN - 1)), math.prod(field.shape[axis + 1 :])
        band = np.stack([np.roll(taps, i) for i in range(RUN)]).astype(field.dtype)
        # Without the barriers XLA fuses the gather with its neighbours, and cannot vectorise it.
        runs = barrier(jnp.take(barrier(field), index, axis, mode="clip"))
        if after <= NARROW:
            matrix = np.kron(band.T, np.eye(after, dtype=field.dtype))
            product = jnp.matmul(runs.reshape(-1, len(matrix)), matrix, precision="highest")
        elif after >= WIDE:
            runs = runs.reshape(-1, band.shape[1], after)
            product = jnp.matmul(jnp.broadcast_to(band, (len(runs), *band.shape)), runs, precision="highest")
        else:
            product = barrier(along(band, runs, axis + 1))
        whole = product.reshape(*field.shape[:axis], -1, *field.shape[axis + 1 :])
        return jax.lax.slice_in_dim(whole, 0, size, axis=axis)

    return AxisFilter(lambda field: field, synthesise)


def _dense(size: int, axis: int, sigma: float, radius: int) -> AxisFilter:
    def synthesise(field: Array, order: int) -> Array:
        matrix, rows = np.zeros((size, size)), np.arange(size)[:, None]
        columns = reflected(rows + np.arange(-radius, radius + 1), size)
        np.add.at(matrix, (rows, columns), np.broadcast_to(kernel(sigma, order, radius), columns.shape))
        return along(matrix, field, axis)

    return AxisFilter(lambda field: field, synthesise)


def _cosine(size: int, axis: int, sigma: float, waves: int) -> AxisFilter:
    """Reflection makes cosines the Gaussian's eigenfunctions, and a wide one passes only the first few."""
    frequency = np.pi * np.arange(waves) / size
    phase = np.outer(np.arange(size) + 0.5, frequency)
    gain = np.exp(-0.5 * (sigma * frequency) ** 2) * np.where(frequency > 0, 2, 1) / size

    def synthesise(spectrum: Array, order: int) -> Array:
        return along(np.cos(phase + order * np.pi / 2) * (sigma * frequency) ** order, spectrum, axis)

    return AxisFilter(lambda field: along((np.cos(phase) * gain).T, field, axis), synthesise)


def _convolved(size: int, axis: int, sigma: float, radius: int) -> AxisFilter:
    """One `lax.conv`, mapped over every line along the axis."""
    index = reflected(np.arange(-radius, size + radius), size)

    def synthesise(field: Array, order: int) -> Array:
        taps = jnp.asarray(kernel(sigma, order, radius)[None, None], field.dtype)

        def correlate(line: Array) -> Array:
            return jax.lax.conv(line[None, None], taps, (1,), "VALID", precision="highest")[0, 0]

        return jnp.apply_along_axis(correlate, axis, jnp.take(field, index, axis, mode="clip"))

    return AxisFilter(lambda field: field, synthesise)


def axis_filter(size: int, axis: int, sigma: float, order: int) -> AxisFilter:
    """The Gaussian and its derivatives up to `order` along an axis of `size` cells, in the fastest form."""
    reach = 5 + order / 4  # in units of σ in space, and of 1/σ in frequency
    radius = math.ceil(reach * sigma) + (order if sigma < 1 else 0) // 2
    waves = math.ceil(reach * size / (np.pi * sigma)) + 1
    if not on_cpu():
        return _convolved(size, axis, sigma, radius)
    if waves <= min(size / 2, 2 * (RUN + radius)) and waves * size <= 2**22:
        return _cosine(size, axis, sigma, waves)
    if size <= 2 * (RUN + radius) and size <= 2**11:
        return _dense(size, axis, sigma, radius)
    return _banded(size, axis, sigma, radius)


def analysed(field: Array, filters: Sequence[AxisFilter]) -> Array:
    """The step of filtering `(*space, channels)` that all derivatives share."""
    return reduce(lambda so_far, each: each.analyse(so_far), filters, field)


def synthesised(
    shared: Array, filters: Sequence[AxisFilter], powers: Sequence[tuple[int, ...]]
) -> list[Array]:
    """From an `analysed` field, a `(*space, channels)` derivative for each tuple of a power per filter."""
    # The first axis goes last: its product needs no transposition, and the arrays are largest by then.
    partial: dict[tuple[int, ...], Array] = {(): shared}
    for axis in reversed(range(len(filters))):
        tails = dict.fromkeys(power[axis:] for power in powers)
        partial = {tail: filters[axis].synthesise(partial[tail[1:]], tail[0]) for tail in tails}
    return [partial[power] for power in powers]


def derivatives(
    field: Float[Array, "*space channels"], sigmas: Sequence[float], powers: Sequence[tuple[int, ...]]
) -> list[Float[Array, "*space channels"]]:
    """A `(*space, channels)` Gaussian derivative for each tuple of per-axis powers.

    `sigmas` has a width for each space axis. Any axes before those are a batch.
    """
    order, first = max(map(sum, powers)), field.ndim - 1 - len(sigmas)
    filters = [axis_filter(field.shape[axis], axis, sigma, order) for axis, sigma in enumerate(sigmas, first)]
    return synthesised(analysed(field, filters), filters, powers)


def blur(field: Float[Array, "*space channels"], sigmas: Sequence[float]) -> Float[Array, "*space channels"]:
    """`(*space, channels)` under a Gaussian with a width in cells for each space axis."""
    return derivatives(field, sigmas, [(0,) * len(sigmas)])[0]
