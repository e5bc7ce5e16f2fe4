"""The Gaussian kernel through random Fourier features (Rahimi and Recht)."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax import checks
from s4tc_jax.classifiers.descent import Descent
from s4tc_jax.parts import register
from s4tc_jax.scalespace.linear import add_bias, matmul
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params


@register
@dataclass(frozen=True)
class Fourier(Descent):
    """The kernel exp(−`gamma` · mean squared difference), through `waves` random Fourier features."""

    penalties: tuple[float, ...] = (0.0001, 0.01)
    waves: int = 512
    gamma: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("classifier.waves", self.waves, 1)
        checks.number("classifier.gamma", self.gamma)

    def initial(self, key: Array, width: int, classes: int) -> Params:
        directions, phases = jax.random.split(key)
        return {
            "fixed_directions": jax.random.normal(directions, (width, self.waves))
            * (2 * self.gamma / width) ** 0.5,
            "fixed_phases": jax.random.uniform(phases, (self.waves,), maxval=2 * jnp.pi),
            "weights": jnp.zeros((self.waves, classes)),
            "bias": jnp.full(classes, 2 / classes - 1),
        }

    def lift(self, params: Params, features: Features) -> Array:
        """The Fourier features, `(*cells, waves)`."""
        angles = features.project(lambda values, columns: matmul(values, params["fixed_directions"][columns]))
        return jnp.cos(add_bias(angles, params["fixed_phases"]))

    def outputs(self, params: Params, features: Features) -> Array:
        return add_bias(matmul(self.lift(params, features), params["weights"]), params["bias"])
