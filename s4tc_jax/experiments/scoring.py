"""Scores a trained model on the test split, the only place where test labels are read."""

from dataclasses import dataclass, field

import numpy as np

from s4tc_jax.data.dataset import Dataset, Example
from s4tc_jax.inference.labelling import Labeller, doubt_of, labels_of
from s4tc_jax.io import pictures
from s4tc_jax.io.masks import check_same_size
from s4tc_jax.metrics import BINS, confusion, overconfidence
from s4tc_jax.training.stagewise import Progress, quietly

SHOWN = 3  # the best images that get a picture, and as many of the worst


@dataclass
class Scored:
    confusions: np.ndarray  # (stage, true, predicted)
    reliability: np.ndarray  # the last stage's overconfidence, by bin
    accuracy: dict[str, float] = field(default_factory=dict)  # of each image at the last stage, in percent
    pictures: dict[str, bytes] = field(default_factory=dict)

    @property
    def calibration_error(self) -> float:
        return float(100 * abs(self.reliability).sum() / max(self.confusions[-1].sum(), 1))

    def pooled_with(self, other: "Scored") -> "Scored":
        accuracy, all_pictures = self.accuracy | other.accuracy, self.pictures | other.pictures
        shown = {name: all_pictures[name] for name in extremes(accuracy)}
        return Scored(
            self.confusions + other.confusions, self.reliability + other.reliability, accuracy, shown
        )


def extremes(accuracy: dict[str, float]) -> list[str]:
    """The best few, then the worst."""
    ranked = sorted(accuracy, key=lambda name: -accuracy[name])
    return list(dict.fromkeys(ranked[:SHOWN] + ranked[-SHOWN:]))


def _picture(labeller: Labeller, example: Example, dataset: Dataset) -> bytes:
    source, truth, colours = example.input(), example.labels(), dataset.coding.colours
    view = pictures.view(truth, 720)
    panels = {"input": pictures.shown(source.values[view])}
    for number, canvas in enumerate(labeller.stages(source), 1):
        panels[f"stage {number}"] = pictures.coloured(labels_of(canvas)[view], colours)
    panels["truth"] = pictures.coloured(truth[view], colours)
    return pictures.strip(panels | {"entropy": pictures.grey(doubt_of(canvas)[view])})


def score(labeller: Labeller, dataset: Dataset, progress: Progress = quietly) -> Scored:
    classes = len(dataset.names)
    scored = Scored(np.zeros((len(labeller.model.stages), classes, classes + 1), np.int64), np.zeros(BINS))
    for example in progress(dataset.test, "test"):
        source, truth = example.input(), example.labels()
        check_same_size(source.name, source.values.shape[:-1], "its mask", truth.shape)  # type: ignore[arg-type]
        counts = np.zeros_like(scored.confusions)
        for stage, canvas in enumerate(labeller.stages(source)):
            for rows, (labels, confidence) in canvas.decisions():
                counts[stage] += confusion(truth[rows], labels, classes)
                if stage + 1 == len(counts):
                    scored.reliability += overconfidence(truth[rows], labels, confidence)
        scored.confusions += counts
        if counts.any():
            scored.accuracy[example.name] = float(100 * counts[-1].trace() / counts[-1].sum())
    examples = {example.name: example for example in dataset.test}
    scored.pictures = {
        name: _picture(labeller, examples[name], dataset) for name in extremes(scored.accuracy)
    }
    return scored
