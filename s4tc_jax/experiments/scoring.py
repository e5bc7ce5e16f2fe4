"""Scores a trained model on the test split, the only place where test labels are read."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from s4tc_jax.data.dataset import Dataset, Input
from s4tc_jax.inference.labelling import Labeller, Labelling
from s4tc_jax.io import pictures
from s4tc_jax.io.masks import check_same_size
from s4tc_jax.metrics import BINS, confusion, overconfidence
from s4tc_jax.slabs import slabs
from s4tc_jax.training.monitor import QUIET, Monitor

SHOWN = 3  # the best images that get a picture, and as many of the worst


class View(NamedTuple):
    """Something to show of one image: `(y, x, 3)` pixels, and `(y, x)` labels and doubt."""

    shown: np.ndarray
    stages: list[np.ndarray]
    truth: np.ndarray
    doubt: np.ndarray

    def picture(self, colours: tuple) -> bytes:
        """The input, each stage, the truth and the entropy side by side, as PNG."""
        stages = {f"stage {i}": pictures.coloured(labels, colours) for i, labels in enumerate(self.stages, 1)}
        rest = {"truth": pictures.coloured(self.truth, colours), "entropy": pictures.grey(self.doubt)}
        return pictures.strip({"input": self.shown} | stages | rest)


class Scored(NamedTuple):
    """The results on some test files."""

    confusions: np.ndarray  # (stages, true, predicted)
    given: np.ndarray  # the same for the model that is refined, or zeros
    reliability: np.ndarray  # the last stage's overconfidence, by bin
    accuracy: dict[str, float]  # of each image at the last stage, in percent
    views: dict[str, View]  # of the best few, then the worst

    @property
    def calibration_error(self) -> float:
        """The expected one, in percent."""
        return float(100 * abs(self.reliability).sum() / max(self.confusions[-1].sum(), 1))

    def pooled_with(self, other: "Scored") -> "Scored":
        """The results on both sets of files."""
        accuracy, views = self.accuracy | other.accuracy, self.views | other.views
        ranked = sorted(views, key=lambda name: -accuracy[name])
        sums = (own + theirs for own, theirs in zip(self[:3], other[:3], strict=True))
        return Scored(*sums, accuracy, {name: views[name] for name in ranked[:SHOWN] + ranked[-SHOWN:]})  # type: ignore[call-arg]


def view_of(source: Input, labelling: Labelling, truth: np.ndarray) -> View:
    """Cuts something to show out of an input, its labelling with entropy, and its `(*space,)` truth."""
    index = pictures.view(truth, 720)
    stages = [own[index].copy() for own in labelling.stages]
    return View(pictures.shown(source.values[index]), stages, truth[index].copy(), labelling.doubt(index))


def _scored(labeller: Labeller, name: str, source: Input, truth: np.ndarray, classes: int) -> Scored:
    check_same_size(source.name, source.values.shape[:-1], "its mask", truth.shape)  # type: ignore[arg-type]
    found, geometry = labeller(source, True, ("confidence", "entropy")), labeller.model.architecture.geometry
    counts = np.stack([confusion(truth, labels, classes) for labels in found.stages])
    given, reliability = np.zeros_like(counts[0]), np.zeros(BINS)
    for rows in slabs(truth.shape):
        reliability += overconfidence(
            truth[rows], found.labels[rows], found.measures["confidence"][rows].astype("f4")
        )
        if source.given is not None and geometry.refines:
            given += confusion(truth[rows], source.given[rows].argmax(-1), classes)
    if not counts.any():
        return Scored(counts, given, reliability, {}, {})
    accuracy = float(100 * counts[-1].trace() / counts[-1].sum())
    return Scored(counts, given, reliability, {name: accuracy}, {name: view_of(source, found, truth)})


def training_views(labeller: Labeller, dataset: Dataset) -> dict[str, View]:
    """Something to show of the first few training files, which earn no score."""
    sources = ((example, example.input()) for example in dataset.train[:SHOWN])
    return {
        example.name: view_of(source, labeller(source, True, ("entropy",)), example.labels())
        for example, source in sources
    }


def score(labeller: Labeller, dataset: Dataset, monitor: Monitor = QUIET) -> Scored:
    """Labels each test file with every stage."""
    each = (
        _scored(labeller, example.name, example.input(), example.labels(), len(dataset.names))
        for example in monitor.track(dataset.test, "test")
    )
    return reduce(Scored.pooled_with, each)
