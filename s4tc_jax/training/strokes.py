"""A quick fit for a few strokes: one stage, on few features, under noise.

The pixels of a stroke are near copies of each other, so there are only about as many examples as strokes. All
of them are used, and no score is taken. No shape and no static field depends on the paint, so that a fit
after a new stroke compiles nothing.
"""

from dataclasses import fields, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from s4tc_jax import keys
from s4tc_jax.cascade import Model, Stage
from s4tc_jax.classifiers.mlp import Mlp
from s4tc_jax.data.statistics import DatasetStats, ImageStats
from s4tc_jax.errors import InputError
from s4tc_jax.features.invariants import Invariants
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.image_state import appearance, begin, rows_at
from s4tc_jax.inference.preprocessing import preprocess
from s4tc_jax.inference.store import ArrayStore
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.training.config import Config
from s4tc_jax.training.problem import Info, Problem, Workspace, architecture_for, fit_features
from s4tc_jax.training.sampling import draw
from s4tc_jax.training.scaling import choose_intensity

TINY = 5000  # labelled pixels that are too few for another method, however they lie
FILES, SHARE, PIXELS = 5, 0.15, 100_000  # the most that still count as a few strokes
OPTIONS = ("training", "effort", "intensity", "void", "spacing")  # all that this method reads
UNMIXED = 8  # more channels are mixed down along directions that follow the paint, and so filtered anew
ROWS, SURVEYED = 2**14, 2**12  # painted rows that are fitted, and pixels from anywhere that show the shares
NOISE, PENALTY, SCANT = 1.3, 0.008, 800  # both hold up to SCANT painted pixels, and then fall
COARSER = 0.9  # a feature's weight for each level up, on which a stroke holds fewer independent values
MIXED = 0.6  # the share of rows whose wider features come from another pixel
SHARPNESS = 1.7  # undoes the softness that the noise leaves. Painted pixels are too easy to fit it on.
CLASSIFIER = Mlp(penalties=(PENALTY,), epochs=3, batch=128, rate=0.01)

_logits = jax.jit(lambda params, rows: CLASSIFIER.logits(params, Features.table(rows)))


class Table(NamedTuple):
    """Features `(n, features)`, and a model that lacks only its stage."""

    model: Model
    painted: np.ndarray  # ROWS, as many of each class
    labels: np.ndarray
    surveyed: np.ndarray  # SURVEYED
    mean: np.ndarray
    gain: np.ndarray
    octaves: np.ndarray  # of each feature's level; −1 for the pixel's own values


def _other_options(config: Config) -> list[str]:
    usual = Config()
    names = [field.name for field in fields(config) if field.name not in OPTIONS]
    return [name for name in names if getattr(config, name) != getattr(usual, name)]


def suits(problem: Problem, config: Config) -> bool:
    """Whether the labels are a few strokes, or as few pixels, and no option asks for another method."""
    files, painted = problem.stats.files, problem.stats.counts.sum()
    sparse = len(files) <= FILES and painted <= min(PIXELS, SHARE * sum(np.prod(own.space) for own in files))
    return bool(painted <= TINY or sparse) and not _other_options(config)


def fit(key: Array, problem: Problem, config: Config, workspace: Workspace) -> tuple[Model, Info]:
    """Fits a perceptron to the painted pixels, then weighs its classes by their shares of the images."""
    table_key, noise_key, fitting_key = keys.split(key, 3)
    table, painted = _table(table_key, problem, config, workspace), int(problem.stats.counts.sum())
    classes, scarcity = problem.dataset.coding.n_classes, min(1, SCANT / painted)
    workspace.monitor.note(
        f"Training: strokes, a quick fit to {painted:,} labelled pixels. All are needed, so no held-out "
        "score is taken."
    )
    rows, surveyed = ((own - table.mean) * table.gain for own in (table.painted, table.surveyed))
    noisy = jax.device_put(_disturbed(keys.generator(noise_key), rows, table, NOISE * scarcity**0.4))
    penalty = PENALTY * scarcity
    learner = replace(CLASSIFIER, epochs=max(1, round(config.effort * CLASSIFIER.epochs)))
    params = learner.fit(fitting_key, noisy, table.labels, np.arange(ROWS), classes, penalty)
    elsewhere = jax.device_get(_logits(params, surveyed))
    # A person paints every class about equally, which says nothing of how common they are.
    shares = np.bincount(elsewhere.argmax(1), minlength=classes) / SURVEYED + 0.003
    stage = Stage.uncalibrated(table.mean, table.gain, params, {}, classes)._replace(
        sharpness=jax.device_put(np.float32(SHARPNESS)),
        shift=jax.device_put(np.log(shares, dtype=np.float32)),
    )
    info = Info("strokes", problem.dataset.coding.names, [], 0, penalties=[penalty])
    return replace(table.model, stages=(stage,)), info


def init(key: Array, problem: Problem, config: Config, workspace: Workspace) -> Model:
    """A model whose features are standardised, and whose classifier is untrained."""
    table_key, weights_key = keys.split(key, 2)
    table, classes = _table(table_key, problem, config, workspace), problem.dataset.coding.n_classes
    params = CLASSIFIER.initial(weights_key, len(table.mean), classes)
    return replace(table.model, stages=(Stage.uncalibrated(table.mean, table.gain, params, {}, classes),))


