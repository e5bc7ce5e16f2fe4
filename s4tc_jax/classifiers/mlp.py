"""A small perceptron, which can multiply appearance by context."""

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
class Mlp(Descent):
    """A perceptron with one layer of `hidden` units, which can multiply appearance by context."""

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
            hidden = jax.nn.relu(add_bias(total, params["hidden_bias"]))
            return add_bias(matmul(hidden, params["weights"]), params["bias"])

        return features.through(params["hidden_weights"], head)
