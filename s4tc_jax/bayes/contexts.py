"""Sites and their contexts, as the published method defines them."""

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage, sparse

from s4tc_jax.bayes.channel import rates


def site_numbers(shape: tuple[int, ...], patch: int) -> tuple[Int[np.ndarray, "*space"], tuple[int, ...]]:
    """The site that each pixel belongs to when sites are blocks `patch` wide, and the shape of their grid."""
    grid = tuple(-(-side // patch) for side in shape)
    return np.ravel_multi_index(tuple(index // patch for index in np.indices(shape, sparse=True)), grid), grid  # type: ignore[return-value]


def site_counts(words: Int[np.ndarray, "*space F"], n_words: int, patch: int) -> sparse.csr_array:
    """How often each site holds each word, `(sites, n_words)`. A word of −1 is void."""
    sites, grid = site_numbers(words.shape[:-1], patch)
    seen = words >= 0
    rows = np.broadcast_to(sites[..., None], words.shape)[seen]
    return sparse.csr_array(
        (np.ones(len(rows), np.float32), (rows, words[seen])), shape=(np.prod(grid), n_words)
    )


def neighbourhood_histogram(
    counts: Float[np.ndarray, "*grid Y"], radius: int
) -> Float[np.ndarray, "*grid Y"]:
    """The histogram of the sites within `radius` of each site along every axis, its own left out."""
    sides = [2 * min(radius, side) + 1 for side in counts.shape[:-1]]
    box = ndimage.uniform_filter(counts, (*sides, 1), mode="constant") * int(np.prod(sides))
    return rates(np.rint(box) - counts)
