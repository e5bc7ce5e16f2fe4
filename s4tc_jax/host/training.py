"""Trains the cascade."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from s4tc_jax.core.cascade import Model
from s4tc_jax.core.relevance import f_scores
from s4tc_jax.host.dataset import Dataset
from s4tc_jax.host.fitting import Fit
from s4tc_jax.host.recipe import Recipe
from s4tc_jax.host.survey import Survey
from s4tc_jax.host.training_set import Progress, TrainingSet, quietly


class Trained(NamedTuple):
    model: Model
    fits: list[Fit]
    relevance: np.ndarray | None  # the F-score of each of the second stage's context features


def train(
    dataset: Dataset, survey: Survey, recipe: Recipe, cache: Path | None = None, progress: Progress = quietly
) -> Trained:
    """Each stage is fitted on its own sample, then gives the next its context in every training file."""
    files = TrainingSet(dataset, survey, recipe, cache, progress)
    files.settle_trials()
    fits, relevance = [], None
    for stage in range(recipe.stages):
        table = files.table(stage)
        if stage == 1:
            context = files.reader.width(files.reader.design.stencil)
            relevance = f_scores(table[:, -context:], files.samples[stage].labels)
        fits.append(files.fit(stage, table))
        del table
        if stage + 1 < recipe.stages:
            files.advance(stage, fits[-1])
    model = Model(files.reader.params, tuple(fit.stage for fit in fits), files.reader.design)
    return Trained(model, fits, relevance)
