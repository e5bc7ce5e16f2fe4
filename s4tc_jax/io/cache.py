"""Features and fitted stages on disk, shared by the runs of a sweep.

An entry's name is a hash of its input, its settings and the code that computes it. A change
of data, settings or code therefore makes another name, and no entry can go stale.
"""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from s4tc_jax.io.atomic import atomic

Arrays = dict[str, np.ndarray]


def digest(arrays: Iterable[np.ndarray], text: str = "") -> str:
    """A hash of some arrays' shapes, types and values, and of a text."""
    total = hashlib.sha256(text.encode())
    for array in arrays:
        total.update(f"{array.shape}{array.dtype}".encode())
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()


def remembered(folder: Path, key: str, compute: Callable[[], Arrays]) -> Arrays:
    """The named arrays that `compute` gives, read from the folder if it has them under this key."""
    path = folder / f"{key}.safetensors"
    if path.exists():
        return load_file(path)
    arrays = compute()
    with atomic(path) as temporary:
        # safetensors' own writer would make the file private to its owner.
        temporary.write_bytes(save({name: np.asarray(own, order="C") for name, own in arrays.items()}))
    return arrays
