"""Speed beside the peers, in one run with the same threads. It needs neither data, Hydra nor wandb."""

import argparse
import os
from collections.abc import Callable
from functools import partial

import cv2
import jax
import numpy as np
from measuring import Timing, hardware, header, row, timed
from peers import basic_features, dense_crf, fit_forest, forest_labels
from scipy import ndimage
from scipy.special import expit, softmax
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from s4tc_jax import Segmenter, predict, taylor_jet
from s4tc_jax.core.classifiers.intersection import Intersection
from s4tc_jax.core.features.local import Local
from s4tc_jax.core.gaussian import kernel
from s4tc_jax.core.jet import terms
from s4tc_jax.core.layout import Layout
from s4tc_jax.core.projection import Features
from s4tc_jax.host.allocator import keep_freed_memory
from s4tc_jax.host.bayes.simulation import regions
from s4tc_jax.host.dataset import Dataset, from_arrays
from s4tc_jax.host.files.coding import Coding
from s4tc_jax.host.reader import read
from s4tc_jax.host.recipe import Recipe
from s4tc_jax.host.survey import Survey
from s4tc_jax.host.training import train

RANDOM = np.random.default_rng(0)


def compare(work: str, ours: Timing, peer: str, seconds: float, note: str = "") -> None:
    compiling = max(ours.first - ours.median, 0.0)
    row(
        work, f"{1e3 * ours.median:.0f}", compiling, peer, f"{1e3 * seconds:.0f}", seconds / ours.median, note
    )


def opencv_term(field: np.ndarray, sigma: int, power: tuple[int, ...]) -> np.ndarray:
    down, across = (kernel(sigma, order, 4 * sigma).astype(np.float32) for order in power)
    return cv2.sepFilter2D(field, -1, across, down, borderType=cv2.BORDER_REFLECT)


def scipy_term(field: np.ndarray, sigma: int, power: tuple[int, ...]) -> np.ndarray:
    return sigma ** sum(power) * ndimage.gaussian_filter(field, sigma, power, axes=range(len(power)))


def jet(shape: tuple[int, ...], scales: int, peers: dict[str, Callable], floor: bool = False) -> None:
    """The peers cut their filters at 4σ, as they do by default, which accounts for the difference."""
    field, powers = RANDOM.random(shape, np.float32), terms(len(shape) - 1, 2)
    ours = timed(partial(taylor_jet, jax.device_put(field), 2, scales))
    work, result = f"jet, {'×'.join(map(str, shape))}, {scales} scales", np.asarray(ours.result)
    for name, term in peers.items():
        peer = timed(lambda term=term: [[term(field, 2**s, p) for p in powers] for s in range(scales)], 0)
        gap = max(
            abs(own - result[..., s, t, :]).max()
            for s, row in enumerate(peer.result)
            for t, own in enumerate(row)
        )
        compare(
            work,
            ours,
            name,
            peer.median,
            f"differ by {gap:.0e}; {1e9 * ours.median / result.size:.1f} ns a value",
        )
    if floor:
        fill = jax.jit(lambda value: jax.numpy.full(result.shape, value))
        compare(work, ours, "writing the output", timed(partial(fill, 1.0)).median)


def features() -> None:
    image = RANDOM.integers(256, size=(512, 512, 1), dtype=np.uint8)
    values, params = jax.device_put((np.float32(image / 255), {"axes": np.ones((1, 1), np.float32)}))
    ours = timed(partial(read, Local(), Layout((1, 1), 1, 2), params, values, 1))
    peer = timed(partial(basic_features, image), 3)
    counts = sum(block.values.shape[-1] for block in ours.result), peer.result.shape[-1]
    note = f"{counts[0]} features against {counts[1]}; our wide ones lie on coarser grids"
    compare("default features, 512×512", ours, "scikit-image", peer.median, note)