def _by_brightness(stats: DatasetStats) -> DatasetStats:
    """Strokes cover too few runs to show the exposure, so each file's darkest and brightest stand in."""

    def relabelled(file: ImageStats) -> ImageStats:
        levels = abs(file.runs[..., : stats.channels].astype(np.float32)).mean((1, 2))
        low, high = np.quantile(levels, [0.1, 0.9])
        return file._replace(
            counts=np.ones(2), run_labels=np.select([levels <= low, levels >= high], [0, 1], -1)
        )

    return stats._replace(files=list(map(relabelled, stats.files)))


def _table(key: Array, problem: Problem, config: Config, workspace: Workspace) -> Table:
    if others := _other_options(config):
        raise InputError(f"training=strokes has no use for {', '.join(others)}; leave out one or the other")
    features_key, painted_key, surveyed_key, order_key = keys.split(key, 4)
    stats, examples = problem.stats, problem.examples
    features = Invariants(components=stats.channels if stats.channels <= UNMIXED else Invariants.components)
    architecture = architecture_for(
        problem._replace(intensity=choose_intensity(_by_brightness(stats), config.intensity)),
        replace(config, features=(features,), classifier=CLASSIFIER, grid=1),
    )
    architecture, (params,) = fit_features(features_key, architecture, examples)
    (part,), geometry, store = architecture.features, architecture.geometry, ArrayStore()
    extractor = FeatureExtractor(architecture, {part: params, architecture.stencil: {}}, workspace.cache)
    levels = extractor.levels(part)

    (sample,) = draw(painted_key, [own.labels for own in examples], stats.counts, ROWS // geometry.classes, 1)
    random, painted, surveyed = keys.generator(surveyed_key), [], []
    for file, example in enumerate(workspace.monitor.track(examples, "appearance")):
        source, strokes = preprocess(architecture, example.input()), sample.pixels[sample.of_file(file)]
        anywhere = random.integers(source.frame.space, size=(SURVEYED // len(examples) + 1, geometry.ndim))
        if source.source.valid is not None:
            anywhere = anywhere[np.asarray(source.source.valid)[tuple(anywhere.T)]]
        image, pixels = begin(extractor, source, store, keep=True), np.concatenate([strokes, anywhere])
        rows = rows_at(geometry, image, pixels, appearance(extractor, part, [image]), len(levels))
        painted.append(rows[: len(strokes)])
        surveyed.append(rows[len(strokes) :])

    random = keys.generator(order_key)
    by_class = [random.permutation(np.flatnonzero(sample.labels == own)) for own in np.unique(sample.labels)]
    order = np.stack([np.resize(own, ROWS) for own in by_class], 1).ravel()[:ROWS]
    rows, labels = np.concatenate(painted)[order], sample.labels[order]
    gain = _gain(rows, labels, levels, geometry.channels, params["axes"].shape[1])
    everywhere = np.resize(np.concatenate(surveyed), (SURVEYED, len(levels)))
    octaves = np.where(np.arange(len(levels)) < geometry.channels, -1, np.log2(levels).astype(int))
    return Table(Model((params,), (), architecture), rows, labels, everywhere, rows.mean(0), gain, octaves)


def _disturbed(random: np.random.Generator, rows: np.ndarray, table: Table, strength: float) -> np.ndarray:
    """Adds noise, the more where a feature varies within classes, and gives some rows other surroundings.

    Strokes lie inside their regions. Fitted to them alone, an edge would take any class between its sides.
    """
    within = np.mean([rows[table.labels == own].var(0) for own in np.unique(table.labels)], 0)
    spread = strength * np.sqrt(within / (rows.var(0) + 1e-12) + 0.01)
    rows = rows + spread * random.standard_normal(rows.shape, np.float32)
    swapped = table.octaves >= random.integers(1 + table.octaves.max(), size=(len(rows), 1))
    return np.where(swapped & (random.random((len(rows), 1)) < MIXED), random.permutation(rows), rows)


def _gain(rows: np.ndarray, labels: np.ndarray, levels: np.ndarray, channels: int, mixed: int) -> np.ndarray:
    """Standardises, then weakens the features that are least to be trusted, so that noise drowns them first.

    The columns are the `channels` themselves, then each measure for all the `mixed` ones.
    """
    variance = rows.var(0, dtype=float) + 1e-12
    parting = np.var([rows[labels == own].mean(0, dtype=float) for own in np.unique(labels)], 0) / variance
    # A faint tint would otherwise count as much as the brightness, and differ wildly in the next image.
    measures = variance[channels:].reshape(-1, mixed)
    variance[channels:] = np.maximum(measures, measures.max(1, keepdims=True) / 4).ravel()
    weights = COARSER ** np.log2(levels) * (parting + 0.02 * parting.max() + 1e-12) ** 0.15
    return (weights / weights.max() / np.sqrt(variance + 1e-8)).astype(np.float32)
