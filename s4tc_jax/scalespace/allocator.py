"""Lets a process reuse the memory that XLA frees."""

import ctypes
import platform

TRIM_THRESHOLD, MMAP_THRESHOLD, ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """glibc returns each large array to the kernel, and faulting one in costs more than filtering it.

    This changes the whole process, so the commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        for option, value in ((TRIM_THRESHOLD, 2**30), (MMAP_THRESHOLD, 2**30), (ARENA_MAX, 1)):
            mallopt(option, value)
