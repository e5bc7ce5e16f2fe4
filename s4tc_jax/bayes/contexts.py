"""Step 1: sites and their contexts."""

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage, sparse

from s4tc_jax.bayes.channel import Map, normalise


def site_numbers(shape: tuple[int, ...], patch: int) -> Map:
    """The site that each pixel belongs to, of this `shape`, when sites are blocks `patch` pixels wide."""
    blocks = np.ix_(*(np.arange(side) // patch for side in shape))
    return np.asarray(np.ravel_multi_index(blocks, _grid(shape, patch)))


def site_counts(words: Int[np.ndarray, "*space F"], n_words: int, patch: int) -> sparse.csr_array:
    """How often each site holds each word, `(sites, n_words)`, for F words at each pixel."""
    sites, seen = site_numbers(words.shape[:-1], patch), words >= 0
    rows = np.broadcast_to(sites[..., None], words.shape)[seen]
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, words[seen])), (sites.max() + 1, n_words))


def neighbour_counts(counts: Float[np.ndarray, "*grid Y"], radius: int) -> Float[np.ndarray, "*grid Y"]:
    """The sum of `counts` `(*grid, Y)` within `radius` of each site along every axis, its own left out."""
    sides = [2 * min(radius, side) + 1 for side in counts.shape[:-1]]
    box = ndimage.uniform_filter(counts, (*sides, 1), mode="constant") * int(np.prod(sides))
    return np.rint(box) - counts


def neighbourhood_contexts(
    words: Int[np.ndarray, "*space F"], n_words: int, radius: int, patch: int = 1
) -> Float[np.ndarray, "sites Y"]:
    """Each site's context ξ, `(sites, n_words)`: the histogram of the words around it, its own left out."""
    counts = site_counts(words, n_words, patch).toarray().reshape(*_grid(words.shape[:-1], patch), n_words)
    return normalise(neighbour_counts(counts, radius)).reshape(-1, n_words)


def _grid(shape: tuple[int, ...], patch: int) -> tuple[int, ...]:
    return tuple(-(-side // patch) for side in shape)
