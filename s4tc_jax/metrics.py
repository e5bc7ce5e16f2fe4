"""Scores of a labelling, all from one confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

CHUNK = 1 << 20
BINS = 15


def confusion(true: Any, predicted: Any, n_classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Pixel counts `(true, predicted)`, of shape `(n, n + 1)`.

    Pixels that are -1 in `true` are left out. The last column counts those that are -1 in `predicted`. With
    `weights`, which like the labels are then `(n,)`, each pixel counts that many times.
    """
    true, predicted = np.asarray(true), np.asarray(predicted)
    if true.shape != predicted.shape:
        raise ValueError(f"true labels are {true.shape} but predicted ones {predicted.shape}")
    if true.size and not all(-1 <= labels.min() <= labels.max() < n_classes for labels in (true, predicted)):
        raise ValueError(f"labels must lie between -1 and {n_classes - 1}")
    side = n_classes + 1
    if weights is not None:
        return np.bincount(true % side * side + predicted % side, weights, side * side).reshape(side, side)[
            :-1
        ]
    counts = np.zeros(side * side, np.int64)
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    for rows, columns in np.nditer([true, predicted], flags, op_dtypes=[np.int64] * 2, buffersize=CHUNK):
        counts += np.bincount(rows % side * side + columns % side, minlength=side * side)
    return counts.reshape(side, side)[:-1]


def overconfidence(true: np.ndarray, predicted: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Confidence minus hits, summed in even bins of confidence.

    The sum of their magnitudes, over the number of labelled pixels, is the expected calibration error.
    """
    known = true >= 0
    excess = confidence[known] - (true[known] == predicted[known])
    return np.bincount((confidence[known] * BINS).astype(int).clip(max=BINS - 1), excess, BINS)


def scores(confusion: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    """Global accuracy, mean recall and mean IoU, with each class's own scores, in percent.

    Mean recall is over the classes in the truth. Mean IoU is over those in the truth or the prediction, so a
    class that is only predicted counts as 0. A score with nothing to divide by is None.
    """
    hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)[: len(confusion)]
    classes = [
        {
            "recall": _percent(hit, size),
            "iou": _percent(hit, size + claimed - hit),
            "dice": _percent(2 * hit, size + claimed),
            "pixels": int(size),
        }
        for hit, size, claimed in zip(hits, true, predicted, strict=True)
    ]

    def mean(key: str) -> float | None:
        defined = [score for one in classes if (score := one[key]) is not None]
        return sum(defined) / len(defined) if defined else None

    return {
        "global": _percent(hits.sum(), true.sum()),
        "average": mean("recall"),
        "miou": mean("iou"),
        "classes": dict(zip(names, classes, strict=True)),
    }


def _percent(part: float, total: float) -> float | None:
    return float(100 * part / total) if total else None