def prediction() -> None:
    """A membrane-like pattern stands in for micrographs."""
    masks = [
        np.uint8(abs(ndimage.gaussian_filter(RANDOM.normal(size=(512, 512)), 8)) > 0.01) for _ in range(4)
    ]
    images = [np.uint8(40 * mask + RANDOM.integers(40, 200, mask.shape))[..., None] for mask in masks]
    segmenter = Segmenter().fit(images[1:], masks[1:])
    forest = fit_forest([from_arrays("", *pair) for pair in zip(images[1:], masks[1:], strict=True)])
    ours = timed(partial(predict, segmenter.model_, jax.device_put(images[0])))
    peer = timed(partial(forest_labels, forest, images[0]), 2)
    right = [np.mean(labels == masks[0]) for labels in (ours.result.argmax(-1), peer.result)]
    compare(
        "default model, 512×512 grey",
        ours,
        "scikit-image, forest",
        peer.median,
        "right: {:.1%}, {:.1%}".format(*right),
    )


def refining() -> None:
    def example() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        labels = regions(RANDOM, (213, 320), 21, 24)
        errors = ndimage.gaussian_filter(RANDOM.normal(size=(*labels.shape, 21)), (3, 3, 0))
        posterior = np.float32(softmax(2 * np.eye(21)[labels] + errors / errors.std(), -1))
        return np.uint8(colours[labels] + RANDOM.integers(40, size=(*labels.shape, 3))), labels, posterior

    colours = RANDOM.integers(215, size=(21, 3))
    (image, truth, given), *rest = (example() for _ in range(7))
    examples = [from_arrays("", values, labels, given=posterior) for values, labels, posterior in rest]
    dataset = Dataset(Coding.of_values(map(str, range(21)), range(21)), examples, [])
    recipe = Recipe({"given": {}, "local": {"scales": 2, "components": 3}}, stages=2, grid=2, samples=2000)
    model = train(dataset, Survey.of(dataset), recipe).model
    ours = timed(partial(predict, model, *jax.device_put((image, given))))
    peer = timed(partial(dense_crf, image, given), 3)
    right = [np.mean(posterior.argmax(-1) == truth) for posterior in (ours.result, peer.result)]
    note = "`features=given stages=2 grid=2`; right: {:.1%}, {:.1%}".format(*right)
    compare("refining 213×320×21", ours, "DenseCRF", peer.median, note)


def fitting(rows: int = 10_500, width: int = 955, classes: int = 21) -> None:
    """Correlated features with overlapping classes; as many rows again are scored."""
    labels = RANDOM.integers(classes, size=2 * rows)
    causes = 0.4 * RANDOM.normal(size=(classes, 64))[labels] + RANDOM.normal(size=(2 * rows, 64))
    table = np.float32(
        (causes @ RANDOM.normal(size=(64, width)) + 4 * RANDOM.normal(size=(2 * rows, width))) / 9.5
    )
    classifier, own = Intersection(), jax.device_put(table[:rows])
    ours = timed(
        partial(classifier.fit, jax.random.key(0), own, labels[:rows], np.arange(rows), classes, 0.1), 2
    )
    pipeline = make_pipeline(AdditiveChi2Sampler(), LinearSVC(C=0.01))
    peer = timed(partial(pipeline.fit, expit(table[:rows]), labels[:rows]), 0)
    guesses = (
        classifier.logits(ours.result, Features.table(table[rows:])).argmax(1),
        pipeline.predict(expit(table[rows:])),
    )
    note = "right: {:.1%}, {:.1%}".format(*(np.mean(guess == labels[rows:]) for guess in guesses))
    compare(f"fitting {rows:,}×{width}, {classes} classes", ours, "scikit-learn", peer.median, note)


WORKS = {
    "jet": partial(jet, (213, 320, 21), 8, {"OpenCV": opencv_term, "SciPy": scipy_term}, floor=True),
    "jet-large": partial(jet, (2048, 2048, 4), 8, {"OpenCV": opencv_term}),
    "jet-volume": partial(jet, (128, 128, 128, 3), 4, {"SciPy": scipy_term}),
    "features": features,
    "prediction": prediction,
    "refining": refining,
    "fitting": fitting,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    options = parser.parse_args()
    keep_freed_memory()  # as the commands do; the peers gain from it too
    cv2.setNumThreads(len(os.sched_getaffinity(0)))
    print(hardware())
    header("work", "ours, ms", "compiling, s", "peer", "peer, ms", "times faster", "note")
    for chosen in options.works:
        WORKS[chosen]()
