"""The wall time and the memory that a run takes."""

import ctypes
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PROCESS = Path("/proc/self")


@contextmanager
def measured() -> Iterator[dict[str, float | None]]:
    """Yields a dict that gains the block's `wall_seconds`, and the process's `peak_megabytes` during it.

    Only Linux can measure a peak afresh for each run of a sweep; elsewhere it is None.
    """
    cost: dict[str, float | None] = {"peak_megabytes": None}
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or memory that an earlier run freed would count
    with suppress(OSError):
        (PROCESS / "clear_refs").write_text("5")  # resets the peak
    start = time.perf_counter()
    yield cost
    cost["wall_seconds"] = time.perf_counter() - start
    with suppress(OSError):
        for kilobytes in re.findall(r"VmHWM:\s*(\d+)", (PROCESS / "status").read_text()):
            cost["peak_megabytes"] = int(kilobytes) * 1024 / 1e6
