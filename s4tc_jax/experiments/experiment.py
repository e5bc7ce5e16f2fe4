"""Training and testing on each of a data set's folds, and the figures that come of it."""

import json
import time
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import numpy as np

from s4tc_jax import checks
from s4tc_jax.cascade import Architecture, Model
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.experiments.scoring import Scored, View, score, training_views
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.inference.preprocessing import preprocess
from s4tc_jax.io.model_file import described
from s4tc_jax.metrics import scores
from s4tc_jax.parts import describe
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.training.config import STAGEWISE, Config
from s4tc_jax.training.problem import Info, Problem, Workspace, architecture_for, problem_of
from s4tc_jax.training.train import fit


class Outcome(NamedTuple):
    """The contents of metrics.json, and something to show of some test files, or else of training files."""

    metrics: dict[str, Any]
    views: dict[str, View]


def run_experiment(
    splits: Sequence[Dataset],
    config: Config,
    seed: int,
    workspace: Workspace,
    show: Callable[[Problem], None],
    keep: Callable[[int, Model], None],
) -> Outcome:
    """Trains and scores each fold. `show` gets the first's files before training, and `keep` each model."""
    key = jax.random.key(checks.whole("seed", seed, 0, 2**31 - 1))
    infos, tests, seconds = [], [], {"train": 0.0, "test": 0.0}
    for fold, dataset in enumerate(splits):
        start, problem = time.process_time(), problem_of(dataset, config)
        if not fold:
            show(problem)
        expected = architecture_for(problem, config.filled(STAGEWISE))
        for example in dataset.test:  # a bad file should not wait for the end of the training
            preprocess(expected, example.input())
        model, info = fit(key, problem, config, workspace)
        keep(
            fold,
            described(
                model, dataset.coding, dataset.reading, json.loads(model.about)["config"] | {"seed": seed}
            ),
        )
        infos.append(info)
        seconds["train"] += (trained := time.process_time()) - start
        if dataset.test:
            tests.append(score(Labeller(model, workspace.cache), dataset, workspace.monitor))
        seconds["test"] += time.process_time() - trained
    scored = reduce(Scored.pooled_with, tests) if tests else None
    views = scored.views if scored else training_views(Labeller(model, workspace.cache), dataset)
    return Outcome(_metrics(model, splits[0], infos, scored) | {"cpu_seconds": seconds}, views)


def _relevance(architecture: Architecture, infos: list[Info]) -> dict[str, Any]:
    """The jet's mean F-score, by order and scale."""
    found, jet = (
        [info.relevance for info in infos if info.relevance is not None],
        describe(architecture.stencil),
    )
    if not found or jet["kind"] != "jet":
        return {"relevance": None}
    sigmas = architecture.stencil.sigmas_on(architecture.geometry)  # type: ignore[attr-defined]
    orders = np.sum(terms(architecture.geometry.ndim, jet["order"]), 1)
    by_term = np.mean(found, 0).reshape(len(sigmas), len(orders), -1).mean(2)
    return {
        "relevance": [by_term[:, orders == order].mean(1).tolist() for order in np.unique(orders)],
        "sigmas": sigmas,
    }


def _metrics(model: Model, dataset: Dataset, infos: list[Info], scored: Scored | None) -> dict[str, Any]:
    architecture, names = model.architecture, dataset.coding.names
    held_out = [np.sum(own, 0) for own in zip(*(info.confusions for info in infos), strict=False)]
    given = [info.given_confusion for info in infos if info.given_confusion is not None]
    return {
        "training": infos[0].training,
        "stages": [scores(counts, dataset.names) for counts in scored.confusions] if scored else [],
        "held_out": [scores(counts, names) for counts in held_out],
        "given": scores(scored.given, dataset.names) if scored and scored.given.any() else None,
        "given_held_out": scores(np.sum(given, 0), names) if np.any(given) else None,
        "confusion": scored.confusions[-1, :, :-1].tolist() if scored else None,
        "calibration_error": scored.calibration_error if scored else None,
        "images": scored.accuracy if scored else {},
        "colours": dataset.coding.colours,
        "notes": dataset.notes,
        "intensity": architecture.intensity.mode,
        "features": [describe(part) for part in architecture.features],
        "context": describe(architecture.stencil),
        "feature_counts": {"appearance": len(model.stages[0].mean), "context": infos[0].context_features},
        "penalties": infos[0].penalties,
    } | _relevance(architecture, infos)
