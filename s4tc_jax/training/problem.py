"""What every training method starts from, and what it reports."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array

from s4tc_jax import keys
from s4tc_jax.cascade import Architecture
from s4tc_jax.data.dataset import Dataset, Example
from s4tc_jax.data.orientation import reoriented_example
from s4tc_jax.data.statistics import DatasetStats, dataset_stats
from s4tc_jax.inference.extractor import Cache
from s4tc_jax.inference.preprocessing import preprocess
from s4tc_jax.intensity import Intensity, thinning
from s4tc_jax.io.pretrained import load_pretrained
from s4tc_jax.metrics import scores
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import Params
from s4tc_jax.training.config import Config
from s4tc_jax.training.monitor import QUIET, Monitor
from s4tc_jax.training.scaling import choose_intensity


class Problem(NamedTuple):
    """The training files that hold any label, in one orientation, with what is known of them."""

    examples: list[Example]
    stats: DatasetStats
    intensity: Intensity
    dataset: Dataset


class Workspace(NamedTuple):
    """What surrounds a training, and never changes its result."""

    monitor: Monitor = QUIET
    cache: Cache = None  # for features
    checkpoint: Path | None = None  # a file from which a killed training resumes
    fits: Path | None = (
        None  # a folder of fitted classifiers, for the runs of one version of the code to share
    )


class Info(NamedTuple):
    """What a person wants to know of a training. Scores are estimates from held-out training files."""

    training: str  # the method
    classes: tuple[str, ...]
    confusions: list[np.ndarray]  # (classes, classes + 1) for each stage; none if nothing could be held out
    context_features: int  # that each later stage reads
    given_confusion: np.ndarray | None = None  # the same for the model that is refined
    penalties: list[float] | None = None  # what each stage chose
    relevance: np.ndarray | None = None  # the F-score of each of the second stage's context features

    @property
    def held_out(self) -> list[dict[str, Any]]:
        """Each stage's "global", "average" and "miou", and its scores by class, in percent."""
        return [scores(counts, self.classes) for counts in self.confusions]


def problem_of(dataset: Dataset, config: Config) -> Problem:
    """Reads the training files once."""
    stats = dataset_stats(dataset)
    pairs = [pair for pair in zip(dataset.train, stats.files, strict=True) if pair[1].counts.any()]
    examples = [reoriented_example(example, file.orientation, stats.orientation) for example, file in pairs]
    stats = stats._replace(files=[file for _, file in pairs])
    return Problem(examples, stats, choose_intensity(stats, config.intensity), dataset)


def architecture_for(problem: Problem, config: Config, aspect: tuple[float, ...] = ()) -> Architecture:
    """The architecture of a config whose parts and grid are chosen, with the parts' own settings settled."""
    stats, sizes = problem.stats, problem.stats.sizes
    geometry = Geometry(
        aspect or stats.aspect, stats.channels, problem.dataset.coding.n_classes, config.grid, stats.given
    )
    return Architecture(
        geometry,
        problem.intensity,
        tuple(part.settled(geometry, sizes) for part in config.features),
        config.context.settled(geometry, sizes),
        config.classifier.settled(geometry, sizes),
        stats.spacing,
        stats.orientation,
        config.first_only,
    )


def fit_features(
    key: Array, architecture: Architecture, examples: list[Example]
) -> tuple[Architecture, list[Params]]:
    """The weights of each feature set, and the architecture as a model file should name them."""

    def normalised() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for example in examples:
            source, _, black, span = preprocess(architecture, example.input())
            index = thinning(source.values)
            image = ((source.values[index] - black) / span).astype(np.float32)
            if source.valid is not None:
                image[~source.valid[index]] = 0.5
            yield image, example.labels()[index]

    fitted = [
        load_pretrained(part)
        if part.pretrained
        else (part, part.fit(own, architecture.geometry, normalised()))
        for part, own in zip(architecture.features, keys.split(key, len(architecture.features)), strict=True)
    ]
    return replace(architecture, features=tuple(part for part, _ in fitted)), [params for _, params in fitted]
