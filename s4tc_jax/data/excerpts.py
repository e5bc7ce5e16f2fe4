"""Examples cut from an image that stays on disk, around what is labelled."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from s4tc_jax.data.dataset import Example, Input
from s4tc_jax.data.statistics import class_counts
from s4tc_jax.io.coding import Coding
from s4tc_jax.io.mask_pieces import Mask
from s4tc_jax.slabs import Box, boxes, shifted

SIDES = {1: (2**16, 2**10), 2: (512, 64), 3: (96, 16)}  # of what an excerpt labels, and of its margin
PIXELS = 2**26  # the most that training takes from one file


def excerpts(
    name: str, source: Callable[[], Input], mask: Mask, coding: Coding, all_of_it: bool
) -> list[Example]:
    """An example for each box that holds labels, with a void margin for context. They have one size.

    Unless `all_of_it` is asked for, a file with very many labels gives an even selection for each class.
    """
    side, margin = SIDES[len(mask.shape)]
    cores = boxes(mask.shape, [side] * len(mask.shape))
    counts = np.array([class_counts(mask.labels(coding, core), coding.n_classes) for core in cores])
    chosen, most = np.flatnonzero(counts.any(1)), PIXELS // side ** len(mask.shape)
    if len(chosen) > most and not all_of_it:
        holding = [np.flatnonzero(own) for own in counts.T if own.any()]
        chosen = np.unique(
            np.concatenate([own[:: math.ceil(len(own) * len(holding) / most)] for own in holding])
        )

    def example(core: Box) -> Example:
        sizes = np.minimum(mask.shape, side + 2 * margin)
        corner = np.clip([own.start - margin for own in core], 0, mask.shape - sizes)
        window = tuple(map(slice, corner.tolist(), (corner + sizes).tolist()))
        labels = np.full(sizes, -1, np.int16)
        labels[shifted(core, window)] = mask.labels(coding, core)
        place = ",".join(str(own.start) for own in core)
        return Example(f"{name}@{place}", partial(_cut, source, window), partial(_unpacked, *_packed(labels)))

    return [example(cores[number]) for number in chosen]


def _cut(source: Callable[[], Input], window: Box) -> Input:
    whole = source()
    valid = None if whole.valid is None else np.asarray(whole.valid[window])
    return whole._replace(values=np.asarray(whole.values[window]), valid=valid)


def _packed(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Runs of equal labels, which take little memory however many excerpts there are."""
    flat = labels.ravel()
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
    return flat[starts], np.diff(starts, append=flat.size).astype(np.int32), labels.shape


def _unpacked(labels: np.ndarray, lengths: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return labels.repeat(lengths).reshape(shape)
