"""Step 3: from the distribution of observations back to the distribution of true classes."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, ArrayLike, Float

from s4tc_jax.bayes.channel import Channel, Map, count_labels, normalise
from s4tc_jax.errors import InputError

STEPS = 32
BATCH = 2048  # Problems solved at once, each holding a Hessian.


def invert_channel(
    p_y: Float[ArrayLike, "*batch Y"], channel: Float[ArrayLike, "X Y"]
) -> Float[Array, "*batch X"]:
    """The prior P on the simplex that minimises KL(p_y ‖ QᵀP), where Q(y|x) has a row per true class.

    `p_y` is `(*batch, Y)`, the channel `(X, Y)` and the result `(*batch, X)`.
    Both arguments may be counts or rates, and the channel rectangular or singular. Where many priors fit
    equally well the result is a central one. Works under `jit`, `vmap` and `grad`; derivatives are those of
    the optimum itself, by the implicit function theorem.
    """
    return _invert_all(*_checked(p_y, channel))


def invert_plainly(
    p_y: Float[ArrayLike, "*batch Y"], channel: Float[ArrayLike, "X Y"]
) -> Float[Array, "*batch X"]:
    """Q⁻ᵀ p_y `(*batch, X)`, by the pseudo-inverse, with negative entries cut and the rest rescaled."""
    p_y, channel = _checked(p_y, channel)
    prior = jnp.matmul(p_y, jnp.linalg.pinv(channel), precision="highest")
    return normalise(jnp.maximum(prior, 1e-12))


def class_shares(maps: Sequence[Map], channel: Channel) -> Float[np.ndarray, " X"]:
    """Each true class's share of all the sites, `(X,)`, from their observations alone."""
    seen = normalise(count_labels(maps, channel.shape[1]).sum(0))
    return np.asarray(invert_channel(seen, channel), np.float32)


def _checked(p_y: ArrayLike, channel: ArrayLike) -> tuple[Array, Array]:
    for name, values in (("p_y", p_y), ("the channel", channel)):
        concrete = np.asarray(0 if isinstance(values, jax.core.Tracer) else values)
        if not np.all(np.isfinite(concrete) & (concrete >= 0)):
            raise InputError(f"{name} has negative or non-finite entries")
    p_y, channel = jnp.asarray(p_y), jnp.asarray(channel)
    if channel.ndim != 2 or p_y.shape[-1:] != channel.shape[1:]:
        raise InputError(
            f"the channel has shape {channel.shape} and p_y {p_y.shape}: "
            "the channel needs a row per true class and a column per entry of p_y's last axis"
        )
    dtype = jnp.float64 if jnp.float64 in (p_y.dtype, channel.dtype) else jnp.float32
    return normalise(p_y.astype(dtype)), normalise(channel.astype(dtype))


@jax.jit
def _invert_all(p_y: Array, channel: Array) -> Array:
    rows = p_y.reshape(-1, p_y.shape[-1])
    if len(rows) <= BATCH:
        priors = jax.vmap(_minimise, (0, None))(rows, channel)
    else:
        # Whole batches only: a remainder would be compiled as a second program.
        padded = jnp.pad(rows, ((0, -len(rows) % BATCH), (0, 0)), mode="edge")
        priors = jax.lax.map(lambda row: _minimise(row, channel), padded, batch_size=BATCH)[: len(rows)]
    return priors.reshape(*p_y.shape[:-1], len(channel))


def _barrier(dtype: np.dtype) -> float:
    """The last weight of the barrier at the simplex's edge. It bounds the excess KL per class."""
    return 1e-3 * float(jnp.finfo(dtype).eps)


def _predicted(prior: Array, channel: Array) -> Array:
    return jnp.maximum(jnp.matmul(prior, channel, precision="highest"), 1e-15)


def _slope(prior: Array, p_y: Array, channel: Array) -> Array:
    """The gradient of KL + Σ prior, whose minimum over positive vectors lies on the simplex."""
    return 1 - jnp.matmul(channel, p_y / _predicted(prior, channel), precision="highest")


def _newton(prior: Array, p_y: Array, channel: Array, stiffness: Array | float, force: Array) -> Array:
    """Solves a Newton system in the prior's logits, where it stays well scaled up to the simplex's edge."""
    shares = prior[:, None] * channel / _predicted(prior, channel)[None]
    hessian = jnp.matmul(shares * p_y[None], shares.T, precision="highest")
    # The damping keeps a singular channel's Hessian positive definite after rounding.
    damping = 16 * float(jnp.finfo(prior.dtype).eps) * jnp.diag(hessian)
    return cho_solve(cho_factor(hessian + jnp.diag(stiffness + damping), lower=True), force)


@jax.custom_jvp
def _minimise(p_y: Array, channel: Array) -> Array:
    """A primal-dual interior-point method on prior = softmax(logits). First-order steps stall at the edge."""

    def damped(relative: Array) -> Array:
        return relative * jnp.minimum(1, 0.95 / jnp.maximum(-relative.min(), 1e-6))

    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        logits, slack = state
        prior = jax.nn.softmax(logits)
        gap = prior * slack
        barrier = jnp.maximum(0.2 * gap.mean(), _barrier(prior.dtype))
        move = _newton(prior, p_y, channel, gap, barrier - prior * _slope(prior, p_y, channel))
        logits = jax.nn.log_softmax(logits + jnp.log1p(damped(move)))
        return logits, slack * (1 + damped(barrier / gap - 1 - move))

    start = jnp.zeros_like(channel[:, 0])
    steps = STEPS * channel.dtype.itemsize // 4
    return jax.nn.softmax(jax.lax.fori_loop(0, steps, step, (start, start + 1))[0])


@_minimise.defjvp
def _minimise_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    prior = _minimise(*primals)
    push = jax.jvp(lambda p_y, channel: _slope(prior, p_y, channel), primals, tangents)[1]
    change = prior * _newton(prior, *primals, _barrier(prior.dtype), -prior * push)
    return prior, change - prior * change.sum()
