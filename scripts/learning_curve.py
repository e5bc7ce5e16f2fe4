"""Accuracy on MSRC-21 against the number of training images, beside scikit-image. No test image is read."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measuring import hardware, header, row
from peers import fit_forest, forest_scores
from studies import kept, msrc_without_test, trial

from s4tc_jax.cli.runtime import speed_up
from s4tc_jax.data.dataset import Dataset

SIZES = (25, 75, 223)
METHODS = ("preset=pretrained", "preset=best", "scikit-image")


def measure(split: Dataset, method: str, size: int, out: Path) -> dict[str, float]:
    """The images are in order of scene, so even steps cover the classes as well as so few can."""
    some = replace(split, train=[split.train[int(i)] for i in np.arange(size) * len(split.train) / size])
    if method == "scikit-image":
        return kept(out / f"forest-{size}.json", lambda: forest_scores(fit_forest(some.train), some))
    return trial(some, f"data=msrc {method}", out)[1]


def plot(results: dict[str, list[dict[str, float]]], path: Path) -> None:
    figure = Figure((8, 3.2), layout="constrained")
    titles = {"global": "pixel accuracy, %", "average": "class average, %"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for method, points in results.items():
            axes.semilogx(SIZES, [point[key] for point in points], marker="o", label=method)
        axes.set(xlabel="training images", ylabel=title, ylim=(0, 100))
        axes.set_xticks(SIZES, map(str, SIZES))
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    figure.axes[0].legend(loc="lower right")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("msrc", type=Path)
    parser.add_argument("out", type=Path, help="gets learning-curve.png; may be shared with ablation.py")
    options = parser.parse_args()
    speed_up()
    print(hardware())
    header("global/average", *SIZES)
    dataset, curves = msrc_without_test(options.msrc), {}
    for name in METHODS:
        curves[name] = [measure(dataset, name, size, options.out) for size in SIZES]
        row(name, *(f"{point['global']:.1f}/{point['average']:.1f}" for point in curves[name]))
    plot(curves, options.out / "learning-curve.png")
