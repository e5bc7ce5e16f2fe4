"""Trains the cascade."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from s4tc_jax.cascade import Model
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.training.config import Config
from s4tc_jax.training.fitting import Fit
from s4tc_jax.training.relevance import f_scores
from s4tc_jax.training.stagewise import Progress, TrainingSet, quietly


class Trained(NamedTuple):
    model: Model
    fits: list[Fit]
    relevance: np.ndarray | None  # the F-score of each of the second stage's context features


def train(
    dataset: Dataset,
    survey: DatasetStats,
    config: Config,
    cache: Path | None = None,
    progress: Progress = quietly,
) -> Trained:
    """Each stage is fitted on its own sample, then gives the next its context in every training file."""
    files = TrainingSet(dataset, survey, config, cache, progress)
    files.settle_trials()
    fits, relevance = [], None
    for stage in range(config.stages):
        table = files.table(stage)
        if stage == 1:
            context = files.reader.width(files.reader.architecture.stencil)
            relevance = f_scores(table[:, -context:], files.samples[stage].labels)
        fits.append(files.fit(stage, table))
        del table
        if stage + 1 < config.stages:
            files.advance(stage, fits[-1])
    model = Model(files.reader.params, tuple(fit.stage for fit in fits), files.reader.architecture)
    return Trained(model, fits, relevance)
