"""Lazebnik and Raginsky's method, from *An Empirical Bayes Approach to Contextual Region Classification*."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from s4tc_jax import checks
from s4tc_jax.bayes.channel import Channel, PerClass, normalise, word_likelihood
from s4tc_jax.bayes.contexts import neighbourhood_contexts, site_counts, site_numbers
from s4tc_jax.bayes.inversion import invert_channel, invert_plainly
from s4tc_jax.bayes.observed import Cleaning
from s4tc_jax.bayes.search import approximate_search, exact_search
from s4tc_jax.errors import InputError

Words = Int[np.ndarray, "*space F"]

CHOICES = {
    "context": ("neighbourhood", "image", "enriched"),
    "search": ("auto", "exact", "approximate"),
    "inverse": ("kl", "plain"),
}
NUMBERS = {
    "size": "the neighbourhood's radius, in sites",
    "patch": "a site's side, in pixels",
    "neighbours": "nearest contexts to pool",
    "repeats": "passes with the enriched context",
    "seed": "for ties and the approximate search",
}
INVERSES = {"kl": invert_channel, "plain": invert_plainly}
EXACT_UP_TO = 10_000  # Sites. The exact search costs their square.


@dataclass(frozen=True)
class Published:
    """The published method's settings, as `CHOICES` and `NUMBERS` describe them.

    The pixels of a `patch` share a prior, and each keeps its own observation.
    """

    context: str = "neighbourhood"
    size: int = 2
    patch: int = 1
    neighbours: int = 500
    repeats: int = 2
    search: str = "auto"
    inverse: str = "kl"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}; got {getattr(self, name)!r}")
        for name in NUMBERS:
            checks.whole(name, getattr(self, name), 0 if name == "seed" else 1)


def published_method(maps: Sequence[Words], channels: Sequence[Channel], method: Published) -> Cleaning:
    """Cleans maps `(*space, F)` with a word from each of F channels `(X, Y_f)`. A classifier has F = 1."""
    # Side by side, the channels are one channel from a class to a word picked at random among the F.
    channel = np.hstack(channels) / len(channels)
    n_classes, n_words = channel.shape
    offsets = np.cumsum([0, *(one.shape[1] for one in channels[:-1])], dtype=np.int32)
    joined = [np.where(words < 0, -1, words + offsets) for words in maps]
    counts = [site_counts(words, n_words, method.patch) for words in joined]

    def contexts(maps: Sequence[Words], n_words: int) -> np.ndarray:
        return np.vstack([neighbourhood_contexts(one, n_words, method.size, method.patch) for one in maps])

    def decided(priors: Sequence[np.ndarray]) -> Cleaning:
        def posterior(index: int) -> PerClass:
            return decide(maps[index], channels, priors[index], method.patch)

        best = (np.where(words[..., 0] < 0, -1, posterior(i).argmax(-1)) for i, words in enumerate(maps))
        return Cleaning([labels.astype(np.int16) for labels in best], posterior, channel)

    if method.context == "neighbourhood":
        return decided(site_priors(contexts(joined, n_words), counts, channel, method))
    cleaning = decided(image_priors(counts, channel, method))
    if method.context == "enriched":
        of_words = contexts(joined, n_words)
        for _ in range(method.repeats):
            of_labels = contexts([labels[..., None] for labels in cleaning.labels], n_classes)
            cleaning = decided(site_priors(np.hstack([of_words, of_labels]), counts, channel, method))
    return cleaning


def site_priors(
    contexts: Float[np.ndarray, "sites D"],
    counts: Sequence[sparse.csr_array],
    channel: Channel,
    method: Published,
) -> list[Float[np.ndarray, "_ X"]]:
    """Steps 2 and 3: P(x|ξ) `(sites, X)` for each map's `counts` `(sites, Y)`, from all their contexts."""
    pooled = sparse.vstack(counts, format="csr")
    seen = pooled.sum(1) > 0
    exact = method.search == "exact" or (method.search == "auto" and seen.sum() <= EXACT_UP_TO)
    search = exact_search if exact else approximate_search
    library = contexts if seen.all() else contexts[seen]
    p_y, groups = search(library, pooled[seen], method.neighbours, method.seed)
    priors = np.zeros((len(contexts), len(channel)), np.float32)
    priors[seen] = np.asarray(INVERSES[method.inverse](p_y, channel))[groups]
    return np.split(priors, np.cumsum([one.shape[0] for one in counts[:-1]], dtype=int))


def image_priors(
    counts: Sequence[sparse.csr_array], channel: Channel, method: Published
) -> list[Float[np.ndarray, "_ X"]]:
    """`site_priors` where a site's context is its whole map, which is pLSA with fixed topics."""
    priors = np.asarray(INVERSES[method.inverse](np.stack([one.sum(0) for one in counts]), channel))
    return [np.broadcast_to(p, (one.shape[0], len(p))) for p, one in zip(priors, counts, strict=True)]


def decide(words: Words, channels: Sequence[Channel], priors: np.ndarray, patch: int) -> PerClass:
    """Step 4: the posterior `(*space, X)` ∝ Q(y|x) P(x|ξ), for `priors` `(sites, X)`. Its peak is chosen."""
    return normalise(word_likelihood(words, channels) * priors[site_numbers(words.shape[:-1], patch)])
