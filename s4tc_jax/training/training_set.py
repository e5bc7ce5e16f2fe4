"""The files of a stagewise training, and the tables that its stages are fitted on."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from s4tc_jax import keys
from s4tc_jax.checks import AUTO
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.image_state import ImageState, Stream, appearance, begin, context, fetch, rows_at
from s4tc_jax.inference.preprocessing import preprocess
from s4tc_jax.inference.store import ArrayStore, Slot
from s4tc_jax.parts import FeatureSet
from s4tc_jax.training.config import Config
from s4tc_jax.training.copies import with_copies
from s4tc_jax.training.fitting import Rows
from s4tc_jax.training.monitor import Monitor
from s4tc_jax.training.problem import Problem, Workspace, architecture_for, fit_features
from s4tc_jax.training.sampling import Sample, draw

SAMPLES_IN_ALL, FEWEST_SAMPLES = (
    200_000,
    2000,
)  # for each stage, and for each class, where `samples` is "auto"
PATCH = 32  # a lone file is held out in squares of this side


class TrainingSet(NamedTuple):
    """All that stays the same from stage to stage. Each file is followed by its copies."""

    extractor: FeatureExtractor
    store: ArrayStore
    counts: np.ndarray  # (files, classes) pixels
    groups: np.ndarray  # (files,) that resemble each other, and so are held out together
    out_of_fold: np.ndarray  # (files,) whose posterior comes from a model that never saw them
    samples: list[Sample]
    appearance: dict[tuple[int, FeatureSet], Slot]  # (n, features) of each stage's sample


def training_set(
    key: Array, problem: Problem, config: Config, workspace: Workspace
) -> tuple[TrainingSet, list[ImageState]]:
    """Draws every stage's sample and describes its appearance. The images are before stage 1."""
    copying_key, sampling_key, features_key = keys.split(key, 3)
    run = min(problem.dataset.run, max(1, len(problem.examples) // 3))
    groups = np.repeat(np.arange(len(problem.examples)) // run, 1 + config.copies)
    hands = groups // config.folds
    out_of_fold = np.ceil((hands + 1) * config.unseen) > np.ceil(hands * config.unseen)  # evenly spread
    examples, counts = with_copies(copying_key, problem.examples, problem.stats.counts, config)
    per_class = (
        max(FEWEST_SAMPLES, SAMPLES_IN_ALL // counts.shape[1]) if config.samples == AUTO else config.samples
    )
    samples = draw(
        sampling_key,
        [own.labels for own in examples],
        counts,
        max(1, round(config.effort * per_class)),
        config.stages,
    )

    architecture, params = fit_features(features_key, architecture_for(problem, config), examples)
    by_part: dict[Any, Any] = dict(zip(architecture.features, params, strict=True))
    extractor = FeatureExtractor(architecture, by_part | {architecture.stencil: {}}, workspace.cache)
    # Stored features are read again at every stage, so they are worth more memory.
    store = ArrayStore(2**31) if any(part.cached for part in architecture.features) else ArrayStore()
    tables = {
        (number, part): store.reserve((len(sample.files), extractor.width(part)), np.float32)
        for number, sample in enumerate(samples)
        for part in architecture.features_at(number)
    }
    images = []
    for file, example in enumerate(workspace.monitor.track(examples, "appearance")):
        images.append(image := begin(extractor, preprocess(architecture, example.input()), store))
        for part in architecture.features:  # for all stages at once, since most feature sets are not stored
            spans = {
                number: own.of_file(file) for number, own in enumerate(samples) if (number, part) in tables
            }
            pixels = np.concatenate([samples[number].pixels[span] for number, span in spans.items()])
            rows = rows_at(
                architecture.geometry,
                image,
                pixels,
                appearance(extractor, part, [image]),
                extractor.width(part),
            )
            for number, span in spans.items():
                tables[number, part]()[span], rows = np.split(rows, [span.stop - span.start])
    return TrainingSet(extractor, store, counts, groups, out_of_fold, samples, tables), images


def _fill(table: np.ndarray, files: TrainingSet, sample: Sample, images: Any, stream: Stream) -> np.ndarray:
    for file, image in enumerate(images):
        rows = sample.of_file(file)
        table[rows] = rows_at(
            files.extractor.architecture.geometry, image, sample.pixels[rows], stream, table.shape[1]
        )
    return table


def features_of(files: TrainingSet, images: Sequence[ImageState], monitor: Monitor) -> np.ndarray:
    """The `(n, features)` of the next stage's sample: appearance, and after the first stage the context."""
    extractor, architecture, number = files.extractor, files.extractor.architecture, images[0].stages
    parts, sample = architecture.features_at(number), files.samples[number]
    ends = np.cumsum([0, *map(extractor.width, parts)])
    table = np.empty(
        (len(sample.files), ends[-1] + (number > 0) * extractor.width(architecture.stencil)), "f4"
    )
    for part, start, end in zip(parts, ends, ends[1:], strict=False):
        table[:, start:end] = files.appearance[number, part]()
    if number:
        tracked = monitor.track(images, f"stage {number + 1}: context")
        _fill(table[:, ends[-1] :], files, sample, tracked, context(extractor, {}, images))
    return table


def rows_of(files: TrainingSet, images: Sequence[ImageState], folds: np.ndarray, config: Config) -> Rows:
    """All else about the next stage's sample, for these `(files,)` folds."""
    geometry, number = files.extractor.architecture.geometry, images[0].stages
    sample = files.samples[number]

    def sampled(stored: Any, width: int) -> np.ndarray:
        stream = ([fetch(geometry, stored(image), tile.window)] for image in images for tile in image.tiles)
        return _fill(np.empty((len(sample.files), width), "f4"), files, sample, images, stream)

    # A posterior from a model that saw the file would flatter the held-out score.
    # Copies are not like new files.
    scored = files.out_of_fold[sample.files] | (number == 0 or not files.out_of_fold.any())
    scored &= sample.files % (1 + config.copies) == 0
    damping: Any = 0 if number < 2 else 1 - 1 / number if config.damping == "mean" else config.damping
    refines, channels = geometry.refines, geometry.channels
    return Rows(
        sample.labels,
        folds[sample.files] if files.groups[-1] else (sample.pixels // PATCH).sum(1) % config.folds,
        scored,
        files.counts.sum(0),
        damping,
        sampled(lambda image: image.state.posterior, geometry.classes) if damping else None,
        sampled(lambda image: image.image, channels + geometry.given)[:, channels:] if refines else None,
    )
