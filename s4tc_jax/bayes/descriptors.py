"""Colour, texture and SIFT descriptors of overlapping patches."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from PIL import Image

from s4tc_jax.features.colour import lab
from s4tc_jax.features.sift import Sift
from s4tc_jax.scalespace.gaussian import blur, derivatives
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.pyramid import downsample

Photo = UInt8[np.ndarray, "y x 3"]

CELL = 8  # Pixels from one patch to the next. A patch is two cells wide.
LAYOUT = Geometry(aspect=(1.0, 1.0), channels=3, classes=2, grid=CELL)
KINDS = {"colour": slice(0, 9), "texture": slice(9, 54), "sift": slice(54, 182)}


def site_grid(photo: Photo, stride: int) -> tuple[int, ...]:
    """The rows and columns of sites that divide a photo `(y, x, 3)` evenly, about `stride` pixels apart."""
    return tuple(-(-side // stride) for side in photo.shape[:2])


def describe_sites(photo: Photo, stride: int) -> Float[np.ndarray, "rows columns 182"]:
    """The descriptors of `KINDS`, side by side `(rows, columns, 182)`, for an sRGB photo `(y, x, 3)`."""
    rows, columns = site_grid(photo, stride)
    resized = Image.fromarray(photo).resize((columns * CELL, rows * CELL), Image.Resampling.BICUBIC)
    return np.asarray(_describe_cells(np.asarray(resized, np.float32) / 255))


@jax.jit
def _describe_cells(image: Float[Array, "y x 3"]) -> Float[Array, "rows columns 182"]:
    def over_patch(field: Array) -> Array:
        return blur(downsample(field, LAYOUT, 1, CELL), (0.55, 0.55))

    colour = lab(image)
    mean = over_patch(colour)
    spread = jnp.sqrt(jnp.maximum(over_patch(colour**2) - mean**2, 0))
    slopes = [
        term for sigma in (0.7, 1.4, 2.8) for term in derivatives(colour, (sigma, sigma), terms(2, 2)[1:])
    ]
    texture = [jnp.log(over_patch(abs(term)) + 2e-4) for term in slopes]
    lightness_sift = Sift((2 * CELL,)).ops(LAYOUT, {})[0].apply(image)[..., :128]
    return jnp.concatenate(
        [downsample(colour, LAYOUT, 1, CELL), mean, spread, *texture, jnp.sqrt(lightness_sift)], -1
    )
