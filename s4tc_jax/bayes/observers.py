"""The paper's two observation models for photos: a classifier of patches, and three quantisers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from s4tc_jax import checks
from s4tc_jax.bayes.channel import Channel, Map, normalise, word_likelihood
from s4tc_jax.bayes.descriptors import KINDS, Photo, describe_sites
from s4tc_jax.bayes.observed import Observed, with_probabilities
from s4tc_jax.classifiers.mlp import Mlp
from s4tc_jax.errors import InputError
from s4tc_jax.metrics import confusion
from s4tc_jax.scalespace.projection import Features

TRAINING_SITES = 200_000


@dataclass(frozen=True)
class Observer:
    """Which observation model to use, and the sizes of both."""

    kind: str = "classifier"
    stride: int = 10
    """Pixels from one site to the next. A site's patch is twice as wide."""
    words: int = 200
    hidden: int = 64

    def __post_init__(self) -> None:
        if self.kind not in ("classifier", "quantisers"):
            raise InputError(f"bayes.observations.kind must be classifier or quantisers, not {self.kind!r}")
        for name in ("stride", "words", "hidden"):
            checks.whole(f"bayes.observations.{name}", getattr(self, name), 2)


class Outputs(NamedTuple):
    """The quantisers' channels `(3, X, words)`, and each photo's words `(*sites, 3)` and `(*sites, X)`."""

    channels: Sequence[Channel]
    words: Sequence[np.ndarray]
    probabilities: Sequence[np.ndarray]

    def observed(self, kind: str, part: slice) -> Observed:
        """One model's labels and likelihoods for a `part` of the photos."""
        if kind == "classifier":
            given = self.probabilities[part]
            return with_probabilities([one.argmax(-1) for one in given], given.__getitem__)
        likelihoods = [word_likelihood(one, self.channels) for one in self.words[part]]
        return Observed([one.argmax(-1) for one in likelihoods], likelihoods.__getitem__)


def run_observers(
    photos: Sequence[Photo], truths: Sequence[Map], n_classes: int, observer: Observer, seed: int
) -> Outputs:
    """Fits both models on the first photos `(y, x, 3)`, whose sites have `truths`, and runs on the rest."""
    rng = np.random.default_rng(seed)
    rate = TRAINING_SITES / max(sum(np.count_nonzero(true >= 0) for true in truths), 1)
    chosen = [(true >= 0) & (rng.random(true.shape) < rate) for true in truths]
    fields = (describe_sites(photo, observer.stride) for photo in photos)
    rows = np.concatenate([next(fields)[where] for where in chosen])
    labels = np.concatenate([true[where] for true, where in zip(truths, chosen, strict=True)])
    if len(rows) < observer.words:
        raise InputError(f"the training masks label {len(rows)} sites, fewer than bayes.observations.words")
    mean, spread = rows.mean(0), rows.std(0) + 1e-6
    rows = (rows - mean) / spread
    quantise = _fit_quantisers(rows, observer.words, seed)
    classify = _fit_classifier(rows, labels, n_classes, observer.hidden, seed)
    side = max(n_classes, observer.words)
    counts = np.stack([confusion(labels, words, side) for words in quantise(rows).T])
    # Half a count keeps a word that a small class happened not to show from ruling the class out.
    channels = normalise(counts[:, :n_classes, : observer.words] + 0.5)
    standardised = ((field - mean) / spread for field in fields)
    return Outputs(channels, *zip(*((quantise(one), classify(one)) for one in standardised), strict=True))


def _fit_quantisers(rows: np.ndarray, words: int, seed: int) -> Callable[[np.ndarray], np.ndarray]:
    from sklearn.cluster import MiniBatchKMeans  # Slow to import, and a cached run has no use for it.

    some = rows[:: 1 + len(rows) // (200 * words)]
    books = [
        MiniBatchKMeans(words, n_init=1, random_state=seed).fit(some[:, kind]).cluster_centers_
        for kind in KINDS.values()
    ]

    def quantise(field: np.ndarray) -> np.ndarray:
        closeness = (
            field[..., kind] @ book.T - (book**2).sum(1) / 2
            for kind, book in zip(KINDS.values(), books, strict=True)
        )
        return np.stack([one.argmax(-1) for one in closeness], -1).astype(np.int32)

    return quantise


def _fit_classifier(
    rows: np.ndarray, labels: np.ndarray, n_classes: int, hidden: int, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    mlp, order = Mlp(hidden=hidden, epochs=8, rate=3e-3), np.random.default_rng(seed).permutation(len(rows))
    params = mlp.fit(jax.random.key(seed), jax.numpy.asarray(rows), labels, order, n_classes, 1e-3)
    classify = jax.jit(lambda field: jax.nn.softmax(mlp.logits(params, Features.table(field))))
    return lambda field: np.asarray(classify(field))
