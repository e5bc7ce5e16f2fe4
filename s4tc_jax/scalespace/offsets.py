"""Reading a field at fixed offsets from every cell."""

import itertools

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax.scalespace.gaussian import reflected


def at_offsets(
    field: Float[Array, "*space channels"], offsets: Float[np.ndarray, "n ndim"]
) -> Float[Array, "*space n channels"]:
    """`(*space, channels)` read at `(n, ndim)` offsets in cells, as `(*space, n, channels)`.

    It interpolates linearly between cells, and borders reflect.
    """
    space, low = field.shape[:-1], np.floor(offsets).astype(int)
    total = jnp.zeros((), field.dtype)
    for corner in itertools.product((0, 1), repeat=len(space)):
        weight = (1 - abs(low + corner - offsets)).prod(1).astype(field.dtype)
        if weight.any():
            cells = np.indices(space, sparse=True)
            index = [reflected(c[..., None] + low[:, a] + corner[a], space[a]) for a, c in enumerate(cells)]
            total += field[tuple(index)] * weight.reshape((1,) * len(space) + (-1, 1))
    return total


def neighbours(ndim: int) -> np.ndarray:
    """The 3^ndim − 1 steps to a cell's neighbours."""
    return np.array([step for step in itertools.product((-1, 0, 1), repeat=ndim) if any(step)])
