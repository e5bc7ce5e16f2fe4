"""Saves a training's state, so that a killed run resumes."""

from pathlib import Path
from typing import TypeVar

import jax
import numpy as np
from safetensors.numpy import load, save

from s4tc_jax.io.atomic import atomic

T = TypeVar("T")


def store(path: Path, state: T) -> None:
    """Writes a pytree of arrays and numbers, whole or not at all."""
    with atomic(path) as temporary:
        temporary.write_bytes(
            save({str(i): np.asarray(own, order="C") for i, own in enumerate(jax.tree.leaves(state))})
        )


def restore(path: Path, like: T) -> T:
    """Reads a pytree with the structure and the types of another."""
    arrays, (leaves, structure) = load(path.read_bytes()), jax.tree.flatten(like)
    saved = [arrays[str(i)] for i in range(len(leaves))]
    return jax.tree.unflatten(
        structure,
        [
            jax.device_put(new) if isinstance(old, jax.Array) else new[()]
            for old, new in zip(leaves, saved, strict=True)
        ],
    )
