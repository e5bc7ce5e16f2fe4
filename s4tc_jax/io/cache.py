"""Appearance features on disk, shared by the runs of a sweep.

An entry's name is a hash of the pixels, the feature set's weights and the program that computes it. A change
of data, settings or code therefore makes another name, and no entry can go stale.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from s4tc_jax.io.atomic import atomic


def digest(arrays: Iterable[np.ndarray], text: str = "") -> str:
    total = hashlib.sha256(text.encode())
    for array in arrays:
        total.update(f"{array.shape}{array.dtype}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def remembered(folder: Path, key: str, compute: Callable[[], list[np.ndarray]]) -> list[np.ndarray]:
    path = folder / f"{key}.safetensors"
    if path.exists():
        return [array for _, array in sorted(load_file(path).items())]
    arrays = compute()
    with atomic(path) as temporary:
        save_file({f"{i:04}": np.ascontiguousarray(array) for i, array in enumerate(arrays)}, temporary)
    return arrays
