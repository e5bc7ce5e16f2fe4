"""The majority filter: the rival that needs no channel."""

import numpy as np
from jaxtyping import Int
from scipy import ndimage


def majority_filter(
    labels: Int[np.ndarray, "*space"], n_labels: int, radius: int
) -> Int[np.ndarray, "*space"]:
    """The commonest label within `radius` along every axis. A tie goes to the site's own label."""
    votes = (labels[..., None] == np.arange(n_labels)).astype(np.float32)
    side = 2 * radius + 1
    counts = np.rint(
        ndimage.uniform_filter(votes, (*[side] * labels.ndim, 1), mode="constant") * side**labels.ndim
    )
    return np.where(labels < 0, -1, (counts + votes / 2).argmax(-1))
