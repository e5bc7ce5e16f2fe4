"""The loop of joint training, and the decisions that held-out files make along the way."""

import math
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from s4tc_jax import keys
from s4tc_jax.cascade import Model, Stage, appearance_of
from s4tc_jax.errors import InputError
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.io.cache import digest
from s4tc_jax.scalespace.pyramid import FeatureMap
from s4tc_jax.training.config import Config
from s4tc_jax.training.joint import checkpoint, scribbles
from s4tc_jax.training.joint.augmentation import mirrors_of
from s4tc_jax.training.joint.crops import Pool
from s4tc_jax.training.joint.files import on_grid
from s4tc_jax.training.joint.muon import DEFAULT
from s4tc_jax.training.joint.options import joint_options
from s4tc_jax.training.joint.plan import Plan, plan_for
from s4tc_jax.training.joint.step import Learner, advance, loss_of, start, with_weights
from s4tc_jax.training.joint.validation import (
    Review,
    Tiles,
    hold_out,
    mirror_costs,
    review,
    symmetries,
    tiles_of,
    undecided,
)
from s4tc_jax.training.monitor import Monitor
from s4tc_jax.training.problem import Info, Problem, Workspace, fit_features

ROUND, ROUND_VALUES = 10, 2**24  # the most steps in one call, and the most values in their crops
REVIEWS = (0.1, 0.2, 0.4, 0.6)  # shares of the training; after the last, the held-out files join in
# Mirrors are judged after so many steps, once κ is this high, or at the latest at this share of the training.
ORIENTED_BY, LEARNED, PATIENCE = 300, 0.5, 0.4
TRUST = 0.6  # the weight of given logits, to which the stages add their own
SAVED, LOGGED = 50, 10  # rounds between checkpoints, and between live figures


class Run(NamedTuple):
    """All that a killed training needs in order to go on."""

    learner: Learner
    done: int  # rounds
    holding: int  # the round after which the held-out files join in
    last: int
    mirrored: np.ndarray  # which of the geometry's mirrors are in use
    probed: bool  # whether that is settled
    review: Review


