"""Matrix products at full precision, which a GPU would otherwise lower to TF32."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from s4tc_jax.scalespace.backend import barrier


def matmul(
    values: Float[ArrayLike, "*cells n"], weights: Float[ArrayLike, "n m"]
) -> Float[Array, "*cells m"]:
    """`values @ weights`, from `(*cells, n)` and `(n, m)` to `(*cells, m)`."""
    return jnp.matmul(values, weights, precision="highest")


def add_bias(values: Float[Array, "*cells n"], bias: Float[Array, " n"]) -> Float[Array, "*cells n"]:
    """Adds an `(n,)` vector at every cell of `(*cells, n)`."""
    return values + jnp.broadcast_to(bias, values.shape)


def dense(values: Float[Array, "*cells n"], weights: Float[Array, "n m"]) -> Float[Array, "*cells m"]:
    """`matmul` of `(*cells, n)` as one table, so that the weights' gradient needs no transposed copy."""
    return matmul(values.reshape(-1, values.shape[-1]), weights).reshape(*values.shape[:-1], -1)


def random_weights(random: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    """An `(inputs, outputs)` matrix that keeps the variance of what it multiplies."""
    return np.float32(random.normal(0, inputs**-0.5, (inputs, outputs)))  # type: ignore[return-value]


@jax.custom_vjp
def matmul_narrow(values: Float[Array, "rows n"], weights: Float[Array, "n few"]) -> Float[Array, "rows few"]:
    """`matmul` of a table `(rows, n)` and `(n, few)`, whose gradient a CPU finds far faster transposed."""
    return matmul(values, weights)


def _transposed_gradient(factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    values, weights = factors
    return matmul(slope, weights.T), barrier(matmul(barrier(slope.T), values)).T


matmul_narrow.defvjp(lambda *factors: (matmul(*factors), factors), _transposed_gradient)
