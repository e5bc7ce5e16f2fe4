"""Training and testing over a data set's folds, and the figures that come of it."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.cascade import Model
from s4tc_jax.context.jet import Jet
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.experiments.scoring import Scored, score
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.inference.preprocessing import checked, working_space
from s4tc_jax.metrics import scores
from s4tc_jax.parts import describe
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.training.config import Config
from s4tc_jax.training.stagewise import Progress
from s4tc_jax.training.train import Trained, train


class Experiment:
    def __init__(self, config: Config, cache: Path | None, progress: Progress) -> None:
        self._recipe, self._cache, self._progress = config, cache, progress
        self._trained: list[Trained] = []
        self._scored: Scored | None = None
        self._seconds = {"train": 0.0, "test": 0.0}

    def train(self, dataset: Dataset, survey: DatasetStats) -> Model:
        architecture = survey.architecture(dataset, self._recipe)
        for example in dataset.test:  # a bad file should not wait for the end of the training
            working_space(architecture, checked(architecture, example.input()))
        start = time.process_time()
        self._trained.append(train(dataset, survey, self._recipe, self._cache, self._progress))
        self._seconds["train"] += time.process_time() - start
        return self._trained[-1].model

    def test(self, model: Model, dataset: Dataset) -> None:
        if dataset.test:
            start = time.process_time()
            scored = score(Labeller(model, self._cache), dataset, self._progress)
            self._scored = self._scored.pooled_with(scored) if self._scored else scored
            self._seconds["test"] += time.process_time() - start

    @property
    def pictures(self) -> dict[str, bytes]:
        return self._scored.pictures if self._scored else {}

    def _relevance(self) -> list[list[float]] | None:
        """The jet's mean F-score, by order and scale."""
        architecture, found = (
            self._trained[0].model.architecture,
            [t.relevance for t in self._trained if t.relevance is not None],
        )
        if not found or not isinstance(jet := architecture.stencil, Jet) or jet.guided:
            return None
        orders = np.sum(terms(architecture.geometry.ndim, jet.order), 1)
        by_term = np.mean(found, 0).reshape(jet.scales, len(orders), -1).mean(2)
        return [by_term[:, orders == order].mean(1).tolist() for order in range(jet.order + 1)]

    def metrics(self, dataset: Dataset) -> dict[str, Any]:
        """The contents of metrics.json. Folds are pooled."""
        first, scored = self._trained[0], self._scored
        held_out = np.sum([[fit.held_out for fit in trained.fits] for trained in self._trained], 0)
        architecture, reader = (
            first.model.architecture,
            FeatureExtractor(first.model.architecture, first.model.features),
        )
        appearance, context = len(first.model.stages[0].mean), reader.width(architecture.stencil)
        return {
            "stages": [scores(counts, dataset.names) for counts in scored.confusions] if scored else [],
            "held_out": [scores(counts, dataset.coding.names) for counts in held_out],
            "confusion": scored.confusions[-1, :, :-1].tolist() if scored else None,
            "calibration_error": scored.calibration_error if scored else None,
            "images": scored.accuracy if scored else {},
            "colours": dataset.coding.colours,
            "notes": dataset.notes,
            "intensity": architecture.intensity.mode,
            "features": [describe(part) for part in architecture.features],
            "context": describe(architecture.stencil),
            "feature_counts": {"appearance": appearance, "context": context if first.fits[1:] else 0},
            "penalties": [fit.penalty for fit in first.fits],
            "relevance": self._relevance(),
            "cpu_seconds": self._seconds,
        }
