"""What the benchmarks share: timing, peak memory (on Linux), and rows of Markdown."""

import ctypes
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax


class Timing(NamedTuple):
    result: Any
    first: float  # seconds, with any compilation
    median: float
    megabytes: float  # the most that the process grew by, with any compilation


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    cpu_seconds: float


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text())[1] if info.exists() else platform.processor()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return f"{name}, {cores} core(s), JAX {jax.__version__} on {jax.devices()[0].device_kind}"


def _megabytes(field: str, status: str | None = None) -> float:
    return (
        int(re.search(rf"{field}:\s*(\d+)", status or Path("/proc/self/status").read_text())[1]) * 1024 / 1e6
    )


def timed(work: Callable[[], Any], repeats: int = 5) -> Timing:
    """With no repeats the one run is the median, for peers that are slow and compile nothing."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    seconds, before = [], _megabytes("VmRSS")
    for _ in range(1 + repeats):
        result = None
        start = time.perf_counter()
        result = jax.block_until_ready(work())
        seconds.append(time.perf_counter() - start)
    return Timing(result, seconds[0], statistics.median(seconds[1:] or seconds), _megabytes("VmHWM") - before)


def s4tc(*arguments: object) -> Cost:
    """Runs a command in a new process, on Linux. Its own peak is read, as `getrusage` counts the parent's."""
    program = "from s4tc_jax.cli.main import main; main(); print(open('/proc/self/status').read())"
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])  # the children's
    return Cost(time.perf_counter() - start, _megabytes("VmHWM", done.stdout) / 1e3, cpu_seconds)


@contextmanager
def nothing_compiled() -> Iterator[None]:
    """Commands that start within it find an empty cache."""
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, XDG_CACHE_HOME=empty):
        yield


def row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
