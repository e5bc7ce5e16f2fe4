"""Dense Fisher vectors (Perronnin, Sánchez and Mensink) of gradients and of colour.

They say how the small patches around a cell differ from a Gaussian mixture of all patches.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from s4tc_jax import checks
from s4tc_jax.features.colour import lab
from s4tc_jax.features.sift import directions
from s4tc_jax.keys import generator
from s4tc_jax.parts import Examples, FeatureSet, register
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.gaussian import blur, reflected
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.linear import add_bias, matmul
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, downsample

STEP = 4  # pixels between patches
CROP, CROPS = 48, 256  # the mixtures are fitted on this many squares of this side
FLAT = 0.03  # gradients that sum to much less than this are noise, and stay weak

Descriptors = Float[Array, "y x sizes values"]


def _windows(field: Array, geometry: Geometry, level: int, offsets: Sequence[int], stagger: int = 0) -> Array:
    """For each patch, the cells of `level` at these offsets. Odd rows and columns move by `stagger`."""
    steps = np.floor_divide(geometry.strides(STEP), geometry.strides(level))
    rows, columns = np.indices(tuple(field.shape[:2] // steps)).astype(np.int32)[..., None]
    down, across = np.array(list(product(offsets, offsets)), np.int32).T
    y = reflected(steps[0] * rows + stagger * (columns % 2) + down, field.shape[0])
    x = reflected(steps[1] * columns + stagger * (rows % 2) + across, field.shape[1])
    return barrier(barrier(field)[y, x].reshape(*y.shape[:2], -1))


def _gradients(colours: Array, geometry: Geometry, stagger: int) -> Descriptors:
    """RootSIFT of the lightness, for patches of 8, 16 and 32 pixels."""
    fine = downsample(directions(colours[..., :1])[:, :, 0], geometry, 1, 2)
    coarse = directions(downsample(colours[..., :1], geometry, 1, 2))[:, :, 0]
    sizes = [
        _windows(
            blur(field, [0.45 * side] * 2),
            geometry,
            2,
            [(2 * i - 3) * side // 2 + (side == 1) for i in range(4)],
            stagger,
        )
        for field, side in [(fine, 1), (fine, 2), (coarse, 4)]
    ]
    counts = jnp.maximum(jnp.stack(sizes, 2), 0)
    return jnp.sqrt(counts / (counts.sum(-1, keepdims=True) + FLAT) + 1e-8)


def _colour(colours: Array, geometry: Geometry, stagger: int) -> Descriptors:
    """The mean and the spread of each channel, in 3×3 cells."""
    mean, square = (downsample(field, geometry, 1, STEP) for field in (colours, colours**2))
    spread = 2 * jnp.sqrt(jnp.maximum(square - mean**2, 0) + 1e-6)
    return _windows(jnp.concatenate([mean, spread], -1), geometry, STEP, [-1, 0, 1])[:, :, None]


# Each kind of descriptor, and the number of its principal components that are kept.
KINDS: dict[str, tuple[Callable[[Array, Geometry, int], Descriptors], int]] = {
    "gradients": (_gradients, 40),
    "colour": (_colour, 16),
}


@partial(jax.jit, static_argnums=(0, 1, 2))
def _described(kind: str, geometry: Geometry, stagger: int, image: Array) -> Descriptors:
    colours = image[..., : geometry.channels]
    if geometry.channels == 3:
        colours = lab(colours) * np.array([[[1, 2, 2]]], np.float32)  # a and b vary less than lightness
    return KINDS[kind][0](colours, geometry, stagger)


def _crops(random: np.random.Generator, images: Iterable[np.ndarray]) -> np.ndarray:
    """Random squares, about as many from each image."""
    crops = {}
    for seen, image in enumerate(images, 1):
        image = np.pad(image, [(0, max(0, CROP - n)) for n in image.shape[:2]] + [(0, 0)], "symmetric")
        for slot in np.flatnonzero(random.random(CROPS) < 1 / seen):
            y, x = random.integers(np.array(image.shape[:2]) - CROP + 1)
            crops[slot] = image[y : y + CROP, x : x + CROP].copy()
    return np.stack(list(crops.values()))


def _mixture(
    random: np.random.Generator, points: np.ndarray, components: int, words: int
) -> dict[str, np.ndarray]:
    from sklearn.mixture import GaussianMixture

    variances, axes = (each[..., ::-1][..., :components] for each in np.linalg.eigh(np.cov(points.T)))
    floor = 0.02 * variances.mean() + 1e-6
    mixture = GaussianMixture(
        words,
        covariance_type="diag",
        reg_covar=floor,
        max_iter=15,
        init_params="random_from_data",
        random_state=random.integers(2**31),
    )
    with warnings.catch_warnings(action="ignore"):  # it need not converge
        mixture.fit((points - points.mean(0)) @ axes)
    return {
        "axes": axes,
        "bias": -points.mean(0) @ axes,
        "means": mixture.means_,
        "variances": mixture.covariances_,
        "shares": mixture.weights_ + 1e-4,
    }


def fisher_vectors(
    points: Float[Array, "cells points d"],
    means: Float[Array, "words d"],
    variances: Float[Array, "words d"],
    shares: Float[Array, " words"],
) -> Float[Array, "cells words 2*d"]:
    """The whitened gradient of the mean log-likelihood by each word's means, then its deviations.

    From `(cells, points, d)` and a mixture of `(words, d)` Gaussians to `(cells, words, 2 * d)`.
    """
    powers = jnp.concatenate([points, points**2], -1)
    constant = jnp.log(shares) - 0.5 * (means**2 / variances + jnp.log(variances)).sum(1)
    likelihood = add_bias(
        matmul(powers, jnp.concatenate([means / variances, -0.5 / variances], 1).T), constant
    )
    # The floor keeps denormal numbers, which are slow, out of the product.
    belonging = (
        jax.nn.softmax(jnp.maximum(likelihood - likelihood.max(-1, keepdims=True), -30)) / points.shape[1]
    )
    first, second = jnp.split(matmul(belonging.swapaxes(1, 2), powers), 2, -1)
    mass, means, variances = belonging.sum(1)[..., None], means[None], variances[None]
    by_mean = (first - means * mass) * jax.lax.rsqrt(variances)
    by_deviation = ((second - 2 * means * first + means**2 * mass) / variances - mass) * 0.5**0.5
    return jnp.concatenate([by_mean, by_deviation], -1) * jax.lax.rsqrt(shares)[None, :, None]


@register
@dataclass(frozen=True)
class Fisher(FeatureSet):
    """Dense Fisher vectors of gradients and colour, pooled over a window of `sigma` pixels.

    Each mixture has `words` Gaussians, and a word gives 112 features. Every other patch of gradients is moved
    by `stagger` pairs of pixels, or stripes whose period is two patches would be seen in two phases only.
    """

    words: int = 32
    sigma: float = 16
    stagger: int = 1
    cached = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("features.fisher.words", self.words, 1, 256)
        checks.number("features.fisher.sigma", self.sigma, 1, 256)
        checks.whole("features.fisher.stagger", self.stagger, 0, 1)

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        geometry.require_photo("Fisher", (1, 3))
        random = generator(key)
        crops = _crops(random, (image for image, _ in examples))
        params: Params = {}
        for kind, (_, components) in KINDS.items():
            found = np.stack([_described(kind, geometry, self.stagger, crop)[::2] for crop in crops])
            mixture = _mixture(random, found.reshape(-1, found.shape[-1]), components, self.words)
            params |= {f"{kind}.{name}": jnp.asarray(value, jnp.float32) for name, value in mixture.items()}
        return params

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        level = geometry.coarsest
        high, wide = np.floor_divide(geometry.strides(level), geometry.strides(STEP))

        def encode(kind: str, image: Array) -> Array:
            axes, bias, *mixture = (
                params[f"{kind}.{n}"] for n in ("axes", "bias", "means", "variances", "shares")
            )
            points = add_bias(matmul(_described(kind, geometry, self.stagger, image), axes), bias)
            rows, columns = len(points) // high, points.shape[1] // wide
            by_cell = (
                points.reshape(rows, high, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1, len(bias))
            )
            vectors = fisher_vectors(by_cell, *mixture).reshape(rows, columns, -1)
            pooled = blur(vectors, geometry.in_cells(self.sigma, level))
            roots = pooled * jax.lax.rsqrt(abs(pooled) + 1e-6)
            return roots * jax.lax.rsqrt((roots**2).mean(-1, keepdims=True) + 1e-6)

        return [FeatureOp(partial(encode, kind), 1, level, 4 * self.sigma + 24) for kind in KINDS]
