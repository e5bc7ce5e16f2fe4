"""How well single features separate the classes."""

import numpy as np


def f_scores(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Chen and Lin's F-score of each of `(n, features)`: class means' spread over summed variances."""
    overall, between, within = features.mean(0, dtype=float), np.zeros(features.shape[1]), 1e-12
    for label in np.flatnonzero(np.bincount(labels) > 1):
        rows = features[labels == label]
        between += (rows.mean(0, dtype=float) - overall) ** 2
        within = within + rows.var(0, ddof=1, dtype=float)
    return between / within
