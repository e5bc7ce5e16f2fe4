"""P(y|ξ): the observations at the sites whose contexts are nearest."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from s4tc_jax.core.bayes.channel import rates

BLOCK = 1 << 23  # Distances held at once.
DIMENSIONS = 32  # Longer contexts are cut to this many principal components before they are clustered.
PROBE = 256  # Contexts that choose the direction of each cut.


class Pooled(NamedTuple):
    histograms: Float[np.ndarray, "groups Y"]
    groups: Int[np.ndarray, "partitions sites"]
    """Each site's row of `histograms`, in each partition. Whatever is made of those rows is averaged."""

    def per_site(self, values: Float[np.ndarray, "groups C"]) -> Float[np.ndarray, "sites C"]:
        total = values[self.groups[0]]
        for groups in self.groups[1:]:
            total += values[groups]
        return total / len(self.groups)


def exact_search(
    contexts: Float[np.ndarray, "sites D"], counts: sparse.csr_array, k: int, seed: int = 0
) -> Pooled:
    """Pools `counts` over each site's k nearest contexts, in Euclidean distance. Ties fall at random."""
    n, k = len(contexts), min(k, len(contexts))
    order = np.random.default_rng(seed).permutation(n)
    # A last coordinate makes one product give |b|²/2 − a·b, which orders the b as |a − b| does.
    library = np.vstack([-contexts[order].T, (contexts[order] ** 2).sum(1) / 2])
    histograms = np.empty((n, counts.shape[1]), np.float32)
    for start in range(0, n, step := max(BLOCK // n, 1)):
        queries = np.pad(contexts[start : start + step], ((0, 0), (0, 1)), constant_values=1)
        nearest = order[np.argpartition(queries @ library, k - 1, axis=1)[:, :k]]
        histograms[start : start + step] = _pool(nearest.ravel(), np.full(len(nearest), k), counts)
    return Pooled(histograms, np.arange(n)[None])


def approximate_search(
    contexts: Float[np.ndarray, "sites D"], counts: sparse.csr_array, k: int, seed: int = 0, trees: int = 4
) -> Pooled:
    """Pools `counts` over clusters of about k contexts: the leaves of a few random principal-axis trees."""
    rng = np.random.default_rng(seed)
    points = _reduced(contexts, rng)
    n_leaves = max(round(len(points) / k), 1)
    histograms, groups = [], np.empty((trees, len(points)), np.int32)
    for tree in range(trees):
        order = rng.permutation(len(points))
        leaves = _leaves(points.take(order, 0), order, n_leaves, rng)
        members, sizes = np.concatenate(leaves), np.array([len(leaf) for leaf in leaves])
        groups[tree, members] = np.repeat(tree * n_leaves + np.arange(n_leaves), sizes)
        histograms.append(_pool(members, sizes, counts))
    return Pooled(np.concatenate(histograms), groups)


def _reduced(contexts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if contexts.shape[1] <= DIMENSIONS:
        return contexts
    probe = contexts[rng.integers(len(contexts), size=20 * PROBE)]
    return contexts @ np.linalg.eigh(np.cov(probe.T))[1][:, -DIMENSIONS:].astype(contexts.dtype)


def _leaves(
    points: np.ndarray, sites: np.ndarray, n_leaves: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Cuts across a direction of large spread, near the mean, so that both sides hold whole leaves."""
    if n_leaves == 1:
        return [sites]
    probe = points[rng.integers(len(points), size=PROBE)]
    probe -= probe.mean(0)
    direction = probe[0]
    for _ in range(2):  # Few steps of the power method, so that the trees differ.
        direction = probe @ direction @ probe
        direction /= np.linalg.norm(direction) + 1e-30
    along = probe @ direction
    below = int(
        np.clip(round(n_leaves * np.mean(along < 0)), 1 + n_leaves // 8, n_leaves - 1 - n_leaves // 8)
    )
    cut = len(points) * below // n_leaves
    order = np.argpartition(points @ direction, cut)
    halves = ((order[:cut], below), (order[cut:], n_leaves - below))
    return [leaf for half, n in halves for leaf in _leaves(points.take(half, 0), sites[half], n, rng)]


def _pool(members: np.ndarray, sizes: np.ndarray, counts: sparse.csr_array) -> np.ndarray:
    """The histogram of each run of `members`."""
    starts = np.concatenate([[0], np.cumsum(sizes)])
    belongs = sparse.csr_array(
        (np.ones(len(members), np.float32), members, starts), shape=(len(sizes), counts.shape[0])
    )
    return rates((belongs @ counts).toarray())
