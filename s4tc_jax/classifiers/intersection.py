"""The intersection kernel through an explicit feature map (Maji and Berg).

For x, y in 0..1, min(x, y) ≈ Σ_k u_k(x) u_k(y) / K with the ramps u_k(x) = clip(Kx − k, 0, 1), exactly so
at the knots. A linear model on the ramps therefore needs no support vectors.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.classifiers.descent import Descent
from s4tc_jax.parts import register
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.linear import add_bias, matmul, matmul_narrow
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params


@register
@dataclass(frozen=True)
class Intersection(Descent):
    """The paper's intersection-kernel SVM, through that kernel's feature map with `knots` ramps."""

    knots: int = 4
    penalties: tuple[float, ...] = (0.03, 0.1)
    rate: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("classifier.knots", self.knots, 1, 64)

    def initial(self, key: Array, width: int, classes: int) -> Params:
        return {
            "weights": jnp.zeros((self.knots, width, classes)),
            "bias": jnp.full(classes, 2 / classes - 1),
        }

    def ramps(self, values: Array) -> list[Array]:
        """An array like `values` for each knot, zero at a feature's mean for a quick descent."""
        half = self.knots / 2
        squashed = half * jnp.tanh(values / 2)  # K (sigmoid − ½)
        starts = [knot - half for knot in range(self.knots)]
        return [jnp.clip(squashed, start, start + 1) - min(max(0, start), start + 1) for start in starts]

    def outputs(self, params: Params, features: Features) -> Array:
        def additive(values: Array, columns: slice | np.ndarray) -> Array:
            product = matmul if features.geometry else matmul_narrow
            ramps = self.ramps(barrier(values))
            parts = [product(ramp, params["weights"][k, columns]) for k, ramp in enumerate(ramps)]
            return sum(parts[1:], parts[0])

        return add_bias(features.project(additive), params["bias"])
