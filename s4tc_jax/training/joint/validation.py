"""What held-out files say of a model in training: its scores, the data's symmetries, and its temperature."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from s4tc_jax.cascade import Model, appearance_of, given_logits, stage_states
from s4tc_jax.metrics import confusion
from s4tc_jax.scalespace.cells import to_pixels
from s4tc_jax.scalespace.gaussian import reflected
from s4tc_jax.scalespace.pyramid import FeatureMap, ratios
from s4tc_jax.training.calibration import Calibration, harmless
from s4tc_jax.training.joint.augmentation import Mirror, Patch
from s4tc_jax.training.joint.files import File
from s4tc_jax.training.joint.plan import Plan
from s4tc_jax.training.joint.step import class_sums, loss_of

HELD_OUT = 5  # one file in so many
PIXELS, VALUES = 2**21, 2**25  # the most in all tiles
LOGITS, ROWS = 2**22, 2**16  # the most of a stage's that are scored, and the most pixels that calibrate it
ORIENTED, HARMLESS = 1.35, 1.08  # the loss on mirror images, over that on the originals
UNFELT, SUSPECT = 1.02, 1.2
DOUBT = 0.02  # the most Dice that a class may seem to lose by chance
Tiles = list[Patch]


def hold_out(random: np.random.Generator, counts: np.ndarray, run: int) -> np.ndarray:
    """From `(files, classes)` counts, the files to hold out, in runs. Most of each class's pixels stay."""
    groups = np.arange(len(counts)) // min(run, max(1, len(counts) // 3))
    held, total = np.zeros(len(counts), bool), groups[-1] + 1
    for group in range(random.integers(min(total, HELD_OUT)), total, HELD_OUT) if total >= 3 else ():
        if (2 * counts[held | (groups == group)].sum(0) <= counts.sum(0)).all():
            held |= groups == group
    return held


