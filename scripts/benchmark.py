"""Speed beside the peers, in one run with the same threads. It needs neither Hydra nor wandb."""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import jax
import numpy as np
from matplotlib.figure import Figure
from measuring import Timing, hardware, header, row, timed
from peers import basic_features, dense_crf, fit_forest, forest_labels, forest_scores
from scipy import ndimage
from scipy.special import expit, softmax
from sklearn.kernel_approximation import AdditiveChi2Sampler
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from s4tc_jax import Model, predict, taylor_jet
from s4tc_jax.classifiers.intersection import Intersection
from s4tc_jax.data.dataset import Dataset, from_arrays
from s4tc_jax.data.sets import folder
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.experiments.scoring import score
from s4tc_jax.features.local import Local
from s4tc_jax.inference.extractor import extract
from s4tc_jax.inference.labelling import Labeller
from s4tc_jax.io.coding import Coding
from s4tc_jax.metrics import scores
from s4tc_jax.scalespace.allocator import keep_freed_memory
from s4tc_jax.scalespace.gaussian import kernel
from s4tc_jax.scalespace.geometry import Geometry
from s4tc_jax.scalespace.jet import terms
from s4tc_jax.scalespace.projection import Features
from s4tc_jax.scalespace.pyramid import FeatureMap
from s4tc_jax.training.config import Config
from s4tc_jax.training.train import fit_dataset

RANDOM = np.random.default_rng(0)
RATIOS: dict[str, float] = {}
REFINER = Config(preset="refine", samples=2000)


def compare(work: str, ours: Timing, name: str, peer: Timing, note: str = "", scale: float = 1) -> None:
    RATIOS[f"{work}: {name}"] = ratio = scale * peer.median / ours.median
    compiling = max(ours.first - ours.median, 0.0)
    costs = [[round(1e3 * side.median), round(side.megabytes)] for side in (ours, peer)]
    row(work, *costs[0], compiling, name, *costs[1], f"{ratio:.3g}", note)


def plot(path: Path) -> None:
    figure = Figure((8, 0.35 * len(RATIOS) + 0.8), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(RATIOS), np.subtract(list(RATIOS.values()), 1), left=1)
    axes.bar_label(bars, [f"{ratio:.3g}×" for ratio in RATIOS.values()], padding=3)
    limits = min(1, *RATIOS.values()) / 5, 3 * max(RATIOS.values())
    axes.set(xscale="log", xlabel="times faster than the peer", xlim=limits)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def trained(dataset: Dataset, config: Config) -> Model:
    return fit_dataset(jax.random.key(0), dataset, config)[0]


def opencv_term(field: np.ndarray, sigma: int, power: tuple[int, ...]) -> np.ndarray:
    down, across = (kernel(sigma, order, 4 * sigma).astype(np.float32) for order in power)
    return cv2.sepFilter2D(field, -1, across, down, borderType=cv2.BORDER_REFLECT)


def scipy_term(field: np.ndarray, sigma: int, power: tuple[int, ...]) -> np.ndarray:
    return sigma ** sum(power) * ndimage.gaussian_filter(field, sigma, power, axes=range(len(power)))


def jet(shape: tuple[int, ...], scales: int, peers: dict[str, Callable], floor: bool = False) -> None:
    """The peers cut their filters at 4σ, as they do by default, which accounts for the difference."""
    field, powers = RANDOM.random(shape, np.float32), terms(len(shape) - 1, 2)
    ours = timed(partial(taylor_jet, jax.device_put(field), 2, scales), 7 if floor else 3)
    work, result = f"jet, {'×'.join(map(str, shape))}, {scales} scales", np.asarray(ours.result)
    for name, term in peers.items():
        peer = timed(lambda term=term: [[term(field, 2**s, p) for p in powers] for s in range(scales)], 0)
        pairs = np.ndindex(scales, len(powers))
        gap = max(abs(peer.result[s][t] - result[..., s, t, :]).max() for s, t in pairs)
        compare(
            work, ours, name, peer, f"differ by {gap:.0e}; {1e9 * ours.median / result.size:.1f} ns a value"
        )
    if floor:
        fill = jax.jit(lambda value: jax.numpy.full(result.shape, value))
        compare(work, ours, "writing the output", timed(partial(fill, 1.0)))


