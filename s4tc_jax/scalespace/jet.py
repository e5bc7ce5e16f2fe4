"""The Taylor jet: every Gaussian derivative up to a total order (Gatta and Ciompi)."""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Shaped

from s4tc_jax import checks
from s4tc_jax.errors import InputError
from s4tc_jax.scalespace.backend import barrier, on_cpu
from s4tc_jax.scalespace.gaussian import analysed, axis_filter, derivatives, synthesised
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
    """The jet of `(*space, channels)` at one scale, as `(*space, terms * channels)`.

    `sigmas` has the scale in cells along each axis.
    """
    if field.shape[-1] <= FEW and on_cpu():
        return interleaved(derivatives(planes(field), sigmas, terms(len(sigmas), order)))
    return jnp.concatenate(derivatives(field, sigmas, terms(len(sigmas), order)), -1)


def taylor_jet(
    field: Shaped[ArrayLike, "*space channels"],
    order: int,
    n_scales: int | None = None,
    *,
    sigmas: Sequence[float] | None = None,
) -> Float[Array, "*space scales terms channels"]:
    """The Taylor jet: σ^|p| ∂^p (G_σ * field) for every power p with |p| ≤ order.

    From `(*space, channels)`, with one to three space axes, to `(*space, scales, terms, channels)`. Give
    either `n_scales`, for σ = 1, 2, 4 … pixels, or `sigmas` of your own. Below σ = 1, derivatives are central
    differences of the blur. Terms go by total order, then with the first axis's power falling:
    1, y, x, yy, yx, xx. Borders reflect, as in SciPy's mode "reflect". It composes with jit, vmap and grad.
    """
    if not 2 <= (field := jnp.asarray(field)).ndim <= 4:
        raise InputError(f"the field must be (*space, channels) with 1 to 3 space axes, not {field.shape}")
    checks.whole("order", order, 0)
    if sigmas is None:
        sigmas = octaves(checks.whole("n_scales", n_scales, 1))
    elif n_scales is not None:
        raise InputError("give n_scales or sigmas, not both")
    checks.numbers("sigmas", scales := tuple(np.atleast_1d(sigmas).tolist()), 0.01)
    return _taylor_jet(field, int(order), scales)


@jax.jit(static_argnums=(1, 2))
def _taylor_jet(field: Array, order: int, sigmas: tuple[float, ...]) -> Array:
    field = field if field.dtype == jnp.float64 else field.astype(jnp.float32)
    *space, channels = field.shape
    powers = terms(len(space), order)
    if on_cpu():
        jet = _in_bands(field, order, sigmas)
    else:
        jet = jnp.stack([jet_at(field, [sigma] * len(space), order) for sigma in sigmas], -2)
    jet = jet.reshape(*space, len(sigmas), len(powers), channels)
    if min(sigmas) >= 1:
        return jet
    factors = np.power.outer(np.minimum(sigmas, 1), np.sum(powers, 1)).astype(field.dtype)
    return jet * jnp.broadcast_to(factors[..., None], jet.shape)


def _in_bands(field: Array, order: int, sigmas: tuple[float, ...]) -> Array:
    """`jet_at` for all scales, a few rows at a time, so that terms are interleaved while still in cache."""
    *space, channels = field.shape
    powers, columns, across = terms(len(space), order), [], []
    for sigma in sigmas:
        filters = [axis_filter(n, axis, sigma, order) for axis, n in enumerate(space)]
        columns.append(synthesised(analysed(field, filters), filters[:1], terms(1, order)))
        across.append([axis_filter(n, axis, sigma, order) for axis, n in enumerate(space[1:])])
    shape = (*space, len(sigmas) * len(powers), channels)
    least = -(-LEAST_COLUMNS // math.prod(field.shape[2:]))
    rows = min(space[0], max(least, CACHED_VALUES // math.prod(shape[1:])))

    def finish_rows(step: Array, jet: Array) -> Array:
        finished = []
        for (filters, column), power in itertools.product(zip(across, columns, strict=True), powers):
            # With the rows beside the channels, the products are wide and need no transposition.
            band = jnp.moveaxis(jax.lax.dynamic_slice_in_dim(column[power[0]], step * rows, rows), 0, -2)
            finished += synthesised(band, filters, [power[1:]])
        slab = barrier(jnp.stack(finished, -2))
        return jax.lax.dynamic_update_slice_in_dim(jet, jnp.moveaxis(slab, -3, 0), step * rows, 0)

    return jax.lax.fori_loop(0, -(-space[0] // rows), finish_rows, jax.lax.empty(shape, field.dtype))
