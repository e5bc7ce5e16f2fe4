"""The channel Q(y|x), a row per true class, and what it says about single sites.

Throughout this package a map of labels holds class numbers from 0, and −1 where a site is void.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float, Int

from s4tc_jax.bayes.inversion import invert_channel

FLOOR = 1e-3  # No measured channel is trusted to rule a class out: a zero is only a confusion not yet seen.


def rates(counts: np.ndarray) -> np.ndarray:
    """Scales the last axis to sum to one, leaving zeros as they are."""
    total = counts.sum(-1, keepdims=True)
    return (counts / np.where(total > 0, total, 1)).astype(np.float32)


def count_pairs(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]], shape: tuple[int, int]
) -> Int[np.ndarray, "X Y"]:
    """How often each true class was observed as each label, over (observed, true) maps."""
    counts = np.zeros(shape[0] * shape[1], np.int64)
    for observed, true in pairs:
        both = (observed >= 0) & (true >= 0)
        counts += np.bincount(true[both].astype(np.int64) * shape[1] + observed[both], minlength=counts.size)
    return counts.reshape(shape)


def count_labels(maps: Iterable[np.ndarray], n_labels: int) -> Int[np.ndarray, "maps Y"]:
    return np.stack([np.bincount(labels[labels >= 0], minlength=n_labels) for labels in maps])


def class_shares(maps: Sequence[np.ndarray], channel: Float[np.ndarray, "X Y"]) -> Float[np.ndarray, " X"]:
    """Each true class's share of all the sites, from their observations alone."""
    return np.asarray(invert_channel(rates(count_labels(maps, channel.shape[1]).sum(0)), channel))


def label_likelihood(
    labels: Int[np.ndarray, "*space"], channel: Float[np.ndarray, "X Y"]
) -> Float[np.ndarray, "*space X"]:
    """Q(y|x) at each site, scaled to sum to one over x. Void sites hold zeros."""
    table = rates(rates(channel.T) + FLOOR / len(channel))
    return np.vstack([table, np.zeros_like(table[:1])])[labels]


def word_likelihood(
    words: Int[np.ndarray, "*space F"], channels: Sequence[np.ndarray]
) -> Float[np.ndarray, "*space X"]:
    """The naive-Bayes likelihood of a tuple of code words, each with its own channel."""
    return rates(
        np.prod([label_likelihood(words[..., f], channel) for f, channel in enumerate(channels)], axis=0)
    )


def probability_likelihood(
    probabilities: Float[np.ndarray, "*space X"], usual: Float[np.ndarray, " X"]
) -> Float[np.ndarray, "*space X"]:
    """A classifier's probabilities with its own prior, their `usual` mean, divided out."""
    floor = FLOOR / len(usual)
    return rates(rates(probabilities / (usual + floor)) + floor)


def error_rate(channel: Float[np.ndarray, "X Y"], shares: Float[np.ndarray, " X"]) -> float:
    """How often the likeliest class of a single observation is wrong."""
    joint = shares[:, None] * channel
    return float(joint.sum() - joint[channel.argmax(0), np.arange(channel.shape[1])].sum())


def hedged(
    channel: Float[np.ndarray, "X Y"], seen: Float[np.ndarray, " Y"], doubt: float
) -> Float[np.ndarray, "X Y"]:
    """The channel mixed with a plain one that is as accurate and errs towards the labels often `seen`.

    Patchy errors give a row as many independent samples as it has patches, often a handful, however many
    pixels were counted. An empty row is taken from the plain channel. Nothing is done unless the labels name
    the classes, which a square channel that beats chance is taken to show.
    """
    known = channel.sum(1) > 0
    if len(channel) != len(channel.T) or (accuracy := np.diag(channel)[known].mean()) < 1.2 / known.sum():
        return channel
    identity = np.eye(len(channel))
    plain = accuracy * identity + (1 - accuracy) * rates((rates(seen) + FLOOR) * (1 - identity))
    return rates(np.where(known[:, None], (1 - doubt) * channel + doubt * plain, plain))
