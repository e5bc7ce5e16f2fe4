"""What held-out files say of a model in training: its scores, the data's symmetries, and its temperature."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from s4tc_jax.cascade import Model, stage_states
from s4tc_jax.metrics import confusion
from s4tc_jax.scalespace.cells import to_pixels
from s4tc_jax.scalespace.gaussian import reflected
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.pyramid import FeatureMap
from s4tc_jax.training.joint.augmentation import Mirror
from s4tc_jax.training.joint.crops import File
from s4tc_jax.training.joint.step import class_sums, loss_of

HELD_OUT = 5  # one file in so many
SIDES = {1: 8192, 2: 256, 3: 56}  # of a tile, by the number of axes
PIXELS, VALUES, ROWS = 2**21, 2**25, 2**16  # the most that are scored, that are kept, and that calibrate
ORIENTED, HARMLESS = 1.35, 1.08  # the loss on mirror images, over that on the originals
Tiles = list[tuple[np.ndarray, np.ndarray]]


def hold_out(random: np.random.Generator, counts: np.ndarray, run: int) -> np.ndarray:
    """From `(files, classes)` counts, the files to hold out, in runs. Most of each class's pixels stay."""
    groups = np.arange(len(counts)) // min(run, max(1, len(counts) // 3))
    held, total = np.zeros(len(counts), bool), groups[-1] + 1
    for group in range(random.integers(min(total, HELD_OUT)), total, HELD_OUT) if total >= 3 else ():
        if (2 * counts[held | (groups == group)].sum(0) <= counts.sum(0)).all():
            held |= groups == group
    return held


def tiles_of(random: np.random.Generator, files: list[File], geometry: Geometry) -> Tiles:
    """Labelled pieces of one shape, which any mirror keeps: a random part of all that cover the files."""
    axes, spaces = list(geometry.spanned), np.array([file.space for file in files])
    unit = max(np.divide(geometry.strides(geometry.coarsest), geometry.strides(geometry.grid)).astype(int))
    shape = np.ones(geometry.ndim, int)
    shape[axes] = -(-min(SIDES[len(axes)], spaces[:, axes].max()) // unit) * unit

    def boxes(space: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
        cuts = [
            np.linspace(0, size, 1 - (-size // side)).astype(int)
            for size, side in zip(space, shape, strict=True)
        ]
        return itertools.product(*(itertools.starmap(slice, itertools.pairwise(own)) for own in cuts))

    def tile(file: File, box: tuple[slice, ...]) -> tuple[np.ndarray, np.ndarray]:
        starts = [(own.start + own.stop - side) // 2 for own, side in zip(box, shape, strict=True)]
        index = [
            reflected(start + np.arange(side), size)
            for start, side, size in zip(starts, shape, file.space, strict=True)
        ]
        labels = np.full(shape, -1, np.int16)
        labels[
            tuple(slice(own.start - start, own.stop - start) for own, start in zip(box, starts, strict=True))
        ] = file.labels()[box]
        return file.image()[np.ix_(*index)], labels

    found = [(file, box) for file in files for box in boxes(file.space) if file.labels()[box].max() >= 0]
    most = max(2, min(PIXELS, VALUES // (geometry.channels + geometry.given)) // shape.prod())
    return [tile(*found[i]) for i in random.permutation(len(found))[:most]]


@jax.jit
def _respond(model: Model, image: Array, labels: Array) -> tuple[Array, Array]:
    geometry, classifier = model.architecture.geometry, model.architecture.classifier
    pairs = zip(model.stages, stage_states(model, FeatureMap(image, geometry.grid)), strict=True)
    logits = [to_pixels(classifier.head(own.params, state.field.values), geometry) for own, state in pairs]  # type: ignore[attr-defined]
    logits = [own.reshape(-1, geometry.classes) for own in logits]
    return jnp.stack(logits), class_sums(logits[-1], labels.ravel())


def mirror_costs(model: Model, tiles: Tiles, mirrors: list[Mirror]) -> np.ndarray:
    """The loss on each mirror image of the tiles, over that on the originals."""

    def loss(tiles: Tiles) -> float:
        return float(loss_of(np.sum([jax.device_get(_respond(model, *own)[1]) for own in tiles], 0)))

    mirrored = [
        loss([(mirror.of(image), mirror.of(labels)) for image, labels in tiles]) for mirror in mirrors
    ]
    return np.array(mirrored) / max(loss(tiles), 1e-3)


def symmetries(costs: np.ndarray) -> np.ndarray:
    """Which mirrors to train with, from their `mirror_costs` for a model that has seen none of them.

    That model does as well on mirror images if they are as likely as the originals. A slight loss is worth
    the extra data, unless another mirror shows that the scenes have a right way up.
    """
    return costs < (HARMLESS if (costs > ORIENTED).any() else ORIENTED)


class Review(NamedTuple):
    """Each stage's results on some tiles."""

    confusions: np.ndarray  # (stages, classes, classes + 1)
    sharpness: np.ndarray  # (stages,): the factor that gives the logits the least cross-entropy

    @property
    def dice(self) -> float:
        """The last stage's, for its worst class."""
        counts = self.confusions[-1, :, :-1]
        sizes = counts.sum(0) + counts.sum(1)
        return float((2 * counts.diagonal() / np.maximum(sizes, 1))[counts.sum(1) > 0].min())


def _sharpness(logits: np.ndarray, labels: np.ndarray) -> float:
    def surprise(factor: float) -> float:
        return -float(np.take_along_axis(log_softmax(factor * logits, 0), labels[None], 0).mean())

    return minimize_scalar(surprise, bounds=(0.3, 2), options={"xatol": 0.01}).x


def review(model: Model, tiles: Tiles) -> Review:
    """Scores and calibrates every stage."""
    classes, counts, rows, truths = model.architecture.geometry.classes, [], [], []
    step = 1 + sum(int((labels >= 0).sum()) for _, labels in tiles) // ROWS
    for image, labels in tiles:
        known = labels.ravel() >= 0
        logits, truth = (
            jax.device_get(_respond(model, image, labels)[0]).compress(known, 1),
            labels.ravel()[known],
        )
        counts.append([confusion(truth, own.argmax(1), classes) for own in logits])
        rows.append(logits[:, ::step].copy())
        truths.append(truth[::step])
    sharpness = [_sharpness(own.T.copy(), np.concatenate(truths)) for own in np.concatenate(rows, 1)]
    return Review(np.sum(counts, 0), np.array(sharpness, np.float32))
