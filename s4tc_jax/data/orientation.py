"""Turning scans so that their axes point the same way. Orientations are in nibabel's codes, such as "LPS"."""

import numpy as np

from s4tc_jax.data.dataset import Example, Input

LINES = {"R": 0, "L": 0, "A": 1, "P": 1, "S": 2, "I": 2}


def _order(own: str | None, target: str | None) -> list[int] | None:
    """The stored axis for each of the target's. None if either is unknown, or they span other planes."""
    have, want = ([LINES[letter] for letter in codes or ""] for codes in (own, target))
    return [have.index(line) for line in want] if have and sorted(have) == sorted(want) else None


def reoriented(array: np.ndarray, own: str | None, target: str | None) -> np.ndarray:
    """A view of `(*space, ...)` whose axes point as `target` says."""
    if not (own and target and (order := _order(own, target))):
        return array
    flipped = tuple(axis for axis, stored in enumerate(order) if own[stored] != target[axis])
    return np.flip(np.moveaxis(array, order, range(len(order))), flipped)


def reoriented_input(source: Input, target: str | None) -> Input:
    """The same for all of an input's arrays, and for its spacing."""
    if not (order := _order(source.orientation, target)):
        return source
    arrays = {
        name: reoriented(array, source.orientation, target)
        for name in ("values", "given", "valid")
        if (array := getattr(source, name)) is not None
    }
    spacing = source.spacing and tuple(source.spacing[axis] for axis in order)
    return source._replace(spacing=spacing, orientation=target, **arrays)  # type: ignore[arg-type]


def reoriented_example(example: Example, own: str | None, target: str | None) -> Example:
    """The same for an example whose file is stored in the orientation `own`."""
    return Example(
        example.name,
        lambda: reoriented_input(example.input(), target),
        lambda: reoriented(example.labels(), own, target),
    )
