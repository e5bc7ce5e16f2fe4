"""A small perceptron, which can multiply appearance by context."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax.core import checks
from s4tc_jax.core.descent import Descent, biased, times
from s4tc_jax.core.projection import Features
from s4tc_jax.core.pyramid import Params


@dataclass(frozen=True)
class Mlp(Descent):
    hidden: int = 64
    loss: str = "softmax"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("classifier.hidden", self.hidden, 1)

    def initial(self, key: Array, width: int, classes: int) -> Params:
        first, second = jax.random.split(key)
        return {
            "hidden_weights": jax.random.normal(first, (width, self.hidden)) * 0.5 / width**0.5,
            "hidden_bias": jnp.zeros(self.hidden),
            "weights": jax.random.normal(second, (self.hidden, classes)) / self.hidden**0.5,
            "bias": jnp.zeros(classes),
        }

    def outputs(self, params: Params, features: Features) -> Array:
        def head(total: Array) -> Array:
            hidden = jax.nn.relu(biased(total, params["hidden_bias"]))
            return biased(times(hidden, params["weights"]), params["bias"])

        return features.through(params["hidden_weights"], head)
