"""Class-balanced samples of labelled pixels, and folds of files."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array

from s4tc_jax.keys import generator
from s4tc_jax.slabs import slabs

GOLDEN = (5**0.5 - 1) / 2


class Sample(NamedTuple):
    """One stage's pixels, in order of file."""

    files: np.ndarray
    pixels: np.ndarray  # (n, ndim)
    labels: np.ndarray

    def of_file(self, file: int) -> slice:
        """The rows that lie in one file."""
        return slice(*np.searchsorted(self.files, [file, file + 1]))


def locate(labels: np.ndarray, wanted: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Where the `ranks[i]`-th pixel of class `wanted[i]` lies."""
    pixels, ranks = np.zeros((len(ranks), labels.ndim), int), ranks.copy()
    for rows in slabs(labels.shape):
        for label in np.unique(wanted):
            found, asked = np.flatnonzero(labels[rows] == label), wanted == label
            here = asked & (ranks >= 0) & (ranks < len(found))
            pixels[here] = np.stack(np.unravel_index(found[ranks[here]], labels[rows].shape), 1)
            pixels[here, 0] += rows.start
            ranks[asked] -= len(found)
    return pixels


def draw(
    key: Array, masks: Sequence[Callable[[], np.ndarray]], counts: np.ndarray, per_class: int, stages: int
) -> list[Sample]:
    """A sample for each stage, which does not depend on how many follow. `counts` is `(masks, classes)`.

    The stages take turns at one walk through each class's pixels, in steps of the golden ratio. So samples
    are evenly spread, and disjoint until a class has been used up.
    """
    drawn = []
    for label, (start, ends) in enumerate(
        zip(generator(key).random(counts[0].shape), counts.cumsum(0).T, strict=True)
    ):
        total = max(1, int(ends[-1]))
        step = next(n for n in range(int(GOLDEN * total), 2 * total) if math.gcd(n, total) == 1)
        stage, turn = np.indices((stages, min(ends[-1], per_class))).reshape(2, -1)
        ranks = (int(start * total) + step * (stage * per_class + turn)) % total
        files = np.searchsorted(ends, ranks, "right")
        drawn.append(
            np.stack(np.broadcast_arrays(stage, files, label, ranks - (ends - counts[:, label])[files]))
        )
    table = np.concatenate(drawn, 1)
    stage_of, files, labels, ranks = table[:, np.argsort(table[1], kind="stable")]
    bounds = np.searchsorted(files, np.arange(len(masks) + 1))
    spans = zip(masks, bounds, bounds[1:], strict=False)
    pixels = np.concatenate([locate(mask(), labels[a:b], ranks[a:b]) for mask, a, b in spans if b > a])
    return [Sample(files[own], pixels[own], labels[own]) for own in stage_of == np.arange(stages)[:, None]]


def balanced(key: Array, labels: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Shuffled rows from those `allowed` of `(n,)`, with every class repeated or thinned to one size."""
    random, each = generator(key), max(1, round(np.bincount(labels).max() * allowed.mean()))
    classes = [np.flatnonzero(allowed & (labels == label)) for label in np.unique(labels[allowed])]
    return random.permutation(np.concatenate([np.resize(random.permutation(rows), each) for rows in classes]))


def deal(key: Array, groups: np.ndarray, folds: int) -> np.ndarray:
    """A fold for each of the `(files,)` ascending groups. Neighbours part, which keeps folds alike."""
    hands = np.tile(np.arange(folds), (groups[-1] // folds + 1, 1))
    return generator(key).permuted(hands, axis=1).ravel()[groups]
