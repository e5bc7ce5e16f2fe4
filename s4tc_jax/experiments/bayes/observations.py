"""The two observation models, trained on a photo data set and applied to its validation and test images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from PIL import Image

from s4tc_jax import checks
from s4tc_jax.bayes import descriptors
from s4tc_jax.bayes.channel import count_pairs, rates, word_likelihood
from s4tc_jax.bayes.denoising import Calibration, count_confusion, with_probabilities
from s4tc_jax.bayes.descriptors import CELL, KINDS, describe_patches
from s4tc_jax.bayes.observed import Observed
from s4tc_jax.classifiers.mlp import Mlp
from s4tc_jax.data.dataset import Dataset, Example
from s4tc_jax.errors import InputError
from s4tc_jax.io.cache import digest, remembered
from s4tc_jax.scalespace.projection import Features

TRAINING_SITES = 200_000


@dataclass(frozen=True)
class Observer:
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


class Observations(NamedTuple):
    test: Observed
    validation: Calibration
    confusion: np.ndarray
    """Of the hard labels, on the validation images."""
    words: list[np.ndarray]
    """What the published method sees of each test image, `(*sites, F)`."""
    channels: Sequence[np.ndarray]


def observe(dataset: Dataset, observer: Observer, seed: int, cache: Path) -> Observations:
    """Reads no test label. Without a validation split, every fifth training image is held out."""
    if len(dataset.train) < 2 or not dataset.test:
        raise InputError("empirical Bayes needs two training images and a test image")
    flags = [example.validation for example in dataset.train]
    flags = flags if any(flags) else [index % 5 == 1 for index in range(len(flags))]
    train, held = (
        [e for e, flag in zip(dataset.train, flags, strict=True) if flag == side] for side in (False, True)
    )
    n_classes = len(dataset.names)
    photos = [_photo(example) for example in (*train, *held, *dataset.test)]
    truths = [
        _site_labels(example, photo, observer.stride)
        for example, photo in zip((*train, *held), photos, strict=False)
    ]

    def compute() -> list[np.ndarray]:
        return _run_both(photos, truths[: len(train)], n_classes, observer, seed)

    # One entry holds both models, since describing the patches is most of the work.
    code = Path(__file__).read_text("utf-8") + Path(descriptors.__file__).read_text("utf-8")
    key = digest(
        [*photos, *truths],
        f"{observer.stride, observer.words, observer.hidden, seed, len(train), n_classes}{code}",
    )
    channels, *outputs = remembered(cache, key, compute)
    words, probabilities, split = outputs[::2], outputs[1::2], len(held)

    def observed(part: slice) -> Observed:
        if observer.kind == "classifier":
            return with_probabilities(
                [one.argmax(-1) for one in probabilities[part]], probabilities[part].__getitem__
            )
        likelihoods = [word_likelihood(one, list(channels)) for one in words[part]]
        return Observed([one.argmax(-1) for one in likelihoods], likelihoods.__getitem__)

    test, validation = observed(slice(split, None)), Calibration(observed(slice(split)), truths[len(train) :])
    confusion = count_confusion(validation.observed.labels, validation.truths, n_classes)
    if observer.kind == "classifier":
        return Observations(
            test, validation, confusion, [one[..., None] for one in test.labels], [rates(confusion)]
        )
    return Observations(test, validation, confusion, words[split:], list(channels))


def _photo(example: Example) -> np.ndarray:
    source = example.input()
    if source.values.ndim != 3 or source.values.shape[-1] != 3 or source.values.dtype != np.uint8:
        raise InputError(
            f"{source.name}: the observation models need 8-bit colour photos; for other data see s4tc denoise"
        )
    return source.values


def _grid(photo: np.ndarray, stride: int) -> list[int]:
    return [-(-side // stride) for side in photo.shape[:2]]


def _site_labels(example: Example, photo: np.ndarray, stride: int) -> np.ndarray:
    """The label at the middle of each site. The sites divide the image evenly."""
    labels = example.labels()
    middles = (
        (2 * np.arange(n) + 1) * side // (2 * n)
        for n, side in zip(_grid(photo, stride), labels.shape, strict=True)
    )
    return labels[np.ix_(*middles)]


def _describe(photo: np.ndarray, stride: int) -> np.ndarray:
    rows, columns = _grid(photo, stride)
    resized = Image.fromarray(photo).resize((columns * CELL, rows * CELL), Image.Resampling.BICUBIC)
    return np.asarray(describe_patches(np.asarray(resized, np.float32) / 255))


def _run_both(
    photos: Sequence[np.ndarray], truths: Sequence[np.ndarray], n_classes: int, observer: Observer, seed: int
) -> list[np.ndarray]:
    """The quantisers' channels, then the words and the probabilities of each photo not trained on."""
    rng = np.random.default_rng(seed)
    rate = TRAINING_SITES / max(sum(np.count_nonzero(true >= 0) for true in truths), 1)
    chosen = [(true >= 0) & (rng.random(true.shape) < rate) for true in truths]
    rows = np.concatenate(
        [_describe(photo, observer.stride)[where] for photo, where in zip(photos, chosen, strict=False)]
    )
    labels = np.concatenate([true[where] for true, where in zip(truths, chosen, strict=True)])
    if len(rows) < observer.words:
        raise InputError(f"the training masks label {len(rows)} sites, fewer than bayes.observations.words")
    mean, spread = rows.mean(0), rows.std(0) + 1e-6
    rows = (rows - mean) / spread
    quantise, classify = (
        _fit_quantisers(rows, observer.words, seed),
        _fit_classifier(rows, labels, n_classes, observer.hidden, seed),
    )
    # Half a count keeps a word that a small class happened not to show from ruling the class out.
    counts = [count_pairs([(words, labels)], (n_classes, observer.words)) for words in quantise(rows).T]
    arrays = [rates(np.stack(counts) + 0.5)]
    for photo in photos[len(truths) :]:
        field = (_describe(photo, observer.stride) - mean) / spread
        arrays += [quantise(field), classify(field)]
    return arrays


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
