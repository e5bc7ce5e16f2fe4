"""Class-balanced samples of labelled pixels, disjoint from stage to stage."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from s4tc_jax.inference.preprocessing import slabs

SCARCE = 100  # a class that cannot give each stage this many pixels gives the same ones to all


class Sample(NamedTuple):
    """One stage's pixels, in order of file."""

    files: np.ndarray
    pixels: np.ndarray  # (n, ndim)
    labels: np.ndarray

    def of_file(self, file: int) -> slice:
        return slice(*np.searchsorted(self.files, [file, file + 1]))


def _locate(labels: np.ndarray, wanted: np.ndarray, ranks: np.ndarray) -> np.ndarray:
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
    random: np.random.Generator,
    masks: Sequence[Callable[[], np.ndarray]],
    counts: np.ndarray,
    per_class: int,
    stages: int,
) -> list[Sample]:
    """Every pixel of a class is equally likely. `counts` has each mask's pixels by class."""
    drawn = []
    for label, ends in enumerate(counts.cumsum(0).T):
        total = int(ends[-1])
        order = random.choice(total, min(total, per_class * stages), replace=False)
        scarce = total < min(SCARCE, per_class) * stages
        for stage, ranks in enumerate(
            [order[:per_class]] * stages if scarce else np.array_split(order, stages)
        ):
            files = np.searchsorted(ends, ranks, "right")
            drawn.append(
                np.stack(np.broadcast_arrays(stage, files, label, ranks - (ends - counts[:, label])[files]))
            )
    table = np.concatenate(drawn, 1)
    stage_of, files, labels, ranks = table[:, np.argsort(table[1], kind="stable")]
    bounds = np.searchsorted(files, np.arange(len(masks) + 1))
    pixels = np.concatenate(
        [
            _locate(mask(), labels[a:b], ranks[a:b])
            for mask, a, b in zip(masks, bounds, bounds[1:], strict=False)
            if b > a
        ]
    )
    return [Sample(files[own], pixels[own], labels[own]) for own in stage_of == np.arange(stages)[:, None]]


def balanced(random: np.random.Generator, labels: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Shuffled rows from those allowed, with every class repeated or thinned to the same number."""
    each = max(1, round(np.bincount(labels).max() * allowed.mean()))
    classes = [np.flatnonzero(allowed & (labels == label)) for label in np.unique(labels[allowed])]
    return random.permutation(np.concatenate([np.resize(random.permutation(rows), each) for rows in classes]))
