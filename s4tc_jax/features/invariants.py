"""The measures of `local` that stay the same when a picture turns, for learning from few examples."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax.features.local import Local, eigenvalues, length
from s4tc_jax.parts import Examples, register
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.gaussian import blur, derivatives
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.planes import interleaved, planes
from s4tc_jax.scalespace.pyramid import Params


@register
@dataclass(frozen=True)
class Invariants(Local):
    """`Local` with the jet's eigenvalues in place of its terms, so that one stroke teaches every direction.

    Only the texture energies tell the axes apart. Volumes and sequences, which seldom lie at a random angle,
    also keep their slopes.
    """

    def fit(self, key: Array, geometry: Geometry, examples: Examples) -> Params:
        if geometry.channels <= self.components and geometry.channels != 3:  # only colours are alike
            return {"axes": jnp.eye(geometry.channels)}
        return super().fit(key, geometry, examples)

    def shape(self, field: Array, sigmas: tuple[float, ...]) -> Array:
        ndim = len(sigmas)
        smooth, *jet = derivatives(planes(field), sigmas, terms(ndim, 2))
        slopes, (curvature, anisotropy) = jet[:ndim], eigenvalues(jet[ndim:], ndim)
        products = [a * b for a, b in combinations_with_replacement(slopes, 2)]
        nearby = blur(jnp.concatenate(barrier(products)), [1.5 * sigma for sigma in sigmas])
        energy, spread = eigenvalues(jnp.split(nearby, len(products)), ndim)
        # Roots even out the long tails of magnitudes.
        edges = [jnp.sqrt(length(slopes)), jnp.sqrt(jnp.sqrt(jnp.maximum(energy, 0) + 1e-8))]
        bends = [curvature + sign * anisotropy / 2**0.5 for sign in (1, -1)]
        turning = [*bends, jnp.sqrt(anisotropy), spread / (energy + 1e-4)] if ndim > 1 else []
        return interleaved([smooth, curvature, *edges, *turning, *(slopes if ndim != 2 else [])])
