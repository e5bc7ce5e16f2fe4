"""P(y|ξ): the observations at the sites whose contexts are nearest."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from s4tc_jax.core.bayes.channel import rates

BLOCK = 1 << 22  # Distances held at once.
DIMENSIONS = 32  # Longer contexts are cut to this many principal components before they are clustered.
PROBE = 256  # Contexts that choose the direction of each cut.
TREES = 3
CLUSTERS = 48  # Clusters that make up k neighbours.
BRANCH = 4096  # The most clusters that are compared with each other, which keeps the cost linear.


class Pooled(NamedTuple):
    histograms: Float[np.ndarray, "groups Y"]
    groups: Int[np.ndarray, "tries sites"]
    """Each site's rows of `histograms`, one for each try at finding its neighbours."""


def exact_search(
    contexts: Float[np.ndarray, "sites D"], counts: sparse.csr_array, k: int, seed: int = 0
) -> Pooled:
    """Pools `counts` over each site's k nearest contexts, in Euclidean distance. Ties fall at random."""
    histograms = _pool_nearest(contexts, (contexts**2).sum(1), counts, k, seed)
    return Pooled(histograms, np.arange(len(contexts))[None])


def approximate_search(
    contexts: Float[np.ndarray, "sites D"], counts: sparse.csr_array, k: int, seed: int = 0
) -> Pooled:
    """The exact search between small clusters of contexts, the leaves of a principal-axis tree.

    A cluster looks for neighbours only in its own branch, so there are several trees, cut differently.
    """
    rng = np.random.default_rng(seed)
    points = _reduced(contexts, rng)
    histograms, groups = zip(*(_search_tree(points, counts, k, rng) for _ in range(TREES)), strict=True)
    return Pooled(
        np.concatenate(histograms),
        np.stack(groups) + np.cumsum([[0], *([len(h)] for h in histograms[:-1])], 0),
    )


def _search_tree(
    points: np.ndarray, counts: sparse.csr_array, k: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    n, size, seed = len(points), max(k / CLUSTERS, 1), int(rng.integers(2**31))
    order, squares = rng.permutation(n), np.einsum("nd,nd->n", points, points)
    histograms, groups, done = [], np.empty(n, np.int64), 0
    for sites in _parts(points.take(order, 0), order, math.ceil(n / size / BRANCH)):
        leaves = list(_parts(points.take(sites, 0), sites, max(round(len(sites) / size), 1)))
        members, sizes = np.concatenate(leaves), np.array([len(leaf) for leaf in leaves])
        belongs = _membership(members, sizes, n)
        # A cluster is as far away as its members are on average: by their centres, loose ones seem too near.
        mean = belongs.copy()
        mean.data /= np.repeat(sizes, sizes)
        histograms.append(
            _pool_nearest(mean @ points, mean @ squares, belongs @ counts, min(k, CLUSTERS), seed)
        )
        groups[members] = np.repeat(done + np.arange(len(leaves)), sizes)
        done += len(leaves)
    return np.concatenate(histograms), groups


def _pool_nearest(
    contexts: np.ndarray, squares: np.ndarray, counts: sparse.csr_array, k: int, seed: int
) -> np.ndarray:
    n, k = len(contexts), min(k, len(contexts))
    order = np.random.default_rng(seed).permutation(n)
    # A last coordinate makes one product give |b|²/2 − a·b, which orders the b as |a − b| does.
    library = np.vstack([-contexts[order].T, squares[order] / 2])
    histograms = np.empty((n, counts.shape[1]), np.float32)
    for start in range(0, n, step := max(BLOCK // n, 1)):
        queries = np.pad(contexts[start : start + step], ((0, 0), (0, 1)), constant_values=1)
        nearest = order[np.argpartition(queries @ library, k - 1, axis=1)[:, :k]]
        pooled = _membership(nearest.ravel(), np.full(len(nearest), k), n) @ counts
        histograms[start : start + step] = rates(pooled.toarray())
    return histograms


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
