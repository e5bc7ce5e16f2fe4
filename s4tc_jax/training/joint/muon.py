"""Joint training's optimiser: by default Muon for the stencils' matrices, and Adam for the rest."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from s4tc_jax.classifiers.optimizer import Optimizer, transformation
from s4tc_jax.scalespace.pyramid import Params

DEFAULT = Optimizer("muon", 1e-2, "linear")
TUNED = {"weight_decay": 0.1, "adam_b2": 0.99, "consistent_rms": 0.2, "ns_steps": 4, "preconditioning": "aol"}
Weights = list[tuple[Params, Params]]  # each stage's classifier's, and its stencil's


def _groups(weights: Weights) -> tuple[list[int], list[list[int]]]:
    """Leaves by number: those for Adam, and Muon's matrices by their shape or its transpose."""
    groups = defaultdict(list)
    for number, (path, leaf) in enumerate(jax.tree.leaves_with_path(weights)):
        groups[tuple(sorted(leaf.shape)) if path[1].idx == 1 and leaf.ndim == 2 else ()].append(number)
    return groups.pop(()), list(groups.values())


def _lying(matrix: Array, like: Array) -> Array:
    return matrix.T if len(like) > like.shape[1] else matrix


def _packed(weights: Weights) -> tuple[Array, list[Array]]:
    leaves, (rest, groups) = jax.tree.leaves(weights), _groups(weights)
    stacks = [jnp.stack([_lying(leaves[i], leaves[i]) for i in group]) for group in groups]
    return jnp.concatenate([leaves[i].ravel() for i in rest]), stacks


def _unpacked(packed: tuple[Array, list[Array]], like: Weights) -> Weights:
    (leaves, structure), (rest, groups), (vector, stacks) = jax.tree.flatten(like), _groups(like), packed
    for i in rest:
        leaves[i], vector = vector[: leaves[i].size].reshape(leaves[i].shape), vector[leaves[i].size :]
    for group, stack in zip(groups, stacks, strict=True):
        for i, matrix in zip(group, stack, strict=True):
            leaves[i] = _lying(matrix, leaves[i])
    return jax.tree.unflatten(structure, leaves)


def optimizer_for(chosen: Any, steps: Any) -> Any:
    """The optax transformation of `config.optimizer`, for a run of this many steps. It clips gradients."""
    import optax

    if not (isinstance(chosen := chosen or DEFAULT, Optimizer) and chosen.kind == "muon"):
        return optax.chain(optax.clip_by_global_norm(1), transformation(chosen, DEFAULT, steps))

    def layout(packed: Any) -> Any:
        return None, [optax.contrib.MuonDimensionNumbers(1, 2)] * len(packed[1])

    options = TUNED | {"muon_weight_dimension_numbers": layout} | dict(chosen.options)
    muon = transformation(replace(chosen, options=tuple(options.items())), DEFAULT, steps)
    muon = optax.chain(optax.clip_by_global_norm(1), muon)

    # Matrices of one shape go as one stack, which halves the time to compile a step.
    def update(slopes: Weights, state: Any, weights: Weights) -> tuple[Weights, Any]:
        updates, state = muon.update(_packed(slopes), state, _packed(weights))
        return _unpacked(updates, weights), state

    return optax.GradientTransformation(lambda weights: muon.init(_packed(weights)), update)
