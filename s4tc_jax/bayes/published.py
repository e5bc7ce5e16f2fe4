"""Lazebnik and Raginsky's method, from *An Empirical Bayes Approach to Contextual Region Classification*."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from s4tc_jax.bayes.channel import rates, word_likelihood
from s4tc_jax.bayes.contexts import neighbourhood_histogram, site_counts, site_numbers
from s4tc_jax.bayes.inversion import invert_channel, invert_plainly
from s4tc_jax.bayes.search import approximate_search, exact_search
from s4tc_jax.errors import InputError

CHOICES = {
    "context": ("neighbourhood", "image", "enriched"),
    "search": ("auto", "exact", "approximate"),
    "inverse": ("kl", "plain"),
}
EXACT_UP_TO = 10_000  # Sites. The exact search costs their square.


@dataclass(frozen=True)
class Published:
    context: str = "neighbourhood"
    size: int = 2
    """The neighbourhood's radius, in sites."""
    patch: int = 1
    """A site's side, in pixels. Its pixels share a prior, and each keeps its own observation."""
    neighbours: int = 500
    repeats: int = 2
    """Passes with the enriched context."""
    search: str = "auto"
    inverse: str = "kl"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}; got {getattr(self, name)!r}")
        for name, least in {"size": 1, "patch": 1, "neighbours": 1, "repeats": 1, "seed": 0}.items():
            if not isinstance(value := getattr(self, name), int | np.integer) or value < least:
                raise InputError(f"{name} must be a whole number from {least} up; got {value!r}")


def published_labels(
    maps: Sequence[Int[np.ndarray, "*space F"]],
    channels: Sequence[Float[np.ndarray, "X Y"]],
    method: Published,
) -> list[Int[np.ndarray, "*space"]]:
    """The classes of maps that hold a word from each of F channels at every pixel. A classifier has F = 1."""
    # Side by side, the channels are one channel from a class to a word picked at random among the F.
    channel = np.hstack(channels) / len(channels)
    offsets = np.cumsum([0, *(one.shape[1] for one in channels[:-1])])
    counts = [
        site_counts(np.where(words < 0, -1, words + offsets), channel.shape[1], method.patch)
        for words in maps
    ]
    invert = invert_channel if method.inverse == "kl" else invert_plainly

    def histograms(site_maps: Sequence[sparse.csr_array]) -> np.ndarray:
        grids = (site_numbers(words.shape[:-1], method.patch)[1] for words in maps)
        fields = (one.toarray().reshape(*grid, -1) for one, grid in zip(site_maps, grids, strict=True))
        return np.concatenate(
            [neighbourhood_histogram(one, method.size).reshape(-1, one.shape[-1]) for one in fields]
        )

    def from_contexts(contexts: np.ndarray) -> list[np.ndarray]:
        pooled_counts = sparse.vstack(counts, format="csr")
        seen = pooled_counts.sum(1) > 0
        exact = method.search == "exact" or (method.search == "auto" and seen.sum() <= EXACT_UP_TO)
        search = exact_search if exact else approximate_search
        pooled = search(
            contexts if seen.all() else contexts[seen], pooled_counts[seen], method.neighbours, method.seed
        )
        priors = np.zeros((len(contexts), len(channel)), np.float32)
        priors[seen] = np.asarray(invert(pooled.histograms, channel))[pooled.groups]
        per_map = np.split(priors, np.cumsum([one.shape[0] for one in counts[:-1]], dtype=int))
        return [
            _decide(words, channels, prior[site_numbers(words.shape[:-1], method.patch)[0]])
            for words, prior in zip(maps, per_map, strict=True)
        ]

    if method.context == "neighbourhood":
        return from_contexts(histograms(counts))
    priors = np.asarray(invert(rates(np.stack([one.sum(0) for one in counts])), channel))
    labels = [_decide(words, channels, prior) for words, prior in zip(maps, priors, strict=True)]
    if method.context == "enriched":
        of_words = histograms(counts)
        for _ in range(method.repeats):
            of_labels = histograms(
                [site_counts(one[..., None], len(channel), method.patch) for one in labels]
            )
            labels = from_contexts(np.hstack([of_words, of_labels]))
    return labels


def _decide(words: np.ndarray, channels: Sequence[np.ndarray], prior: np.ndarray) -> np.ndarray:
    """The x that maximises Q(y|x) P(x|ξ)."""
    best = (word_likelihood(words, channels) * prior).argmax(-1)
    return np.where(words[..., 0] < 0, -1, best).astype(np.int16)
