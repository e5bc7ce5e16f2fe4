"""One method on one observation model, scored on the test images."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from s4tc_jax.bayes.denoising import clean
from s4tc_jax.bayes.majority import majority_filter
from s4tc_jax.bayes.observed import Observed
from s4tc_jax.bayes.published import Published, published_labels
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.experiments.bayes.observations import Observations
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
        self._pixels = [
            self._per_site(example.labels(), grid) for example, grid in zip(dataset.test, grids, strict=True)
        ]

    def _per_site(self, truth: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
        """How many pixels of each true class each site has."""
        rows, columns = (
            (2 * np.arange(side) + 1) * n // (2 * side) for side, n in zip(truth.shape, grid, strict=True)
        )
        cells = (rows[:, None] * grid[1] + columns) * len(self._names) + truth
        return np.bincount(cells[truth >= 0], minlength=grid[0] * grid[1] * len(self._names)).reshape(
            -1, len(self._names)
        )

    def _confusions(self, maps: Sequence[np.ndarray]) -> list[np.ndarray]:
        one_hot = np.eye(len(self._names) + 1)
        return [pixels.T @ one_hot[labels.ravel()] for pixels, labels in zip(self._pixels, maps, strict=True)]

    def pooled(self, maps: Sequence[np.ndarray]) -> dict[str, Any]:
        return scores(np.sum(self._confusions(maps), 0), self._names)

    def each(self, maps: Sequence[np.ndarray]) -> list[float | None]:
        return [float(100 * one.trace() / one.sum()) if one.any() else None for one in self._confusions(maps)]


def label(observations: Observations, method: Adaptive | Published) -> list[np.ndarray]:
    if isinstance(method, Published):
        return published_labels(observations.words, observations.channels, method)
    test, validation = observations.test, observations.validation
    if not method.soft:
        test, validation = (
            Observed(test.labels),
            validation._replace(observed=Observed(validation.observed.labels)),
        )
    return list(clean(test, observations.confusion, validation if method.calibrate else None).labels)


def run_experiment(
    dataset: Dataset, observations: Observations, method: Adaptive | Published
) -> dict[str, Any]:
    """The scores before and after, each image's accuracy, and the majority filter's scores at each radius."""
    start = time.perf_counter()
    before, after = observations.test.labels, label(observations, method)
    seconds = time.perf_counter() - start
    scorer = Scorer(dataset, [labels.shape for labels in before])
    accuracies = zip(dataset.test, scorer.each(before), scorer.each(after), strict=True)
    filtered = {
        r: scorer.pooled([majority_filter(one, len(dataset.names), r) for one in before]) for r in RADII
    }
    return {
        "stages": [scorer.pooled(before), scorer.pooled(after)],
        "images": {example.name: [first, last] for example, first, last in accuracies if first is not None},
        "majority": [
            {"radius": r, **{key: one[key] for key in ("global", "average", "miou")}}
            for r, one in filtered.items()
        ],
        "sites": sum(labels.size for labels in before),
        "seconds": seconds,
    }
