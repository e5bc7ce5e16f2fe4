"""The Taylor jet: every Gaussian derivative up to a total order (Gatta and Ciompi)."""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Shaped

from s4tc_jax.errors import InputError
from s4tc_jax.scalespace.gaussian import axis_filter, derivatives
from s4tc_jax.scalespace.planes import FEW, interleaved, planes
from s4tc_jax.scalespace.pyramid import octaves

CACHED_VALUES = 2**20
LEAST_COLUMNS = 64  # a narrower matrix product is slow


def terms(ndim: int, order: int) -> list[tuple[int, ...]]:
    """Per-axis powers by total order, then with the first axis's power falling: 1, y, x, yy, yx, xx."""
    falling = itertools.product(range(order, -1, -1), repeat=ndim)
    return sorted((power for power in falling if sum(power) <= order), key=sum)


def jet_at(
    field: Float[Array, "*space channels"], sigmas: Sequence[float], order: int
) -> Float[Array, "*space terms_by_channels"]:
    """The jet at one scale, as features."""
    if field.shape[-1] <= FEW:
        return interleaved(derivatives(planes(field), sigmas, terms(len(sigmas), order)))
    return jnp.concatenate(derivatives(field, sigmas, terms(len(sigmas), order)), -1)


@partial(jax.jit, static_argnames=("order", "n_scales"))
def taylor_jet(
    field: Shaped[ArrayLike, "*space channels"], order: int, n_scales: int
) -> Float[Array, "*space n_scales terms channels"]:
    """σ^|p| ∂^p (G_σ * field) for every power p with |p| ≤ order, at σ = 1, 2, 4 … pixels.

    The field has one to three space axes. Borders reflect, as in SciPy's mode "reflect".
    """
    field = jnp.asarray(field)
    field = field.astype(jnp.promote_types(field.dtype, jnp.float32))
    *space, channels = field.shape
    if not 1 <= len(space) <= 3:
        raise InputError(f"the field must be (*space, channels) with 1 to 3 space axes, not {field.shape}")
    if order < 0 or n_scales < 1:
        raise InputError(f"the jet needs order >= 0 and n_scales >= 1, not {order} and {n_scales}")
    powers = terms(len(space), order)
    columns, across = [], []
    for sigma in octaves(n_scales):
        filters = [axis_filter(n, axis, sigma, order) for axis, n in enumerate(space)]
        analysed = reduce(lambda so_far, each: each.analyse(so_far), filters, field)
        columns.append([filters[0].synthesise(analysed, power) for power in range(order + 1)])
        across.append([axis_filter(n, axis, sigma, order) for axis, n in enumerate(space[1:])])

    # A CPU finishes the other axes a few rows at a time, so that terms are interleaved while still in cache.
    shape = (*space, n_scales * len(powers), channels)
    rows = space[0]
    if jax.default_backend() == "cpu":
        least = -(-LEAST_COLUMNS // math.prod(field.shape[2:]))
        rows = min(rows, max(least, CACHED_VALUES // math.prod(shape[1:])))

    def finish_rows(step: Array, jet: Array) -> Array:
        finished = []
        for (scale, column), power in itertools.product(zip(across, columns, strict=True), powers):
            # With the rows beside the channels, the products are wide and need no transposition.
            term = jnp.moveaxis(jax.lax.dynamic_slice_in_dim(column[power[0]], step * rows, rows), 0, -2)
            for each, axis_power in zip(scale, power[1:], strict=True):
                term = each.synthesise(term, axis_power)
            finished.append(term)
        slab = jax.lax.optimization_barrier(jnp.stack(finished, -2))
        return jax.lax.dynamic_update_slice_in_dim(jet, jnp.moveaxis(slab, -3, 0), step * rows, 0)

    jet = jax.lax.fori_loop(0, -(-space[0] // rows), finish_rows, jax.lax.empty(shape, field.dtype))
    return jet.reshape(*space, n_scales, len(powers), channels)
