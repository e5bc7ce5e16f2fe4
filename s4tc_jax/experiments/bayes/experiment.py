"""One method on one observation model, scored on the test images."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from s4tc_jax.bayes.channel import Map
from s4tc_jax.bayes.contexts import neighbour_counts
from s4tc_jax.bayes.denoising import clean
from s4tc_jax.bayes.observed import Calibration, Observed
from s4tc_jax.bayes.published import Published, published_method
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.experiments.bayes.observations import Observations, resample
from s4tc_jax.metrics import scores

RADII = range(1, 9)


@dataclass(frozen=True)
class Adaptive:
    """The default method."""

    soft: bool = True
    """Use the classifier's probabilities, or the quantisers' likelihood, beside the hard labels."""
    calibrate: bool = False


class Scorer:
    """Scores maps of sites at the masks' full resolution: a pixel takes its site's label."""

    def __init__(self, dataset: Dataset, grids: Sequence[tuple[int, ...]]) -> None:
        self._names = dataset.names
        pairs = zip(dataset.test, grids, strict=True)
        self._pixels = [self._count(example.labels(), grid) for example, grid in pairs]

    def _count(self, truth: Map, grid: tuple[int, ...]) -> np.ndarray:
        """How many pixels of each true class each site has."""
        n_classes, n_sites = len(self._names), grid[0] * grid[1]
        cells = resample(np.arange(n_sites).reshape(grid), truth.shape) * n_classes + truth
        return np.bincount(cells[truth >= 0], minlength=n_sites * n_classes).reshape(n_sites, n_classes)

    def _confusions(self, maps: Sequence[Map]) -> list[np.ndarray]:
        one_hot = np.eye(len(self._names) + 1)
        return [pixels.T @ one_hot[labels.ravel()] for pixels, labels in zip(self._pixels, maps, strict=True)]

    def pooled(self, maps: Sequence[Map]) -> dict[str, Any]:
        """The `metrics.scores` of a map `(rows, columns)` for each test image."""
        return scores(np.sum(self._confusions(maps), 0), self._names)

    def each(self, maps: Sequence[Map]) -> list[float | None]:
        """Each map's accuracy in percent, or None if its mask is all void."""
        return [float(100 * one.trace() / one.sum()) if one.any() else None for one in self._confusions(maps)]


def majority_filter(labels: Map, n_labels: int, radius: int) -> Map:
    """The rival with no channel: the commonest label `(*space,)` within `radius`. A tie keeps the site's."""
    votes = (labels[..., None] == np.arange(n_labels)).astype(np.float32)
    return np.where(labels < 0, -1, (neighbour_counts(votes, radius) + 1.5 * votes).argmax(-1))


def label(observations: Observations, method: Adaptive | Published) -> list[Map]:
    """The method's labels `(rows, columns)` for each test image."""
    if isinstance(method, Published):
        return published_method(observations.words, observations.channels, method).labels
    test, (examples, truths) = observations.test, observations.validation
    if not method.soft:
        test, examples = Observed(test.labels), Observed(examples.labels)
    calibration = Calibration(examples, truths) if method.calibrate else None
    return clean(test, observations.confusion, calibration).labels


def run_experiment(
    dataset: Dataset, observations: Observations, method: Adaptive | Published
) -> dict[str, Any]:
    """The scores before and after, each image's accuracy, and the majority filter's scores at each radius."""
    start = time.perf_counter()
    before, after = observations.test.labels, label(observations, method)
    seconds = time.perf_counter() - start
    scorer = Scorer(dataset, [labels.shape for labels in before])
    accuracies = zip(dataset.test, scorer.each(before), scorer.each(after), strict=True)

    def rival(radius: int) -> dict[str, float]:
        found = scorer.pooled([majority_filter(one, len(dataset.names), radius) for one in before])
        return {"radius": radius} | {key: found[key] for key in ("global", "average", "miou")}

    return {
        "stages": [scorer.pooled(before), scorer.pooled(after)],
        "images": {example.name: [first, last] for example, first, last in accuracies if first is not None},
        "majority": [rival(radius) for radius in RADII],
        "sites": sum(labels.size for labels in before),
        "seconds": seconds,
    }
