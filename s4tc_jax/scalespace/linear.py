"""Matrix products at full precision, which a GPU would otherwise lower to TF32."""

import jax
import jax.numpy as jnp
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


@jax.custom_vjp
def matmul_narrow(values: Float[Array, "rows n"], weights: Float[Array, "n few"]) -> Float[Array, "rows few"]:
    """`matmul` of a table `(rows, n)` and `(n, few)`, whose gradient a CPU finds far faster transposed."""
    return matmul(values, weights)


def _transposed_gradient(factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    values, weights = factors
    return matmul(slope, weights.T), barrier(matmul(barrier(slope.T), values)).T


matmul_narrow.defvjp(lambda *factors: (matmul(*factors), factors), _transposed_gradient)
