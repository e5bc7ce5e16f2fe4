"""Room for the arrays of a run: the device for the first few, then memory, then a temporary file."""

import math
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property
from typing import IO, Any

import jax
import numpy as np

from s4tc_jax.errors import InputError

Slot = Callable[[], Any]  # opens the array; pages on disk count as memory only while it is open


class ArrayStore:
    def __init__(self, memory: int = 2**27) -> None:
        self._memory, self._end = memory, 0
        # A CPU has no memory of its own. Half of an accelerator's is left for tables and for working.
        self._device = (jax.devices()[0].memory_stats() or {}).get("bytes_limit", 0) // 2
        self._shared = not self._device

    def claim_device(self, size: int) -> bool:
        """Whether this many more bytes may stay on the device."""
        if size > (self._memory if self._shared else self._device):
            return False
        self._device -= size
        self._memory -= size if self._shared else 0
        return True

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so that even a killed run leaves nothing behind."""
        return tempfile.TemporaryFile()

    def reserve(self, shape: tuple[int, ...], dtype: Any) -> Slot:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size <= self._memory:
            self._memory -= size
            array = np.empty(shape, dtype)
            return lambda: array
        if shutil.disk_usage(tempfile.gettempdir()).free < 2 * size:
            raise InputError(f"{tempfile.gettempdir()} is full; set TMPDIR to a folder with more room")
        start, self._end = self._end, self._end + size + -size % 4096
        return lambda: np.memmap(self._file, dtype, "r+", start, shape).view(np.ndarray)

    def put(self, array: Any) -> Slot:
        slot = self.reserve(array.shape, array.dtype)
        slot()[...] = array
        return slot
