"""Memory and time as images, volumes and training sets grow, with the defaults of `data=folder`."""

import argparse
from pathlib import Path

import numpy as np
import tifffile
from measuring import Cost, hardware, header, row, s4tc

from s4tc_jax import load
from s4tc_jax.data.dataset import Input
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.inference.labelling import Labeller


def example(seed: int, side: int, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Three classes in blobs, under heavy noise. A large one repeats its blobs, but not its noise."""
    random, period = np.random.default_rng(seed), min(side, 512 if ndim == 2 else 100)
    blobs = regions(random, (period,) * ndim, 3, 12 if ndim == 2 else 6).astype(np.uint8)
    labels = np.pad(blobs, (0, side - period), "wrap")
    return 20 * labels + random.integers(40, 160, labels.shape, np.uint8), labels


def write(path: Path, values: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, values, metadata={"axes": "ZYX"[-values.ndim :]})
    return path


def train(root: Path, files: int, side: int, ndim: int) -> Cost:
    for seed in range(files):
        for part, values in zip(("images", "labels"), example(seed, side, ndim), strict=True):
            write(root / part / f"{seed}.tif", values)
    return s4tc("train", "data=folder", f"data.root={root}", f"out={root}/run", "overwrite=true")


def predict(root: Path, side: int, ndim: int) -> Cost:
    image = write(root / f"side{side}.tif", example(1000, side, ndim)[0])
    return s4tc("predict", root / "run/model.safetensors", image, "--out", root / "out", "--overwrite")


def agreement(root: Path, side: int, ndim: int) -> str:
    model, source = load(root / "run/model.safetensors"), Input("", example(1000, side, ndim)[0][..., None])
    whole, pieces = (Labeller(model, pixels=pixels)(source) for pixels in (2**40, side**ndim // 2))
    return f"{np.mean(whole.labels == pieces.labels):.3%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for 300 MB of generated files")
    out = parser.parse_args().out
    print(hardware())
    header("work", "seconds", "GB")
    for count in (10, 100):
        row(f"train on {count} images of 512²", *train(out / f"images{count}", count, 512, 2))
    row("train on 5 volumes of 64³", *train(out / "volumes", 5, 64, 3))
    for folder, axes, sides in ((out / "images10", 2, (1581, 5000)), (out / "volumes", 3, (186, 400))):
        for length in sides:
            cost = predict(folder, length, axes)
            row(f"label {length}{'²³'[axes - 2]}", *cost)
    print("\nSame label as when whole, 1500²:", agreement(out / "images10", 1500, 2))
    print("Same label as when whole, 128³:", agreement(out / "volumes", 128, 3))
