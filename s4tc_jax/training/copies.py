"""Mirrored and rescaled copies of the training files."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Array

from s4tc_jax.data.dataset import Example, Input
from s4tc_jax.data.statistics import class_counts
from s4tc_jax.inference.preprocessing import resampled
from s4tc_jax.keys import generator
from s4tc_jax.training.config import Config


def _copy(example: Example, mirrored: bool, zoom: float, anchor: np.ndarray) -> Example:
    """It keeps its size, and so its compiled programs. Where it shrinks, the border is reflected and void."""

    def positions(space: tuple[int, ...]) -> list[np.ndarray]:
        axes = [
            fixed * (n - 1) + (np.arange(n) - fixed * (n - 1)) / zoom
            for n, fixed in zip(space, anchor, strict=False)
        ]
        return [*axes[:-1], axes[-1][:: -1 if mirrored else 1]]

    def moved(values: np.ndarray) -> np.ndarray:
        sides = zip(positions(values.shape[:-1]), values.shape, strict=False)
        inside = [(n - 1 - abs(n - 1 - abs(axis))).clip(0, n - 1) for axis, n in sides]
        result = resampled(values, inside)
        return (result if values.dtype.kind == "f" else result.round()).astype(values.dtype)

    def source() -> Input:
        original = example.input()
        given = None if original.given is None else moved(original.given)
        valid = (
            None if original.valid is None else moved(original.valid[..., None].astype("f4"))[..., 0] > 0.999
        )
        return original._replace(values=moved(original.values), given=given, valid=valid)

    def labels() -> np.ndarray:
        original = example.labels()
        sides = zip(positions(original.shape), original.shape, strict=True)
        nearest = [axis.round().astype(int).clip(-1, n) + 1 for axis, n in sides]
        return np.pad(original, 1, constant_values=-1)[np.ix_(*nearest)]

    return replace(example, input=source, labels=labels)


def with_copies(
    key: Array, examples: Sequence[Example], counts: np.ndarray, config: Config
) -> tuple[list[Example], np.ndarray]:
    """Each example followed by its copies, and all their pixels as `(files, classes)`."""
    files, rows, random = [], [], generator(key)
    for example, row in zip(examples, counts, strict=True):
        files.append(example)
        rows.append(row)
        for number in range(config.copies):
            zoom = config.zoom ** random.uniform(-1, 1)
            files.append(_copy(example, number % 2 == 0, zoom, random.random(3)))
            rows.append(class_counts(files[-1].labels(), len(row)))
    return files, np.stack(rows)
