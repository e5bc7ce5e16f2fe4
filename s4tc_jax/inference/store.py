"""Room for the arrays of a run: an accelerator for the first few, then memory, then a temporary file."""

import math
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import IO, Any

import jax
import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.slabs import Box, shape_of

Slot = Callable[[], Any]  # opens the array; pages on disk count as memory only while it is open


class ArrayStore:
    """An allocator. A slot's room is free again once nothing refers to the slot."""

    def __init__(self, memory: int = 2**27) -> None:
        # A CPU has no memory of its own. Half of an accelerator's is left for tables and for working.
        device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", 0) // 2
        self._room, self._near = {"memory": memory, "device": device}, "device" if device else "memory"
        self._end = 0
        self._freed: dict[int, list[int]] = defaultdict(list)  # places in the file, by size

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so that even a killed run leaves nothing behind."""
        return tempfile.TemporaryFile()

    def _held(self, array: Any, place: str) -> Slot:
        def slot() -> Any:
            return array

        self._give(place, -array.nbytes)
        weakref.finalize(slot, self._give, place, array.nbytes)
        return slot

    def _give(self, place: str, size: int) -> None:
        self._room[place] += size

    def reserve(self, shape: tuple[int, ...], dtype: Any) -> Slot:
        """A slot for a NumPy array that the caller fills."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= self._room["memory"]:
            return self._held(np.empty(shape, dtype), "memory")
        if not self._freed[size]:
            if shutil.disk_usage(tempfile.gettempdir()).free < 2 * size:
                raise InputError(f"{tempfile.gettempdir()} is full; set TMPDIR to a folder with more room")
            self._freed[size].append(self._end)
            self._end += size + -size % 4096
        start = self._freed[size].pop()

        def slot() -> np.ndarray:
            return np.memmap(self._file, dtype, "r+", start, shape).view(np.ndarray)

        weakref.finalize(slot, self._freed[size].append, start)
        return slot

    def put(self, array: Any) -> Slot:
        """A slot that holds this array, on the device while there is room."""
        if array.nbytes <= self._room[self._near]:
            return self._held(jax.device_put(array) if isinstance(array, np.ndarray) else array, self._near)
        slot = self.reserve(array.shape, array.dtype)
        slot()[...] = jax.device_get(array)
        return slot


def on_device(array: Any, box: Box = ()) -> jax.Array:
    """All of an array or a box of it, from wherever it is kept. Boxes of one size share a program."""
    if isinstance(array, np.ndarray):
        return jax.device_put(array[box])
    sizes = (*shape_of(box), *array.shape[len(box) :])
    if sizes == array.shape:
        return array
    corner = [side.start for side in box] + [0] * (array.ndim - len(box))
    return jax.lax.dynamic_slice(array, jax.device_put(corner), sizes)
