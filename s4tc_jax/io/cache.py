"""Appearance features on disk, shared by the runs of a sweep.

An entry's name is a hash of the pixels, the feature set's weights and the program that computes it. A change
of data, settings or code therefore makes another name, and no entry can go stale.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from s4tc_jax.io.atomic import atomic


def digest(arrays: Iterable[np.ndarray], text: str = "") -> str:
    """A hash of some arrays' shapes, types and values, and of a text."""
    total = hashlib.sha256(text.encode())
    for array in arrays:
        total.update(f"{array.shape}{array.dtype}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def remembered(folder: Path, key: str, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    """The arrays that `compute` gives, read from the folder if they were computed under this key before."""
    path = folder / f"{key}.safetensors"
    if path.exists():
        return [array for _, array in sorted(load_file(path).items())]
    arrays = compute()
    with atomic(path) as temporary:
        # safetensors' own writer would make the file private to its owner.
        temporary.write_bytes(
            save({f"{i:04}": np.ascontiguousarray(array) for i, array in enumerate(arrays)})
        )
    return arrays
