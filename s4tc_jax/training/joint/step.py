"""The training step: cross-entropy and soft Dice at every stage's head, and the optimiser."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from s4tc_jax.cascade import Model, appearance_of, given_logits, stage_states
from s4tc_jax.scalespace.backend import barrier
from s4tc_jax.scalespace.cells import to_cells
from s4tc_jax.scalespace.geometry import APART
from s4tc_jax.scalespace.pyramid import FeatureMap
from s4tc_jax.training.joint.augmentation import Crop, Patch, augmented
from s4tc_jax.training.joint.muon import Weights, optimizer_for

MEMORY = 0.65  # the share of the loss's running sums that outlasts a step
EARLY, THINNED = 0.25, 4  # an earlier stage's loss has this weight, and reads one row of cells in so many


class Learner(NamedTuple):
    """What one step hands to the next."""

    weights: Weights
    averaged: Weights  # over the last steps, which scores about as the weights will once the rate has fallen
    optimizer: Any
    sums: Float[Array, "stages 4 classes"]


def with_weights(model: Model, weights: Weights) -> Model:
    """The model with other trained weights."""
    pairs = zip(model.stages, weights, strict=True)
    return replace(model, stages=tuple(own._replace(params=new[0], context=new[1]) for own, new in pairs))


@jax.jit(static_argnums=1)
def start(model: Model, optimizer: Any) -> Learner:
    """The state before the first step."""
    weights = [(own.params, own.context) for own in model.stages]
    sums = jnp.zeros((len(weights), 4, model.architecture.geometry.classes), jnp.float32)
    return Learner(weights, weights, optimizer_for(optimizer, 1).init(weights), sums)


def _sums(logits: Array, labels: Array) -> tuple[Array, tuple[Array, Array]]:
    logits = barrier(logits.T)  # a short last axis is not vectorised
    logits -= barrier(logits.max(0))[None]
    total = barrier((powers := barrier(jnp.exp(logits))).sum(0))[None]
    posterior = barrier(powers * ((labels[None] >= 0).astype(jnp.float32) / total))
    truth = (labels[None] == np.arange(len(logits), dtype=np.int16)[:, None]).astype(jnp.float32)
    terms = truth * (barrier(jnp.log(total)) - logits), truth * posterior, posterior, truth
    return jnp.stack([own.sum(1) for own in terms]), (posterior, truth)


def _sums_adjoint(saved: tuple[Array, Array], slope: Array) -> tuple[Array, None]:
    """By hand, which is twice as quick as what autodiff derives."""
    (posterior, truth), (surprise, overlap, mass, _) = saved, slope[..., None]
    pull = barrier(posterior * (truth * overlap + mass) - truth * surprise)
    return barrier(pull - posterior * barrier(pull.sum(0))[None]).T, None


@jax.custom_vjp
def class_sums(logits: Float[Array, "n classes"], labels: Int[Array, " n"]) -> Float[Array, "4 classes"]:
    """By class, at labelled pixels: cross-entropy, the posterior's overlap, its mass and the truth's."""
    return _sums(logits, labels)[0]


class_sums.defvjp(_sums, _sums_adjoint)


def loss_of(sums: Float[Array, "*stages 4 classes"]) -> Float[Array, "*stages"]:
    """Cross-entropy plus soft Dice loss, from `class_sums`."""
    surprise, overlap, mass, truth = jnp.unstack(sums, axis=-2)
    return surprise.sum(-1) / (truth.sum(-1) + 1e-6) + 1 - ((2 * overlap + 1) / (mass + truth + 1)).mean(-1)


def _batch_sums(model: Model, batch: Patch) -> Float[Array, "stages 4 classes"]:
    """The stages take the crops as slices that lie apart, since vmap would transpose each gradient's rows."""
    geometry, classifier = model.architecture.geometry, model.architecture.classifier
    stack = FeatureMap(batch.image, geometry.grid)
    appearance = jax.vmap(partial(appearance_of, model))(stack, None, batch.stored)
    geometry = replace(geometry, aspect=(APART, *geometry.aspect))
    model = replace(model, architecture=replace(model.architecture, geometry=geometry))
    states = stage_states(model, stack, appearance)
    labels, sums = to_cells(batch.labels[..., None], geometry), []
    given = to_cells(given_logits(geometry, batch.image), geometry) if geometry.refines else None
    for weights, state in zip(model.stages, states, strict=True):
        step = 1 if state is states[-1] else THINNED
        rows = (slice(None),) * geometry.spanned[0] + (slice(None, None, step),)
        logits = classifier.head(weights.params, state.field.values[rows])  # type: ignore[attr-defined]
        if given is not None:
            logits += weights.trust * given[rows]
        sums.append(step * class_sums(logits.reshape(-1, geometry.classes), labels[rows].ravel()))
    return jnp.stack(sums)


def _batch_loss(weights: Weights, model: Model, past: Array, batch: Patch) -> tuple[Array, Array]:
    """Dice is a ratio of sums, so a batch's join those of the last ones, which steady rare classes."""
    sums = MEMORY * past + _batch_sums(with_weights(model, weights), batch)
    losses = loss_of(sums)
    return (losses[-1] + EARLY * losses[:-1].sum()) / (1 - MEMORY), sums


@jax.jit(static_argnums=(0, 1))
def advance(
    shape: tuple[int, ...],
    optimizer: Any,
    model: Model,
    learner: Learner,
    crops: Crop,
    steps: int,
    shares: Array,
) -> Learner:
    """Takes a step on each batch of `(n, batch)` crops, of `steps` in all. `(n,)` shares scale updates."""
    transform, horizon = optimizer_for(optimizer, steps), 1 + 0.02 * jnp.float32(steps)

    def step(learner: Learner, inputs: tuple[Crop, Array]) -> tuple[Learner, None]:
        crops, share = inputs
        batch = augmented(crops, model.architecture.geometry, shape)
        slopes, sums = jax.grad(_batch_loss, has_aux=True)(learner.weights, model, learner.sums, batch)
        updates, state = transform.update(slopes, learner.optimizer, learner.weights)
        weights = jax.tree.map(lambda own, update: own + share * update, learner.weights, updates)
        return Learner(weights, learner.averaged, state, sums), None

    learner, _ = jax.lax.scan(step, learner, (crops, shares))
    pull = jnp.minimum(1, len(shares) / horizon)
    return learner._replace(
        averaged=jax.tree.map(lambda a, b: a + pull * (b - a), learner.averaged, learner.weights)
    )
