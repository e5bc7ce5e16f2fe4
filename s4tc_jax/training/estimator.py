"""A scikit-learn style estimator over lists of arrays."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from s4tc_jax.data.dataset import Dataset, Input, from_arrays
from s4tc_jax.data.statistics import DatasetStats
from s4tc_jax.errors import InputError
from s4tc_jax.inference.image_state import ImageState
from s4tc_jax.inference.labelling import Labeller, labels_of, posterior_of
from s4tc_jax.io.masks import coding_of_arrays, decode, encode
from s4tc_jax.io.model_file import described
from s4tc_jax.training.config import Config
from s4tc_jax.training.train import train


def _listed(arrays: Sequence[Any], name: str) -> list[np.ndarray]:
    if not isinstance(arrays, list | tuple) or not arrays:
        raise InputError(f"{name} must be a list of arrays, one for each image; for one image pass [array]")
    return [np.asarray(array) for array in arrays]


def _with_channels(image: np.ndarray, ndim: int) -> np.ndarray:
    image = image.view(np.uint8) if image.dtype == bool else image
    return image[..., None] if image.ndim == ndim else image


class Segmenter(BaseEstimator):
    """S⁴TC with the defaults of `data=folder`.

    An image is `(*space,)` or `(*space, channels)`, and its mask whole numbers `(*space,)`. `void` is the
    mask value of unlabelled pixels; by default 255 among classes from 0. Negative ones are always void.
    `features`, `context` and `classifier` take settings as in `conf/`. After `fit`, `model_` serves
    `s4tc_jax.predict` and `s4tc_jax.save`, and `classes_` has the mask value of each posterior channel.
    """

    def __init__(
        self,
        stages: int = Config.stages,
        grid: int = Config.grid,
        samples: int | str = Config.samples,
        prior: float | None = Config.prior,
        features: dict[str, dict[str, Any]] | None = None,
        context: dict[str, Any] | None = None,
        classifier: dict[str, Any] | None = None,
        void: int | Sequence[int] | None = None,
        spacing: Sequence[float] | None = None,
        seed: int = 0,
    ) -> None:
        self.stages, self.grid, self.samples, self.prior = stages, grid, samples, prior
        self.features, self.context, self.classifier = features, context, classifier
        self.void, self.spacing, self.seed = void, spacing, seed

    def fit(self, X: Sequence[Any], y: Sequence[Any]) -> Self:
        images, masks = _listed(X, "X"), _listed(y, "y")
        if len(images) != len(masks) or not 1 <= masks[0].ndim <= 3:
            raise InputError("y must have a mask of 1 to 3 axes for each image in X")
        settings = self.get_params()
        void, spacing = settings.pop("void"), settings.pop("spacing")
        if spacing is not None and (len(spacing := tuple(spacing)) != masks[0].ndim or min(spacing) <= 0):
            raise InputError(f"spacing must be {masks[0].ndim} positive numbers, not {spacing}")
        config = Config(
            **{name: value for name, value in settings.items() if value is not None or name == "prior"}
        )
        negative = np.unique(np.concatenate([mask[mask < 0] for mask in masks])).astype(int).tolist()
        coding, _ = coding_of_arrays([mask[mask >= 0] for mask in masks], void)
        coding = replace(coding, void=(*coding.void, *negative))
        examples = [
            from_arrays(f"image {i}", _with_channels(image, mask.ndim), decode(mask, coding), spacing=spacing)
            for i, (image, mask) in enumerate(zip(images, masks, strict=True))
        ]
        dataset = Dataset(coding, examples, [])
        self.model_ = described(
            train(dataset, DatasetStats.of(dataset), config).model, coding, {}, asdict(config)
        )
        self.coding_, self.classes_ = coding, np.array(coding.values)
        return self

    def _each(self, X: Sequence[Any], result: Any) -> list[np.ndarray]:
        check_is_fitted(self)
        labeller, ndim = Labeller(self.model_), self.model_.architecture.geometry.ndim
        inputs = [Input(f"image {i}", _with_channels(image, ndim)) for i, image in enumerate(_listed(X, "X"))]
        return [result(labeller(source)) for source in inputs]

    def predict(self, X: Sequence[Any]) -> list[np.ndarray]:
        """A mask for each image, with the training masks' values."""

        def mask(canvas: ImageState) -> np.ndarray:
            return encode(labels_of(canvas), self.coding_)

        return self._each(X, mask)

    def predict_proba(self, X: Sequence[Any]) -> list[np.ndarray]:
        """A posterior `(*space, classes)` for each image."""
        return self._each(X, posterior_of)

    def score(self, X: Sequence[Any], y: Sequence[Any]) -> float:
        """The share of labelled pixels that are right."""
        pairs = zip(self.predict(X), _listed(y, "y"), strict=True)
        return float(
            np.concatenate([(a == b)[(b >= 0) & ~np.isin(b, self.coding_.void)] for a, b in pairs]).mean()
        )
