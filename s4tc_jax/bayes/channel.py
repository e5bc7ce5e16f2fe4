"""The channel Q(y|x), a row per true class, and what it says about single sites."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from s4tc_jax.errors import InputError
from s4tc_jax.metrics import confusion

Channel = Float[np.ndarray, "X Y"]
Map = Int[np.ndarray, "*space"]
PerClass = Float[np.ndarray, "*space X"]

FLOOR = 1e-3  # No measured channel is trusted to rule a class out: a zero is only a confusion not yet seen.


def normalise(counts: Any) -> Any:
    """Scales the last axis of a NumPy or JAX array to sum to one. Rows of zeros stay as they are."""
    total = counts.sum(-1, keepdims=True)
    return counts / counts.__array_namespace__().where(total > 0, total, 1)


def count_labels(maps: Iterable[Map], n_labels: int) -> Int[np.ndarray, "maps Y"]:
    """How often each map holds each label, `(maps, n_labels)`."""
    return np.stack([np.bincount(labels[labels >= 0], minlength=n_labels) for labels in maps])


def count_confusion(predicted: Sequence[Map], truths: Sequence[Map], n_classes: int) -> Channel:
    """The counts `(X, X)` of pairs of maps. A label that they never show is taken as right."""
    pairs = zip(truths, predicted, strict=True)
    counts = np.sum([confusion(true, labels, n_classes)[:, :-1] for true, labels in pairs], 0)
    if not counts.any():
        raise InputError("no site of the calibration pairs has both a predicted and a true label")
    return counts + np.diag(~counts.any(0))


def label_likelihood(labels: Map, channel: Channel) -> PerClass:
    """Q(y|x) at each site, `(*space, X)`, scaled to sum to one over x. Void sites hold zeros."""
    table = normalise(normalise(channel.T) + FLOOR / len(channel)).astype(np.float32)
    return np.pad(table, ((0, 1), (0, 0)))[labels]


def word_likelihood(words: Int[np.ndarray, "*space F"], channels: Sequence[Channel]) -> PerClass:
    """The naive-Bayes likelihood `(*space, X)` of F code words at each site, each with its own channel."""
    each = [label_likelihood(words[..., f], channel) for f, channel in enumerate(channels)]
    return normalise(np.prod(each, axis=0))


def own_classes(channel: Channel) -> Int[np.ndarray, " Y"]:
    """The class that each label stands for by itself, `(Y,)`: the one it names, or else its likeliest."""
    return np.arange(len(channel)) if _names_classes(channel) else channel.argmax(0)


def hedged(channel: Channel, seen: Float[np.ndarray, " Y"], hedge: float) -> Channel:
    """The channel `(X, Y)` with a share `hedge` of a plain one, as accurate, that errs to labels `seen`.

    Patchy errors give a row as many independent samples as it has patches, often a handful, however many
    pixels were counted. An empty row is taken from the plain channel. Labels that name no classes have none.
    """
    if not _names_classes(channel):
        return channel
    known, identity = channel.sum(1) > 0, np.eye(len(channel))
    accuracy = np.diag(channel)[known].mean()
    plain = accuracy * identity + (1 - accuracy) * normalise((normalise(seen) + FLOOR) * (1 - identity))
    return normalise(np.where(known[:, None], (1 - hedge) * channel + hedge * plain, plain))


def _names_classes(channel: Channel) -> bool:
    """Whether label i means class i, which a square channel that beats chance is taken to show."""
    return len(channel) == len(channel.T) and channel.trace() >= 1.2
