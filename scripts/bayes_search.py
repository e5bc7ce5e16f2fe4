"""The approximate search against scikit-learn's exact one on MSRC: speed, growth and accuracy."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from s4tc_jax.bayes.contexts import neighbourhood_contexts, site_counts
from s4tc_jax.bayes.observers import Observer
from s4tc_jax.bayes.published import Published
from s4tc_jax.bayes.search import approximate_search
from s4tc_jax.data.dataset import Dataset
from s4tc_jax.data.sets import msrc
from s4tc_jax.experiments.bayes.experiment import Scorer, label
from s4tc_jax.experiments.bayes.observations import Observations, observe

SIZE, NEIGHBOURS = 4, 500


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def speed(observations: Observations, queries: int) -> None:
    n_labels, rng = len(observations.confusion), np.random.default_rng(0)
    counts = sparse.vstack([site_counts(words, n_labels, 1) for words in observations.words], format="csr")
    contexts = np.concatenate([neighbourhood_contexts(words, n_labels, SIZE) for words in observations.words])
    n = len(contexts)
    asked = contexts[rng.permutation(n)[:queries]]
    peers = {}
    for algorithm in ("brute", "kd_tree"):
        peer = NearestNeighbors(n_neighbors=NEIGHBOURS, algorithm=algorithm, n_jobs=-1).fit(contexts)
        peers[algorithm] = seconds(partial(peer.kneighbors, asked, return_distance=False), 2) * n / len(asked)
    ours = seconds(partial(approximate_search, contexts, counts, NEIGHBOURS))
    print(f"{n:,} sites: approximate {ours:.2f} s")
    for algorithm, took in peers.items():
        print(
            f"scikit-learn {algorithm}, scaled from {len(asked):,} queries: "
            f"{took:.1f} s, {took / ours:.0f} times as long"
        )

    def resampled(size: int) -> float:
        rows = rng.integers(n, size=size)
        return seconds(partial(approximate_search, contexts[rows], counts[rows], NEIGHBOURS))

    small, middle, large = map(resampled, (n // 10, n, 10 * n))
    print(
        f"Time for ten times the sites: ×{middle / small:.1f} up to {n:,}, ×{large / middle:.1f} from there"
    )


def accuracy(dataset: Dataset, observations: Observations) -> None:
    scorer = Scorer(dataset, [labels.shape for labels in observations.test.labels])
    for search in ("approximate", "exact"):
        result = scorer.pooled(
            label(observations, Published(size=SIZE, neighbours=NEIGHBOURS, search=search))
        )
        print(f"{search}: global {result['global']:.2f}, average {result['average']:.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=("speed", "accuracy"))
    parser.add_argument("root", type=Path, help="the MSRC folder")
    parser.add_argument("cache", type=Path, help="a folder for the observations")
    parser.add_argument("--score", choices=("test", "validation"), default="test")
    parser.add_argument("--queries", type=int, default=2000, help="how many scikit-learn is timed on")
    options = parser.parse_args()
    (data,) = msrc.load(options.root, options.score)
    observed = observe(data, Observer("classifier"), 0, options.cache)
    if options.measure == "speed":
        speed(observed, options.queries)
    else:
        accuracy(data, observed)
