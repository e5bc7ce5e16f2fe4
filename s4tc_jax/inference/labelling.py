"""Labels new images of any size with a trained model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from s4tc_jax.cascade import Model
from s4tc_jax.data.dataset import Input
from s4tc_jax.inference.extractor import FeatureExtractor
from s4tc_jax.inference.image_state import ImageState
from s4tc_jax.inference.store import ArrayStore


class Labeller:
    def __init__(self, model: Model, cache: Path | None = None, pixels: int | None = None) -> None:
        widest = sum(len(stage.mean) for stage in model.stages[:2])
        self.model, self._reader = (
            model,
            FeatureExtractor(model.architecture, model.features, cache, pixels, widest),
        )

    def stages(self, source: Input) -> Iterator[ImageState]:
        """The same canvas after each stage."""
        canvas = ImageState(self._reader, source, ArrayStore(), keep=True)
        for stage in self.model.stages:
            canvas.advance(stage)
            yield canvas

    def __call__(self, source: Input) -> ImageState:
        *_, canvas = self.stages(source)
        return canvas


def labels_of(canvas: ImageState) -> np.ndarray:
    labels = np.empty(canvas.space, np.int16)
    for rows, (classes, _) in canvas.decisions():
        labels[rows] = classes
    return labels


def doubt_of(canvas: ImageState) -> np.ndarray:
    """The entropy, from 0 at the surest pixel to 255 for an even posterior. A raw ECOC one is never sure."""
    sureness = np.empty(canvas.space, np.float16)
    for rows, posterior in canvas.posterior():
        entropy = -np.einsum("...c,...c", posterior, np.log(np.maximum(posterior, 1e-12)))
        sureness[rows] = (1 - entropy / np.log(posterior.shape[-1])).clip(0, 1)
    sureness /= max(sureness.max(), np.float16(1e-4))
    return np.invert((255 * sureness).astype(np.uint8))


def posterior_of(canvas: ImageState) -> np.ndarray:
    return np.concatenate([slab for _, slab in canvas.posterior()])
