"""The rivals, each used as its own documentation shows."""

from collections.abc import Sequence

import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

from s4tc_jax.data.dataset import Dataset, Example
from s4tc_jax.metrics import confusion, scores

SAMPLES = 200_000  # pixels to train on, as many as one of our stages gets


def basic_features(values: np.ndarray) -> np.ndarray:
    """Volumes are standardised, since scanners share no scale."""
    if values.dtype != np.uint8:
        values = ((values - values.mean()) / values.std()).astype(np.float32)
    return multiscale_basic_features(values, sigma_min=1, sigma_max=16, channel_axis=-1)


def fit_forest(examples: Sequence[Example]) -> RandomForestClassifier:
    random, rows, labels = np.random.default_rng(0), [], []
    for example in examples:
        mask = example.labels().ravel()
        chosen = random.permutation(np.flatnonzero(mask >= 0))[: SAMPLES // len(examples)]
        rows.append(basic_features(example.input().values).reshape(len(mask), -1)[chosen])
        labels.append(mask[chosen])
    forest = RandomForestClassifier(50, max_depth=14, n_jobs=-1, random_state=0)
    return forest.fit(np.concatenate(rows), np.concatenate(labels))


def forest_labels(forest: RandomForestClassifier, values: np.ndarray) -> np.ndarray:
    features = basic_features(values)
    return forest.predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:-1])


def forest_scores(forest: RandomForestClassifier, dataset: Dataset) -> dict:
    counts = [
        confusion(e.labels(), forest_labels(forest, e.input().values), len(dataset.names))
        for e in dataset.test
    ]
    return scores(np.sum(counts, 0), dataset.names)


def dense_crf(
    image: np.ndarray, posterior: np.ndarray, reach: float = 80, colour: float = 13, weight: float = 10
) -> np.ndarray:
    """Krähenbühl and Koltun's fully connected CRF, 5 iterations."""
    from pydensecrf.densecrf import DenseCRF2D
    from pydensecrf.utils import unary_from_softmax

    height, width, classes = posterior.shape
    crf = DenseCRF2D(width, height, classes)
    crf.setUnaryEnergy(np.ascontiguousarray(unary_from_softmax(np.moveaxis(posterior, -1, 0))))
    crf.addPairwiseGaussian(sxy=3, compat=min(3, weight))
    crf.addPairwiseBilateral(sxy=reach, srgb=colour, rgbim=np.array(image, order="C"), compat=weight)
    return np.moveaxis(np.reshape(crf.inference(5), (classes, height, width)), 0, -1)
