"""Where a CPU and an accelerator want the same result computed differently."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

BATCH = 8  # calls that an accelerator makes as one
T = TypeVar("T")

_PLATFORM = jax.make_user_context(None)


def forms_for(platform: str) -> AbstractContextManager[None]:
    """Within this context, programs take the form that suits "cpu", "gpu" or "tpu", wherever they run."""
    return _PLATFORM(platform)


def on_cpu() -> bool:
    """Whether programs take the CPU's form."""
    return (_PLATFORM.value or jax.default_backend()) == "cpu"


def barrier(values: T) -> T:
    """Returns any pytree as it is. A CPU computes it once, where fusion would defeat its vector units."""
    return jax.lax.optimization_barrier(values) if on_cpu() else values


def mapped(function: Callable[[Any], T], batch: Any) -> T:
    """`function` along a pytree's first axis. A CPU takes one at a time, as its batched gathers are slow."""
    return jax.lax.map(function, batch) if on_cpu() else jax.vmap(function)(batch)


def in_batches(function: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """Yields `function(*call)` for each call. An accelerator stacks neighbouring calls of one shape."""
    if on_cpu():
        yield from itertools.starmap(function, calls)
        return
    for _, alike in itertools.groupby(calls, lambda call: jax.tree.map(jnp.shape, call)):
        while batch := list(itertools.islice(alike, BATCH)):
            yield from _unstacked(jax.vmap(function)(*_stacked(batch)), len(batch))


@jax.jit
def _stacked(trees: list[T]) -> T:
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


@jax.jit(static_argnums=1)
def _unstacked(tree: T, count: int) -> list[T]:
    return [jax.tree.map(lambda leaf, i=i: leaf[i], tree) for i in range(count)]
