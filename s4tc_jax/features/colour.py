"""CIE Lab."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Linear sRGB to XYZ, each row divided by the D65 white point.
TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
TO_XYZ /= TO_XYZ.sum(1, keepdims=True)


def lab(rgb: Float[Array, "*space 3"]) -> Float[Array, "*space 3"]:
    """sRGB in 0..1 to Lab divided by 100, both `(*space, 3)`."""
    # The maxima keep the branch that is not taken from sending NaN into gradients.
    linear = jnp.where(rgb > 0.04045, ((jnp.maximum(rgb, 0.04) + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = jnp.matmul(linear, TO_XYZ.T.astype(np.float32), precision="highest")
    f = jnp.where(xyz > 0.008856, jnp.exp(jnp.log(jnp.maximum(xyz, 0.008)) / 3), 7.787 * xyz + 16 / 116)
    x, y, z = jnp.unstack(f, axis=-1)
    return jnp.stack([1.16 * y - 0.16, 5 * (x - y), 2 * (y - z)], -1)
