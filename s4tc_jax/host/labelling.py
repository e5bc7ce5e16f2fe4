"""Labels new images of any size with a trained model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from s4tc_jax.core.cascade import Model
from s4tc_jax.host.canvas import Canvas
from s4tc_jax.host.dataset import Input
from s4tc_jax.host.reader import Reader
from s4tc_jax.host.shelf import Shelf


class Labeller:
    def __init__(self, model: Model, cache: Path | None = None, pixels: int | None = None) -> None:
        widest = sum(len(stage.mean) for stage in model.stages[:2])
        self.model, self._reader = model, Reader(model.design, model.features, cache, pixels, widest)

    def stages(self, source: Input) -> Iterator[Canvas]:
        """The same canvas after each stage."""
        canvas = Canvas(self._reader, source, Shelf(), keep=True)
        for stage in self.model.stages:
            canvas.advance(stage)
            yield canvas

    def __call__(self, source: Input) -> Canvas:
        *_, canvas = self.stages(source)
        return canvas


def labels_of(canvas: Canvas) -> np.ndarray:
    labels = np.empty(canvas.space, np.int16)
    for rows, (classes, _) in canvas.decisions():
        labels[rows] = classes
    return labels


def doubt_of(canvas: Canvas) -> np.ndarray:
    """The entropy, from 0 at the surest pixel to 255 for an even posterior. A raw ECOC one is never sure."""
    sureness = np.empty(canvas.space, np.float16)
    for rows, posterior in canvas.posterior():
        entropy = -np.einsum("...c,...c", posterior, np.log(np.maximum(posterior, 1e-12)))
        sureness[rows] = (1 - entropy / np.log(posterior.shape[-1])).clip(0, 1)
    sureness /= max(sureness.max(), np.float16(1e-4))
    return np.invert((255 * sureness).astype(np.uint8))


def posterior_of(canvas: Canvas) -> np.ndarray:
    return np.concatenate([slab for _, slab in canvas.posterior()])
