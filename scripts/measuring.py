"""What the benchmarks share: timing, peak memory, and rows of Markdown."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax


class Timing(NamedTuple):
    result: Any
    first: float  # seconds, with any compilation
    median: float


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text())[1] if info.exists() else platform.processor()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    return f"{name}, {cores} core(s), JAX {jax.__version__} on {jax.devices()[0].device_kind}"


def timed(work: Callable[[], Any], repeats: int = 5) -> Timing:
    """With no repeats the one run is the median, for peers that are slow and compile nothing."""
    seconds = []
    for _ in range(1 + repeats):
        result = None
        start = time.perf_counter()
        result = jax.block_until_ready(work())
        seconds.append(time.perf_counter() - start)
    return Timing(result, seconds[0], statistics.median(seconds[1:] or seconds))


def s4tc(*arguments: object) -> Cost:
    """Runs a command in a new process, on Linux. Its own peak is read, as `getrusage` counts the parent's."""
    program = "from s4tc_jax.cli.main import main; main(); print(open('/proc/self/status').read())"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - start, int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) * 1024 / 1e9)


def row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    print("|---" * len(titles) + "|")