def fit(key: Array, problem: Problem, config: Config, workspace: Workspace) -> tuple[Model, Info]:
    """Trains all stages together on random crops, a round of a few steps at a time."""
    monitor, plan, seed = (
        workspace.monitor,
        _plan(problem, config, workspace.monitor),
        int(keys.generator(key).integers(2**62)),
    )
    random, geometry = np.random.default_rng(seed), plan.architecture.geometry
    model = _unstaged(key, problem, plan)
    pool = _pool(random, problem, model, workspace)
    held = hold_out(random, pool.counts, problem.dataset.run)
    tiles = tiles_of(
        random, [file for file, own in zip(pool.files, held, strict=True) if own] or pool.files, plan
    )
    model, mirrors = _untrained(key, model, plan, tiles), mirrors_of(geometry)

    values = plan.batch * math.prod(pool.window(plan)) * (geometry.channels + geometry.given)
    length = min(ROUND, plan.steps, max(1, ROUND_VALUES // values))
    rounds = plan.steps // length
    reviews = sorted({math.ceil(share * rounds) for share in REVIEWS})
    nothing = Review.blank(plan.stages, geometry.classes)
    # With no file to test them on, mirrors are trusted in all but a sequence, whose time runs one way.
    untested = np.full(len(mirrors), not any(held) and len(geometry.spanned) > 1)
    run = Run(start(model, config.optimizer), 0, reviews[-1], rounds, untested, False, nothing)
    path = workspace.checkpoint
    if path:
        name = digest(
            [*jax.device_get(jax.tree.leaves(model)), pool.anchors], f"{plan!r} {config.settings()}"
        )
        if (path := path.with_name(f"{path.name}-{name[:16]}")).exists():
            run = checkpoint.restore(path, run)
            monitor.note(f"Resuming after step {run.done * length}.")

    for number in monitor.track(range(run.done, rounds), "training"):
        if number == run.last:
            break
        # Files that were held out have some catching up to do.
        weights = np.where(held, 2.0 * (number >= run.holding), 1)
        used = list(compress(mirrors, run.mirrored))
        crops = pool.draw(np.random.default_rng([seed, number]), plan, length, weights, used)
        # A run that is cut short must bring its rate down itself.
        left = (run.last - number - np.arange(length) / length) / max(1, run.last - run.holding)
        shares = np.array(left if run.last < rounds else np.ones(length), np.float32)
        learner = advance(
            plan.crop,
            config.optimizer,
            model,
            jax.block_until_ready(run.learner),
            crops,
            rounds * length,
            shares,
        )
        run = run._replace(learner=learner, done=number + 1)
        if run.done in reviews and run.done <= run.holding:
            averaged = with_weights(model, learner.averaged)
            run = _reviewed(run, review(averaged, tiles), plan.solved)
            if not run.probed and run.done * length >= ORIENTED_BY:
                costs = mirror_costs(averaged, tiles, mirrors) if any(held) else None
                run = _probed(run, costs, plan.informed, run.done < PATIENCE * rounds)
                if run.probed:
                    names = "; ".join(map(str, compress(mirrors, run.mirrored)))
                    monitor.note(f"Mirror images to train on: {names or 'none'}.")
            _tell(run, rounds, length, any(held), monitor)
        if run.done % LOGGED == 0:
            _log(run, config.optimizer, rounds, length, shares[-1], monitor)
        if path and run.done % SAVED == 0:
            checkpoint.store(path, run)
    return _finished(model, run, problem, any(held), monitor)


def init(key: Array, problem: Problem, config: Config, workspace: Workspace) -> Model:
    """A model whose features are fitted and standardised, and whose stages are untrained."""
    plan, random = _plan(problem, config, workspace.monitor), keys.generator(key)
    files = _pool(random, problem, model := _unstaged(key, problem, plan), workspace).files
    return _untrained(key, model, plan, tiles_of(random, files, plan))


def _plan(problem: Problem, config: Config, monitor: Monitor) -> Plan:
    config, unused = joint_options(config)
    if unused:
        monitor.note(f"Left out, as only training=stagewise can use them: {', '.join(unused)}.")
    monitor.note(str(plan := plan_for(problem, config)))
    return plan


def _unstaged(key: Array, problem: Problem, plan: Plan) -> Model:
    examples = problem.examples[:: -(-len(problem.examples) // 16)]
    architecture, features = fit_features(keys.split(key, 1 + plan.stages)[0], plan.architecture, examples)
    return Model(tuple(features), (), architecture)


def _pool(random: np.random.Generator, problem: Problem, model: Model, workspace: Workspace) -> Pool:
    geometry, store, monitor = model.architecture.geometry, ArrayStore(2**30), workspace.monitor
    params = dict(zip(model.architecture.features, model.features, strict=True))
    extractor = FeatureExtractor(model.architecture, params, workspace.cache, widest=1)
    files = [on_grid(random, extractor, own, store) for own in monitor.track(problem.examples, "reading")]
    if (background := scribbles.fenced_background(files, geometry)) is not None:
        name = problem.dataset.coding.names[background]
        monitor.note(
            f"Strokes of class {name} surround the others, so what lies beyond them counts as {name}."
        )
        for file in files:
            scribbles.fill_background(random, file, geometry, background)
    return Pool.of(random, files, geometry.classes, geometry.channels)


def _untrained(key: Array, model: Model, plan: Plan, tiles: Tiles) -> Model:
    architecture, geometry = model.architecture, model.architecture.geometry
    stencil: Any = architecture.stencil
    classifier: Any = architecture.classifier
    images, _, stored = jax.tree.map(lambda *own: np.stack(own), *tiles[:8])
    describe = jax.vmap(
        lambda image, stored: appearance_of(model, FeatureMap(image, geometry.grid), None, stored)
    )
    whitened = all(part.joint for part in architecture.features)
    appearance = jax.eval_shape(describe, images, stored) if whitened else jax.jit(describe)(images, stored)
    maps, moments = [], []
    for part, found in zip(architecture.features, appearance, strict=True):
        maps += found
        for own in found:
            if part.joint:  # whitened already
                moments.append(np.tile([[0], [1]], own.values.shape[-1]))
            else:
                rows = np.float32(jax.device_get(own.values)).reshape(-1, own.values.shape[-1])
                moments.append(np.stack([rows.mean(0), 1 / (rows.std(0) + 1e-2)]))
    stages, trust = [], jax.device_put(np.float32(TRUST * geometry.refines))
    for number, stage_key in enumerate(keys.split(key, 1 + plan.stages)[1:]):
        classifier_key, stencil_key = keys.split(stage_key, 2)
        mean, gain = (np.tile([[0], [1]], stencil.width) if number else np.hstack(moments)).astype("f4")
        params = classifier.weights(classifier_key, geometry, stencil.width, () if number else maps)
        context = stencil.initial(stencil_key, geometry) if number else {}
        stages.append(Stage.uncalibrated(mean, gain, params, context, geometry.classes)._replace(trust=trust))
    return replace(model, stages=tuple(stages))


def _reviewed(run: Run, found: Review, solved: float) -> Run:
    """A solved problem gets half as many rounds again, in which the rate falls to nothing."""
    run, last = run._replace(review=found), math.ceil(1.5 * run.done)
    return run._replace(holding=run.done, last=last) if found.dice >= solved and last < run.last else run


def _probed(run: Run, costs: np.ndarray | None, informed: bool, can_wait: bool) -> Run:
    """A model that knows little would pass any mirror, as it does no better on the originals."""
    if costs is None:
        return run._replace(probed=True)
    if can_wait and (run.review.kappa < LEARNED or undecided(costs, informed)):
        return run
    return run._replace(mirrored=symmetries(costs, informed), probed=True)


def _tell(run: Run, rounds: int, length: int, held: bool, monitor: Monitor) -> None:
    if run.last < rounds:
        dice, end = 100 * run.review.dice, run.last * length
        monitor.note(f"The worst class has a Dice of {dice:.1f} already, so training ends at step {end}.")
    if held:
        monitor.log({"step": run.done * length, "held_out/worst_dice": 100 * run.review.dice})


def _log(run: Run, optimizer: Any, rounds: int, length: int, share: float, monitor: Monitor) -> None:
    figures = {"step": run.done * length, "loss": float(loss_of(jax.device_get(run.learner.sums[-1])))}
    optimizer = optimizer or DEFAULT
    if hasattr(optimizer, "rate_at"):
        figures["rate"] = float(
            share * optimizer.rate_at(DEFAULT, rounds * length)(np.int32(figures["step"]))
        )
    monitor.log(figures)


def _finished(model: Model, run: Run, problem: Problem, held: bool, monitor: Monitor) -> tuple[Model, Info]:
    model, confusions = with_weights(model, run.learner.weights), list(run.review.confusions) if held else []
    if not all(np.isfinite(own).all() for own in jax.device_get(jax.tree.leaves(run.learner.weights))):
        raise InputError("training diverged; lower optimizer.rate")
    if held:
        found = zip(
            model.stages, *jax.device_put([list(run.review.sharpness), list(run.review.trust)]), strict=True
        )
        model = replace(model, stages=tuple(own._replace(sharpness=a, trust=b) for own, a, b in found))
    for number, counts in enumerate(confusions):
        monitor.log_stage(number, counts)
    context = sum(len(own) for name, own in model.stages[-1].context.items() if name.startswith("read"))
    before = run.review.given if held and run.review.given.any() else None
    return model, Info("joint", problem.dataset.coding.names, confusions, context, before)
