"""Runs many calls at once: on threads of this process, or on a dask cluster."""

import itertools
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from s4tc_jax.errors import InputError

# Yields `function(shared, item)` for each item in order, where `shared` was sent to each worker once.
Workers = Callable[[Callable[[Any, Any], Any], Iterable[Any]], Iterator[Any]]
AHEAD = 1024  # tasks that a scheduler holds at a time
WAIT = 30  # seconds, for a scheduler to answer and for its first worker


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(submit: Callable[[Any], Any], items: Iterable[Any], ahead: int) -> Iterator[Any]:
    """The results of the futures that `submit` makes, of which only so many exist at once."""
    futures = map(submit, items)
    pending = deque(itertools.islice(futures, ahead))
    try:
        while pending:
            result = pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
            yield result
    finally:
        for future in pending:
            future.cancel()


def in_threads(function: Callable[[Any], Any], items: Iterable[Any], threads: int) -> Iterator[Any]:
    """Yields `function(item)` for each item in order. A single item stays on the caller's thread."""
    items = list(items)
    if len(items) < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from _in_order(lambda item: pool.submit(function, item), items, 2 * threads)


@contextmanager
def threads_for(shared: Any, threads: int) -> Iterator[Workers]:
    """Workers in this process."""
    yield lambda function, items: in_threads(partial(function, shared), items, threads)


class ClusterError(InputError):
    """The cluster failed, and no input is at fault."""


@contextmanager
def cluster_for(
    shared: Any, count: int | None, address: str | None, setup: Callable[[], None]
) -> Iterator[Workers]:
    """Workers in `count` new processes, or the scheduler's at `address`. Each task first calls `setup`."""
    try:
        import dask
        import distributed
    except ImportError:
        raise InputError("--workers and --scheduler need dask: pip install 's4tc-jax[dask]'") from None

    def run(function: Callable[[Any, Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        # A closure keeps dask from searching the item for tasks of its own.
        def submit(item: Any) -> Any:
            return client.submit(partial(_call, setup, function, item), sent, pure=False)

        try:
            yield from _in_order(submit, items, AHEAD)
        except distributed.KilledWorker:
            raise ClusterError("one task killed several workers, which may have too little memory") from None
        except distributed.CancelledError:
            raise ClusterError("the scheduler was lost; run the same command again to resume") from None

    with ExitStack() as stack:
        try:
            if address is None:
                quiet: Any = {f"distributed.{node}.http.routes": [] for node in ("scheduler", "worker")}
                stack.enter_context(dask.config.set(quiet))
                address = stack.enter_context(_local_cluster(distributed, count))
            client = stack.enter_context(distributed.Client(address, timeout=WAIT, set_as_default=False))
            client.wait_for_workers(1, WAIT)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"--scheduler {address}: no scheduler with a worker answers ({error})"
            ) from None
        # As a task's result it goes to each worker once, and is made again if all who hold it die.
        sent = client.submit(partial(_same, shared), pure=False)
        yield run


def _local_cluster(distributed: Any, count: int | None) -> Any:
    """It listens on loopback alone. dask always opens an HTTP port, which here serves nothing."""
    return distributed.LocalCluster(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,  # or a worker would pause for memory that dask cannot spill
        silence_logs=logging.CRITICAL,
    )


def _same(shared: Any) -> Any:
    return shared


def _call(setup: Callable[[], None], function: Callable[[Any, Any], Any], item: Any, shared: Any) -> Any:
    setup()
    return function(shared, item)
