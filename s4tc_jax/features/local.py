"""Shape and texture for any number of channels and space axes."""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # its modules load on first use
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.checks import AUTO
from s4tc_jax.parts import Examples, FeatureSet, register
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.gaussian import blur, derivatives
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.planes import interleaved, planes
from s4tc_jax.scalespace.pyramid import FeatureOp, Params, by_level, downsample, octaves


def length(components: list[Array]) -> Array:
    """Of vectors, from a list of their components. Its gradient is finite at zero."""
    return jnp.sqrt(sum((c**2 for c in components), jnp.float32(1e-8)))


def eigenvalues(tensor: list[Array], ndim: int) -> tuple[Array, Array]:
    """The mean of a symmetric tensor's eigenvalues, and their spread. Its entries come in the jet's order."""
    entries = list(zip(tensor, terms(ndim, 2)[1 + ndim :], strict=True))
    mean = sum(entry for entry, power in entries if 2 in power) / jnp.float32(ndim)
    return mean, length([entry - mean if 2 in power else entry * 2**0.5 for entry, power in entries])


def _discriminants(means: np.ndarray, scatter: np.ndarray) -> np.ndarray:
    """Fisher's directions, the best first."""
    ridge = (1e-3 * scatter.trace() / len(scatter) + 1e-12) * np.eye(len(scatter))
    return scipy.linalg.eigh(np.cov(means.T, bias=True), scatter + ridge)[1][:, ::-1][:, : len(means) - 1]


@register
@dataclass(frozen=True)
class Local(FeatureSet):
    """The second-order jet, edges, ridges and texture energy at `scales` octaves, for any data.

    More channels than `components` are mixed down to as many before they are filtered.
    """

    scales: int = AUTO
    components: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.scales("features.local.scales", self.scales)
        checks.whole("features.local.components", self.components, 1)

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        scatter = np.zeros((geometry.channels, geometry.channels))
        sums, counts = np.zeros((geometry.classes, geometry.channels)), np.zeros((geometry.classes, 1))
        for image, labels in examples:
            pixels = image.reshape(-1, image.shape[-1])[:, : geometry.channels].astype(float)
            totals = partial(np.bincount, labels.ravel() + 1, minlength=geometry.classes + 1)
            sums += np.stack([totals(channel)[1:] for channel in pixels.T], 1)
            counts += totals()[1:, None]
            scatter += (centred := pixels - pixels.mean(0)).T @ centred / len(pixels)
        axes = np.linalg.eigh(scatter)[1][:, ::-1]
        if geometry.channels > self.components:
            # The channels that vary most may be mere noise, so those that part the classes come first.
            parting = _discriminants((sums / np.maximum(counts, 1))[counts[:, 0] > 0], scatter)
            axes = np.linalg.qr(np.hstack([parting[:, : max(1, self.components - 1)], axes]))[0]
        return {"axes": jnp.asarray(axes[:, : self.components], jnp.float32)}

    def shape(self, field: Array, sigmas: tuple[float, ...]) -> Array:
        """`(*cells, features)` at one scale of a field `(*cells, components)`: the jet, edges and ridges."""
        ndim = len(sigmas)
        jet = derivatives(planes(field), sigmas, terms(ndim, 2))
        slopes, (curvature, anisotropy) = jet[1 : 1 + ndim], eigenvalues(jet[1 + ndim :], ndim)
        ridges = [jnp.maximum(anisotropy + sign * curvature, 0) for sign in (1, -1)]
        products = [a * b for a, b in combinations_with_replacement(slopes, 2)]
        nearby = blur(jnp.concatenate(barrier(ridges + products)), [1.5 * sigma for sigma in sigmas])
        dark, bright, *structure = jnp.split(nearby, 2 + len(products))
        energy, spread = eigenvalues(structure, ndim)
        edges = [jnp.sqrt(jnp.maximum(energy, 0) + 1e-8), spread / (energy + 1e-4)]
        return interleaved([*jet, length(slopes), anisotropy, dark, bright, *edges])

    def ops(self, geometry: Geometry, params: Params) -> list[FeatureOp]:
        def principal(image: Array) -> Array:
            return jnp.matmul(image[..., : geometry.channels], params["axes"], precision="highest")

        def texture(sigma: float) -> FeatureOp:
            reads = min(int(sigma), geometry.coarsest // 2)
            level = geometry.level_for(4 * sigma)

            def energy(image: Array) -> Array:
                powers = terms(geometry.ndim, 1)
                field = planes(principal(image))
                smooth, *slopes = derivatives(field, geometry.in_cells(sigma, reads), powers)
                squares = jnp.concatenate([field - smooth, *slopes]) ** 2
                power = jax.vmap(lambda plane: downsample(plane, geometry, reads, level))(squares)
                window = geometry.in_cells(max(2 * sigma, level), level)
                return interleaved([jnp.sqrt(jnp.maximum(blur(power, window), 0) + 1e-6)])

            return FeatureOp(energy, reads, level, 4 * max(2 * sigma, level))

        sigmas = octaves(self.scales)
        shapes = by_level(geometry, sigmas, lambda image, widths: self.shape(principal(image), widths))
        return [
            FeatureOp(lambda image: image[..., : geometry.channels], geometry.grid, geometry.grid, 0),
            *[op._replace(reach=1.25 * op.reach) for op in shapes],
            *[texture(sigma) for sigma in sigmas[: 2 if geometry.ndim == 3 else 4]],
        ]
