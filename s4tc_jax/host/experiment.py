"""Training and testing over a data set's folds, and the figures that come of it."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.core.cascade import Model
from s4tc_jax.core.jet import terms
from s4tc_jax.core.metrics import scores
from s4tc_jax.core.parts import describe
from s4tc_jax.core.stencils.jet import Jet
from s4tc_jax.host.dataset import Dataset
from s4tc_jax.host.labelling import Labeller
from s4tc_jax.host.prepare import checked, working_space
from s4tc_jax.host.reader import Reader
from s4tc_jax.host.recipe import Recipe
from s4tc_jax.host.scoring import Scored, score
from s4tc_jax.host.survey import Survey
from s4tc_jax.host.training import Trained, train
from s4tc_jax.host.training_set import Progress


class Experiment:
    def __init__(self, recipe: Recipe, cache: Path | None, progress: Progress) -> None:
        self._recipe, self._cache, self._progress = recipe, cache, progress
        self._trained: list[Trained] = []
        self._scored: Scored | None = None
        self._seconds = {"train": 0.0, "test": 0.0}

    def train(self, dataset: Dataset, survey: Survey) -> Model:
        design = survey.design(dataset, self._recipe)
        for example in dataset.test:  # a bad file should not wait for the end of the training
            working_space(design, checked(design, example.input()))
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
        design, found = (
            self._trained[0].model.design,
            [t.relevance for t in self._trained if t.relevance is not None],
        )
        if not found or not isinstance(jet := design.stencil, Jet) or jet.guided:
            return None
        orders = np.sum(terms(design.layout.ndim, jet.order), 1)
        by_term = np.mean(found, 0).reshape(jet.scales, len(orders), -1).mean(2)
        return [by_term[:, orders == order].mean(1).tolist() for order in range(jet.order + 1)]

    def metrics(self, dataset: Dataset) -> dict[str, Any]:
        """The contents of metrics.json. Folds are pooled."""
        first, scored = self._trained[0], self._scored
        held_out = np.sum([[fit.held_out for fit in trained.fits] for trained in self._trained], 0)
        design, reader = first.model.design, Reader(first.model.design, first.model.features)
        appearance, context = len(first.model.stages[0].mean), reader.width(design.stencil)
        return {
            "stages": [scores(counts, dataset.names) for counts in scored.confusions] if scored else [],
            "held_out": [scores(counts, dataset.coding.names) for counts in held_out],
            "confusion": scored.confusions[-1, :, :-1].tolist() if scored else None,
            "calibration_error": scored.calibration_error if scored else None,
            "images": scored.accuracy if scored else {},
            "colours": dataset.coding.colours,
            "notes": dataset.notes,
            "intensity": design.intensity.mode,
            "features": [describe(part) for part in design.features],
            "context": describe(design.stencil),
            "feature_counts": {"appearance": appearance, "context": context if first.fits[1:] else 0},
            "penalties": [fit.penalty for fit in first.fits],
            "relevance": self._relevance(),
            "cpu_seconds": self._seconds,
        }
