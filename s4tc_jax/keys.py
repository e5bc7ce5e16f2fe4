"""Randomness on the host, drawn from JAX's keys."""

import jax
import numpy as np
from jaxtyping import Array


def generator(key: Array) -> np.random.Generator:
    """A NumPy generator that depends on the key alone. Use it within one function, as you would the key."""
    return np.random.default_rng(jax.device_get(jax.random.key_data(key)))


@jax.jit(static_argnums=1)
def split(key: Array, count: int) -> list[Array]:
    """`count` keys, of which the first few do not depend on how many follow."""
    return [jax.random.fold_in(key, number) for number in range(count)]
