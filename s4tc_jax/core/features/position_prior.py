"""Where each class tends to lie: a kernel density of the training masks."""

from collections.abc import Iterable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax.core import checks
from s4tc_jax.core.gaussian import blur
from s4tc_jax.core.layout import Layout
from s4tc_jax.core.parts import FeatureSet
from s4tc_jax.core.pyramid import Params, Probe

SIDE = 64  # every mask is stretched to this many points along each axis


@dataclass(frozen=True)
class PositionPrior(FeatureSet):
    sigma: float = 4  # in those points

    def __post_init__(self) -> None:
        checks.number("features.position_prior.sigma", self.sigma, 0.01, SIDE)

    def fit(self, layout: Layout, examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> Params:
        counts = np.zeros((SIDE,) * layout.ndim + (layout.classes,), np.float32)
        for _, labels in examples:
            points = np.ix_(*[((np.arange(SIDE) + 0.5) * size / SIDE).astype(int) for size in labels.shape])
            counts += labels[points][..., None] == np.arange(layout.classes)
        density = np.asarray(blur(jnp.asarray(counts), [self.sigma] * layout.ndim))
        return {"density": jnp.asarray(density / (density.reshape(-1, layout.classes).mean(0) + 1e-9))}

    def probes(self, layout: Layout, params: Params) -> list[Probe]:
        def stretch(image: Array) -> Array:
            return jax.image.resize(params["density"], (*image.shape[:-1], layout.classes), "linear")

        return [Probe(stretch, layout.coarsest, layout.coarsest, np.inf)]