def tiles_of(random: np.random.Generator, files: list[File], plan: Plan) -> Tiles:
    """Labelled pieces of one shape, which any mirror keeps: a random part of all that cover the files."""
    geometry = plan.architecture.geometry
    axes, spaces = list(geometry.spanned), np.array([file.space for file in files])
    unit = max(np.divide(geometry.strides(geometry.coarsest), geometry.strides(geometry.grid)).astype(int))
    shape = np.ones(geometry.ndim, int)
    shape[axes] = -(-min(plan.tile, spaces[:, axes].max()) // unit) * unit

    def boxes(space: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
        cuts = [
            np.linspace(0, size, 1 - (-size // side)).astype(int)
            for size, side in zip(space, shape, strict=True)
        ]
        return itertools.product(*(itertools.starmap(slice, itertools.pairwise(own)) for own in cuts))

    def tile(file: File, box: tuple[slice, ...]) -> Patch:
        def cut(values: np.ndarray, first: np.ndarray, sides: np.ndarray) -> np.ndarray:
            axes = zip(first, sides, values.shape, strict=False)
            return values[np.ix_(*(reflected(start + np.arange(side), size) for start, side, size in axes))]

        def on_level(own: Any) -> FeatureMap:
            ratio = ratios(geometry, geometry.grid, own.level)
            values: Any = cut(own.values(), (starts + file.corner) // ratio, shape // ratio)
            return FeatureMap(values, own.level)

        lows, highs = np.array([(own.start, own.stop) for own in box]).T
        starts = (lows + highs - shape) // 2
        starts -= (starts + file.corner) % file.unit(geometry)
        labels, highs = np.full(shape, -1, np.int16), np.minimum(highs, starts + shape)
        labels[tuple(map(slice, lows - starts, highs - starts))] = file.labels()[
            tuple(map(slice, lows, highs))
        ]
        return Patch(
            cut(file.image(), starts, shape), labels, [list(map(on_level, own)) for own in file.stored]
        )

    found = [(file, box) for file in files for box in boxes(file.space) if file.labels()[box].max() >= 0]
    most = max(2, min(PIXELS, VALUES // (geometry.channels + geometry.given)) // shape.prod())
    return [tile(*found[i]) for i in random.permutation(len(found))[:most]]


@jax.jit
def _respond(model: Model, tile: Patch) -> tuple[Array, Array | None, Array]:
    """Each stage's own logits, those that are given, and the `class_sums` of the last stage's output."""
    geometry, classifier = model.architecture.geometry, model.architecture.classifier
    image = FeatureMap(tile.image, geometry.grid)
    states = stage_states(model, image, appearance_of(model, image, None, tile.stored))
    pairs = zip(model.stages, states, strict=True)
    heads = [to_pixels(classifier.head(own.params, state.field.values), geometry) for own, state in pairs]  # type: ignore[attr-defined]
    logits = jnp.stack([own.reshape(-1, geometry.classes) for own in heads])
    given = given_logits(geometry, tile.image).reshape(logits[0].shape) if geometry.refines else None
    output = logits[-1] if given is None else logits[-1] + model.stages[-1].trust * given
    return logits, given, class_sums(output, tile.labels.ravel())


def mirror_costs(model: Model, tiles: Tiles, mirrors: list[Mirror]) -> np.ndarray:
    """The loss on each mirror image of the tiles, over that on the originals."""

    def loss(tiles: Tiles) -> float:
        return float(loss_of(np.sum([jax.device_get(_respond(model, own)[-1]) for own in tiles], 0)))

    return np.array([loss(jax.tree.map(mirror.of, tiles)) for mirror in mirrors]) / max(loss(tiles), 1e-3)


def symmetries(costs: np.ndarray, informed: bool = False) -> np.ndarray:
    """Which mirrors to train with, from their `mirror_costs` for a model that has seen none of them.

    That model does as well on mirror images if they are as likely as the originals. A slight loss is worth
    the extra data, unless another mirror shows that the scenes have a right way up. An `informed` model
    gets most of its answer from given or stored maps, which turn with the image, so there any loss counts.
    """
    if informed:
        return costs < UNFELT
    return costs < (HARMLESS if (costs > ORIENTED).any() else ORIENTED)


def undecided(costs: np.ndarray, informed: bool = False) -> bool:
    """Whether a mirror passes so narrowly that a better trained model might well fail it."""
    return bool((symmetries(costs, informed) & (costs > SUSPECT)).any())


class Review(NamedTuple):
    """Each stage's results on some tiles."""

    confusions: np.ndarray  # (stages, classes, classes + 1)
    given: np.ndarray  # (classes, classes + 1) for the model that is refined, or zeros
    sharpness: np.ndarray  # (stages,): the factor that gives the logits the least cross-entropy
    trust: np.ndarray  # (stages,): that of any given logits

    @classmethod
    def blank(cls, stages: int, classes: int) -> "Review":
        """Before there is any."""
        confusions = np.zeros((stages, classes, classes + 1), int)
        return cls(confusions, confusions[0], *np.ones((2, stages), np.float32))

    @property
    def dice(self) -> float:
        """The last stage's, for its worst class."""
        counts = self.confusions[-1, :, :-1]
        sizes = counts.sum(0) + counts.sum(1)
        return float((2 * counts.diagonal() / np.maximum(sizes, 1))[counts.sum(1) > 0].min())

    @property
    def kappa(self) -> float:
        """The last stage's Dice above chance, which is Cohen's κ, for its median class."""
        counts = self.confusions[-1, :, :-1].astype(float)
        truth, guessed = counts.sum(1), counts.sum(0)
        chance = 2 * truth * guessed / counts.sum()
        kappas = (2 * counts.diagonal() - chance) / np.maximum(truth + guessed - chance, 1)
        return float(np.quantile(kappas[truth > 0], 0.5, method="lower"))


def _calibration(logits: np.ndarray, given: Any, trust: float, labels: np.ndarray) -> Calibration:
    """Scales `(n, classes)` logits to the least cross-entropy, and keeps a refiner from doing harm."""
    some = slice(None, None, 1 + len(labels) // ROWS)
    output = (logits[some] if given is None else logits[some] + trust * given[some]).T.copy()

    def surprise(factor: float) -> float:
        return -float(np.take_along_axis(log_softmax(factor * output, 0), labels[None, some], 0).mean())

    factor = float(minimize_scalar(surprise, bounds=(0.3, 2), options={"xatol": 0.01}).x)
    fitted = Calibration(factor, 0, factor * trust)
    if given is None:
        return fitted
    # Tiles are no balanced sample: a rare class shows in a few of them, so its score there is rough.
    doubt = np.minimum(DOUBT, (1 + np.bincount(labels, minlength=logits.shape[1])) ** -0.5)
    return harmless(fitted, logits, given, labels, np.ones(len(labels)), doubt)


def review(model: Model, tiles: Tiles) -> Review:
    """Calibrates and scores every stage, on as many of the tiles' pixels as there is room for."""
    classes, trust, rows = model.architecture.geometry.classes, float(model.stages[-1].trust), []
    step = 1 + sum(int((tile.labels >= 0).sum()) for tile in tiles) * classes // LOGITS
    for tile in tiles:
        (logits, given, _), labels = jax.device_get(_respond(model, tile)), tile.labels.ravel()
        known = np.flatnonzero(labels >= 0)[::step]
        rows.append(jax.tree.map(partial(np.take, indices=known, axis=0), (list(logits), given, labels)))
    stages, given, truth = jax.tree.map(lambda *own: np.concatenate(own), *rows)
    fitted = [_calibration(own, given, trust, truth) for own in stages]
    counts = [
        confusion(truth, own.labels(logits, given), classes)
        for own, logits in zip(fitted, stages, strict=True)
    ]
    sharpness, _, trusts = np.array(fitted, np.float32).T
    before = 0 * counts[0] if given is None else confusion(truth, given.argmax(1), classes)
    return Review(step * np.array(counts), step * before, sharpness, trusts)
