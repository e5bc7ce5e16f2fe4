"""The paper's training (Gatta and Ciompi): one stage at a time, each on the posterior of the one before."""

from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from jaxtyping import Array

from s4tc_jax import keys
from s4tc_jax.cascade import Model, Stage
from s4tc_jax.inference.image_state import ImageState, advance
from s4tc_jax.metrics import scores
from s4tc_jax.training.config import STAGEWISE, Config
from s4tc_jax.training.fitting import Fit, fit_stage, standardised
from s4tc_jax.training.monitor import QUIET
from s4tc_jax.training.problem import Info, Problem, Workspace
from s4tc_jax.training.relevance import f_scores
from s4tc_jax.training.sampling import deal
from s4tc_jax.training.training_set import TrainingSet, features_of, rows_of, training_set

TRIAL_GAIN = 0.1  # an optional feature set must remove this share of the first stage's held-out errors


def fit(key: Array, problem: Problem, config: Config, workspace: Workspace) -> tuple[Model, Info]:
    """Each stage is fitted on its own sample, then gives the next its context in every training file."""
    config, monitor = config.filled(STAGEWISE), workspace.monitor
    setup_key, *stage_keys = keys.split(key, 1 + config.stages)
    files, images = training_set(setup_key, problem, config, workspace)
    fits: list[Fit] = []
    relevance, context = None, 0
    for number, stage_key in enumerate(stage_keys):
        # With the same folds again, a stage would learn each fold model's own quirks, and lose accuracy.
        dealing_key, fitting_key = keys.split(stage_key, 2)
        folds = deal(dealing_key, files.groups, config.folds)
        if number == 0:
            files, fitted = _first_stage(fitting_key, files, images, folds, config, workspace.fits)
        else:
            table = standardised(features_of(files, images, monitor))
            rows, architecture = rows_of(files, images, folds, config), files.extractor.architecture
            fitted = fit_stage(fitting_key, architecture.classifier, table, rows, config, workspace.fits)
            if number == 1:
                context = files.extractor.width(architecture.stencil)
                relevance = f_scores(jax.device_get(table.features)[:, -context:], rows.labels)
            del table
        fits.append(fitted)
        monitor.log_stage(number, fitted.held_out)
        if number + 1 < config.stages:
            advanced = advance(files.extractor, images, weights_by_file(files, fitted, folds), files.store)
            images = [next(advanced) for _ in monitor.track(images, f"stage {number + 1}: posteriors")]
    confusions = [own.held_out for own in fits if own.held_out.any()]
    penalties = [own.penalty for own in fits]
    info = Info(
        "stagewise",
        problem.dataset.coding.names,
        confusions,
        context,
        fitted.given_held_out,
        penalties,
        relevance,
    )
    return _model(files, [own.stage for own in fits]), info


def init(key: Array, problem: Problem, config: Config, workspace: Workspace) -> Model:
    """A model whose features are fitted and standardised, and whose classifiers are untrained."""
    config = config.filled(STAGEWISE)
    setup_key, *stage_keys = keys.split(key, 1 + config.stages)
    files, images = training_set(setup_key, problem, replace(config, stages=1), workspace)
    architecture, width = files.extractor.architecture, files.extractor.width
    table, classes, stages = (
        standardised(features_of(files, images, QUIET)),
        architecture.geometry.classes,
        [],
    )
    for number, stage_key in enumerate(stage_keys):
        read = [part in architecture.features_at(number) for part in architecture.features]
        columns, context = (
            np.repeat(read, list(map(width, architecture.features))),
            (number > 0) * width(architecture.stencil),
        )
        mean, gain = (
            np.pad(table.mean[columns], (0, context)),
            np.pad(table.gain[columns], (0, context), constant_values=1),
        )
        stages.append(
            Stage.uncalibrated(
                mean, gain, architecture.classifier.initial(stage_key, len(mean), classes), {}, classes
            )
        )
    return _model(files, stages)


def weights_by_file(files: TrainingSet, fitted: Fit, folds: np.ndarray) -> list[Stage]:
    """A posterior from a model that saw the file is too good, and the next stage would overtrust it."""
    elsewhere = {fold: files.counts[folds != fold].any(0) for fold in np.unique(folds)}
    return [
        fitted.out_of_fold.get(fold, fitted.stage)
        if wanted and elsewhere[fold][counts > 0].all()
        else fitted.stage
        for fold, wanted, counts in zip(folds, files.out_of_fold, files.counts, strict=True)
    ]


def _first_stage(
    key: Array,
    files: TrainingSet,
    images: list[ImageState],
    folds: np.ndarray,
    config: Config,
    shared: Path | None,
) -> tuple[TrainingSet, Fit]:
    """Drops the optional feature sets, unless held-out files show that they help."""
    architecture, rows = files.extractor.architecture, rows_of(files, images, folds, config)

    def tried(features: tuple) -> tuple[float, TrainingSet, Fit]:
        own = files._replace(
            extractor=replace(files.extractor, architecture=replace(architecture, features=features))
        )
        fitted = fit_stage(
            key, architecture.classifier, standardised(features_of(own, images, QUIET)), rows, config, shared
        )
        return 100 - (scores(fitted.held_out, [""] * len(fitted.held_out))["miou"] or 0), own, fitted

    needed = tuple(part for part in architecture.features if not part.optional) or architecture.features
    best = tried(needed)
    if needed != architecture.features and files.groups[-1]:
        best = rich if (rich := tried(architecture.features))[0] < (1 - TRIAL_GAIN) * best[0] else best
    return best[1:]


def _model(files: TrainingSet, stages: list[Stage]) -> Model:
    architecture = files.extractor.architecture
    return Model(
        tuple(files.extractor.params[part] for part in architecture.features), tuple(stages), architecture
    )