def features() -> None:
    image = RANDOM.integers(256, size=(512, 512, 1), dtype=np.uint8)
    values, params = jax.device_put((np.float32(image / 255), {"axes": np.ones((1, 1), np.float32)}))
    ours = timed(partial(extract, Local(5), Geometry((1, 1), 1, 2), params, FeatureMap(values, 1), None), 15)
    peer = timed(partial(basic_features, image))
    counts = sum(block.values.shape[-1] for block in ours.result), peer.result.shape[-1]
    note = f"the ratio is per feature: {counts[0]} against {counts[1]}; our wide ones lie on coarser grids"
    compare("default features, 512×512", ours, "scikit-image", peer, note, counts[0] / counts[1])


def membranes() -> Dataset:
    """A pattern that stands in for micrographs."""
    masks = [
        np.int16(abs(ndimage.gaussian_filter(RANDOM.normal(size=(512, 512)), 8)) > 0.01) for _ in range(6)
    ]
    images = [np.uint8(40 * mask + RANDOM.integers(40, 200, mask.shape))[..., None] for mask in masks]
    examples = [from_arrays(str(i), *pair) for i, pair in enumerate(zip(images, masks, strict=True))]
    return Dataset(Coding.of_values("01", [0, 1]), examples, [])


def prediction(isbi: Path | None) -> None:
    """The last third of the slices are scored."""
    dataset = folder.load(isbi)[0] if isbi else membranes()
    slices = sorted(dataset.train + dataset.test, key=lambda example: example.name)
    dataset = replace(dataset, train=slices[: 2 * len(slices) // 3], test=slices[2 * len(slices) // 3 :])
    model, forest, image = trained(dataset, Config()), fit_forest(dataset.train), slices[-1].input().values
    ours = timed(partial(predict, model, jax.device_put(image)), 9)
    peer = timed(partial(forest_labels, forest, image))
    both = (
        scores(score(Labeller(model), dataset).confusions[-1], dataset.names),
        forest_scores(forest, dataset),
    )
    note = "Dice {:.1f} against {:.1f}".format(*(each["classes"]["0"]["dice"] for each in both))
    compare(
        f"default model, 512×512 {'ISBI 2012' if isbi else 'generated'}",
        ours,
        "scikit-image, forest",
        peer,
        note,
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
    ours = timed(partial(predict, trained(dataset, REFINER), *jax.device_put((image, given))), 15)
    peer = timed(partial(dense_crf, image, given))
    right = [np.mean(posterior.argmax(-1) == truth) for posterior in (ours.result, peer.result)]
    compare(
        "refining preset, 213×320×21", ours, "DenseCRF", peer, "{:.1%} right against {:.1%}".format(*right)
    )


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
    note = "{:.1%} right against {:.1%}".format(*(np.mean(guess == labels[rows:]) for guess in guesses))
    compare(f"fitting {rows:,}×{width}, {classes} classes", ours, "scikit-learn", peer, note)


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
    parser.add_argument("--isbi", type=Path, help="ISBI 2012's images/ and labels/; all else is generated")
    parser.add_argument("--plot", type=Path, help="a picture of the ratios to write")
    options = parser.parse_args()
    keep_freed_memory()  # as the commands do; the peers gain from it too
    cv2.setNumThreads(len(os.sched_getaffinity(0)))
    print(hardware())
    header("work", "ms", "MB", "compiling, s", "peer", "its ms", "its MB", "times faster", "note")
    for chosen in options.works:
        WORKS[chosen](*[options.isbi] * (chosen == "prediction"))
    if options.plot:
        plot(options.plot)
