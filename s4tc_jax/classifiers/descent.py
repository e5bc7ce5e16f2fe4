"""What the classifiers fitted with optax share: minibatch descent, two losses and their posteriors."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax import checks
from s4tc_jax.classifiers.optimizer import Optimizer, transformation
from s4tc_jax.parts import Classifier
from s4tc_jax.scalespace.backend import in_batches
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import Params

LEAST_STEPS = 300  # a few scribbles need as many updates as a small data set


def ecoc_logits(outputs: Float[Array, "*cells classes"]) -> Float[Array, "*cells classes"]:
    """−α d_c for outputs `(*cells, classes)`: d_c is the distance to class c's ±1 code, and α = ln N / √N."""
    classes = outputs.shape[-1]
    squared = ((outputs + 1) ** 2).sum(-1, keepdims=True) - 4 * outputs
    return -math.log(classes) / math.sqrt(classes) * jnp.sqrt(jnp.maximum(squared, 1e-6))


@dataclass(frozen=True)
class Descent(Classifier):
    """Minimises the mean loss plus penalty/2 times the squared weights, by Adam with a cosine decay.

    `loss` is "hinge" (squared, one against all, with the ECOC posterior) or "softmax". A subclass gives
    `initial` and `outputs`.
    """

    penalties: tuple[float, ...] = (1e-3, 1e-2)
    loss: str = "hinge"
    epochs: int = 4
    batch: int = 256
    rate: float = 0.003

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.numbers("classifier.penalties", self.penalties, 0)
        checks.whole("classifier.epochs", self.epochs, 1)
        checks.whole("classifier.batch", self.batch, 1)
        checks.number("classifier.rate", self.rate)
        checks.choice("classifier.loss", self.loss, ("hinge", "softmax"))

    @abstractmethod
    def initial(self, key: Array, width: int, classes: int) -> Params:
        """Entries named `…weights` are penalised, and those named `fixed…` never change."""

    @abstractmethod
    def outputs(self, params: Params, features: Features) -> Array:
        """`(*cells, classes)`, before they are read as logits."""

    def logits(self, params: Params, features: Features) -> Array:
        outputs = self.outputs(params, features)
        return ecoc_logits(outputs) if self.loss == "hinge" else outputs

    def fit(
        self, key: Array, features: Array, labels: np.ndarray, rows: np.ndarray, classes: int, penalty: float
    ) -> Params:
        return self.fit_many(key, features, labels, [(rows, penalty)], classes)[0]

    def fit_many(
        self,
        key: Array,
        features: Array,
        labels: np.ndarray,
        trials: Sequence[tuple[np.ndarray, float]],
        classes: int,
        optimizer: Any = None,
    ) -> list[Params]:
        def call(rows: np.ndarray, penalty: float) -> tuple[Array, ...]:
            # The number of rows and steps are values, not shapes, so that all folds share one program.
            padded = np.resize(rows, len(labels) * -(-len(rows) // len(labels)))
            steps = max(LEAST_STEPS, self.epochs * len(rows) // self.batch)
            return jax.device_put((padded, len(rows), steps, float(penalty)))

        descend = partial(_descend, self, classes, optimizer, key, features, jax.device_put(labels))
        return list(in_batches(descend, [call(*trial) for trial in trials]))

    def _mean_loss(self, params: Params, batch: Array, labels: Int[Array, " n"]) -> Array:
        outputs = self.outputs(params, Features.table(batch))
        truth = jax.nn.one_hot(labels, outputs.shape[-1])
        if self.loss == "softmax":
            return -(truth * jax.nn.log_softmax(outputs)).sum(-1).mean()
        return (jax.nn.relu(1 - (2 * truth - 1) * outputs) ** 2).sum(-1).mean()


@partial(jax.jit, static_argnums=(0, 1, 2))
def _descend(
    classifier: Descent,
    classes: int,
    optimizer: Any,
    key: Array,
    features: Array,
    labels: Array,
    rows: Array,
    count: Array,
    steps: Array,
    penalty: Array,
) -> Params:
    import optax  # here, so that prediction starts without it

    params = classifier.initial(key, features.shape[1], classes)
    fixed = {name: params.pop(name) for name in list(params) if name.startswith("fixed")}
    optimiser = optax.chain(
        optax.add_decayed_weights(penalty, {name: name.endswith("weights") for name in params}),
        transformation(optimizer, Optimizer("adam", classifier.rate, "cosine"), steps),
    )

    def update(step: Array, state: tuple[Params, Any]) -> tuple[Params, Any]:
        params, moments = state
        batch = rows[(step * classifier.batch + jnp.arange(classifier.batch)) % count]
        gradient = jax.grad(lambda p: classifier._mean_loss(p | fixed, features[batch], labels[batch]))(
            params
        )
        change, moments = optimiser.update(gradient, moments, params)
        return optax.apply_updates(params, change), moments

    return jax.lax.fori_loop(0, steps, update, (params, optimiser.init(params)))[0] | fixed
