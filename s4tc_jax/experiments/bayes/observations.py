"""An observation model's view of a photo data set's validation and test images."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.bayes.channel import Channel, Map, count_confusion, normalise
from s4tc_jax.bayes.descriptors import Photo, site_grid
from s4tc_jax.bayes.observed import Calibration, Observed
from s4tc_jax.bayes.observers import Observer, Outputs, run_observers
from s4tc_jax.data.dataset import Dataset, Example
from s4tc_jax.errors import InputError
from s4tc_jax.io.cache import digest, remembered


class Observations(NamedTuple):
    """What the methods are given."""

    test: Observed
    validation: Calibration
    confusion: Channel
    """Of the hard labels, on the validation images."""
    words: Sequence[np.ndarray]
    """What the published method sees of each test image, `(*sites, F)`."""
    channels: Sequence[Channel]


def observe(dataset: Dataset, observer: Observer, seed: int, cache: Path) -> Observations:
    """Reads no test label. Without a validation split, every fifth training image is held out."""
    if len(dataset.train) < 2 or not dataset.test:
        raise InputError("empirical Bayes needs two training images and a test image")
    held = [example for example in dataset.train if example.validation] or dataset.train[1::5]
    train = [example for example in dataset.train if all(example is not other for other in held)]
    photos, n_classes = [_photo(example) for example in (*train, *held, *dataset.test)], len(dataset.names)
    grids = (site_grid(photo, observer.stride) for photo in photos)
    truths = [resample(example.labels(), next(grids)) for example in (*train, *held)]

    def compute() -> dict[str, np.ndarray]:
        outputs = run_observers(photos, truths[: len(train)], n_classes, observer, seed)
        return {str(i): own for i, own in enumerate(chain(*outputs))}

    # One entry holds both models, since describing the patches is most of the work.
    settings = observer.stride, observer.words, observer.hidden, seed, len(train), n_classes
    named = remembered(cache, digest([*photos, *truths], str(settings)), compute)
    arrays, count = [named[str(i)] for i in range(len(named))], len(held) + len(dataset.test)
    outputs = Outputs(arrays[: -2 * count], arrays[-2 * count : -count], arrays[-count:])
    examples, test = (outputs.observed(observer.kind, s) for s in (slice(len(held)), slice(len(held), None)))
    validation = Calibration(examples, truths[len(train) :])
    counts = count_confusion(examples.labels, validation.truths, n_classes)
    if observer.kind == "quantisers":
        return Observations(test, validation, counts, outputs.words[len(held) :], outputs.channels)
    words = [labels[..., None] for labels in test.labels]
    return Observations(test, validation, counts, words, [normalise(counts)])


def resample(labels: Map, shape: tuple[int, ...]) -> Map:
    """The label at the middle of each cell, for cells of this `shape` that divide a map evenly."""
    sides = zip(shape, labels.shape, strict=True)
    middles: Any = ((2 * np.arange(cells) + 1) * side // (2 * cells) for cells, side in sides)
    return labels[np.ix_(*middles)]


def _photo(example: Example) -> Photo:
    source = example.input()
    if source.values.ndim != 3 or source.values.shape[-1] != 3 or source.values.dtype != np.uint8:
        raise InputError(
            f"{source.name}: the observation models need 8-bit colour photos; for other data see s4tc denoise"
        )
    return source.values
