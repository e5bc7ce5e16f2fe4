"""A linear classifier on features squashed to 0..1."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax.classifiers.descent import Descent
from s4tc_jax.parts import register
from s4tc_jax.scalespace.linear import add_bias, matmul
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params


@register
@dataclass(frozen=True)
class Linear(Descent):
    """A linear classifier on features squashed to 0..1."""

    penalties: tuple[float, ...] = (0.001, 0.01, 0.1)

    def initial(self, key: Array, width: int, classes: int) -> Params:
        return {"weights": jnp.zeros((width, classes)), "bias": jnp.full(classes, 2 / classes - 1)}

    def outputs(self, params: Params, features: Features) -> Array:
        # tanh(x/2) is the sigmoid, centred.
        total = features.project(
            lambda values, columns: matmul(jnp.tanh(values / 2), params["weights"][columns])
        )
        return add_bias(total, params["bias"])
