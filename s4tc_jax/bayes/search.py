"""Step 2: P(y|ξ), from the observations at the sites whose contexts are nearest."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from s4tc_jax.bayes.channel import normalise

BLOCK = 1 << 22  # Distances held at once.
DIMENSIONS = 32  # Longer contexts are cut to this many principal components before they are clustered.
PROBE = 256  # Contexts that choose the direction of each cut.
CLUSTERS = 100  # Clusters that make up k neighbours.
BUCKET = 64  # Clusters that search together.
PROBED = 64  # Buckets that they search. Only choosing these costs more than linear time, and it is cheap.


class Pooled(NamedTuple):
    """The P(y|ξ) of every site, which is `histograms[groups]`."""

    histograms: Float[np.ndarray, "groups Y"]
    groups: Int[np.ndarray, " sites"]


def exact_search(
    contexts: Float[np.ndarray, "sites D"], counts: sparse.csr_array, k: int, seed: int = 0
) -> Pooled:
    """Pools `counts` `(sites, Y)` over each site's k nearest `contexts` `(sites, D)`. Ties fall at random."""
    n = len(contexts)
    order = np.random.default_rng(seed).permutation(n)
    library, shuffled = _library(contexts, (contexts**2).sum(1))[order], counts[order]
    blocks = np.array_split(contexts, min(n, math.ceil(n * n / BLOCK)))
    histograms = [_pooled(_nearest(block, library, k), shuffled) for block in blocks]
    return Pooled(np.concatenate(histograms), np.arange(n))


def approximate_search(
    contexts: Float[np.ndarray, "sites D"], counts: sparse.csr_array, k: int, seed: int = 0
) -> Pooled:
    """`exact_search`, with its shapes, between small clusters: the leaves of a principal-axis tree.

    Clusters lie in buckets, and look for neighbours only in the buckets nearest to their own.
    """
    rng = np.random.default_rng(seed)
    points, n = _reduced(contexts, rng), len(contexts)
    order = rng.permutation(n)
    leaves = list(_parts(points.take(order, 0), order, max(round(n / max(k / CLUSTERS, 1)), 1)))
    members, sizes = np.concatenate(leaves), np.array([len(leaf) for leaf in leaves])
    belongs = _membership(members, sizes, n)
    mean = belongs.copy()
    mean.data /= np.repeat(sizes, sizes)
    # A cluster is as far away as its members are on average: by their centres, loose ones seem too near.
    centres, totals = mean @ points, belongs @ counts
    library = _library(centres, mean @ np.einsum("nd,nd->n", points, points))
    buckets = list(_parts(centres, np.arange(len(leaves)), math.ceil(len(leaves) / BUCKET)))
    middles = np.stack([centres[bucket].mean(0) for bucket in buckets])
    index = _library(middles, (middles**2).sum(1))
    histograms = np.empty((len(leaves), counts.shape[1]), np.float32)
    for bucket, middle in zip(buckets, middles, strict=True):
        near = np.concatenate([buckets[i] for i in _nearest(middle[None], index, PROBED)[0]])
        found = _nearest(centres[bucket], library.take(near, 0), min(k, CLUSTERS))
        histograms[bucket] = _pooled(near[found], totals)
    groups = np.empty(n, np.int64)
    groups[members] = np.repeat(np.arange(len(leaves)), sizes)
    return Pooled(histograms, groups)


def _library(points: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """A last coordinate makes one product give |b|²/2 − a·b, which orders the b as |a − b| does."""
    return np.column_stack([-points, squares / 2])


def _nearest(queries: np.ndarray, library: np.ndarray, k: int) -> Int[np.ndarray, "queries k"]:
    distances = np.column_stack([queries, np.ones_like(queries[:, 0])]) @ library.T
    return np.argpartition(distances, min(k, len(library)) - 1, axis=1)[:, :k]


def _pooled(nearest: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
    chosen = _membership(nearest.ravel(), np.full(len(nearest), nearest.shape[1]), counts.shape[0])
    return normalise((chosen @ counts).toarray())


def _reduced(contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if contexts.shape[1] <= DIMENSIONS:
        return contexts
    probe = contexts[rng.integers(len(contexts), size=20 * PROBE)]
    return contexts @ np.linalg.eigh(np.cov(probe.T))[1][:, -DIMENSIONS:].astype(contexts.dtype)


def _parts(points: np.ndarray, sites: np.ndarray, parts: int) -> Iterator[np.ndarray]:
    """Equal parts of `sites`, by cutting across the direction of most spread near the mean, recursively."""
    if parts == 1:
        yield sites
        return
    probe = points[:: 1 + len(points) // PROBE]
    probe = probe - probe.sum(0) / len(probe)
    scatter = probe.T @ probe
    scatter /= scatter.trace() + 1e-30
    scatter = scatter @ scatter
    direction = scatter @ scatter[scatter.diagonal().argmax()]  # Four steps of the power method.
    below = round(parts * np.count_nonzero(probe @ direction < 0) / len(probe))
    below = min(max(below, 1 + parts // 8), parts - 1 - parts // 8)
    cut = len(points) * below // parts
    order = (points @ direction).argpartition(cut)
    for half, share in ((order[:cut], below), (order[cut:], parts - below)):
        yield from _parts(points.take(half, 0), sites[half], share)


def _membership(members: np.ndarray, sizes: np.ndarray, n: int) -> sparse.csr_array:
    """A row for each run of `members`, with ones at its sites."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    return sparse.csr_array((np.ones(len(members), np.float32), members, starts), shape=(len(sizes), n))
