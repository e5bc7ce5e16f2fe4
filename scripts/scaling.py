"""Whole commands on large and mixed inputs, with the default model on generated data of three classes."""

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
import zarr
from measuring import Cost, hardware, header, nothing_compiled, row, s4tc, timed
from peers import fit_forest, forest_labels

from s4tc_jax import load
from s4tc_jax.data.dataset import Input, from_arrays
from s4tc_jax.experiments.bayes.simulation import regions
from s4tc_jax.inference.labelling import Labeller

TRAINED = {2: 512, 3: 64}  # the side of a training file, and of the peer's input, by the number of axes
MIXED = np.random.default_rng(0).integers(300, 700, (30, 2)).tolist()


def example(seed: int, *space: int) -> tuple[np.ndarray, np.ndarray]:
    """Blobs under heavy noise, so small that the model keeps its finest grid. Large ones repeat the blobs."""
    random, period = np.random.default_rng(seed), np.minimum(space, 512 if len(space) == 2 else 100)
    blobs = regions(random, tuple(period), 3, 4 if len(space) == 2 else 3).astype(np.uint8)
    labels = np.pad(blobs, [(0, own) for own in space - period], "wrap")
    return 40 * labels + random.integers(20, 140, labels.shape, np.uint8), labels


def write(path: Path, values: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    tifffile.imwrite(path, values, metadata={"axes": "ZYX"[-values.ndim :]})
    return path


def lay_out(root: Path, spaces: list) -> Path:
    for seed, space in enumerate(spaces):
        for part, values in zip(("images", "labels"), example(seed, *space), strict=True):
            write(root / part / f"{seed}.tif", values)
    return root


def train(root: Path) -> Cost:
    """A short training, since effort changes neither the model's cost nor what is compiled."""
    return s4tc(
        "train", "data=folder", f"data.root={root}", "effort=0.05", f"out={root}/run", "overwrite=true"
    )


def model(out: Path, ndim: int) -> Path:
    if not (path := out / f"{ndim}d/run/model.safetensors").exists():
        train(lay_out(out / f"{ndim}d", [(TRAINED[ndim],) * ndim] * 8))
    return path


def predict(out: Path, ndim: int, source: Path, *more: object) -> Cost:
    return s4tc("predict", model(out, ndim), source, "--out", out / "found", "--overwrite", *more)


def cold(work: partial) -> Cost:
    """With nothing compiled."""
    with nothing_compiled():
        return work()


def show(work: str, cost: Cost, note: str = "") -> None:
    row(work, cost.seconds, cost.gigabytes, note)


def large(out: Path) -> None:
    """The peer's rate is taken on a small input, and leaves out its start and its files."""
    for ndim, side, small in ((2, 6144, 1536), (3, 384, 112)):
        values, labels = example(0, *(TRAINED[ndim],) * ndim)
        forest = fit_forest([from_arrays("", values[..., None], labels)])
        peer = timed(partial(forest_labels, forest, example(1, *(small,) * ndim)[0][..., None]), 0)
        source = write(out / f"large{ndim}.tif", example(1, *(side,) * ndim)[0])
        model(out, ndim)
        cost = cold(partial(predict, out, ndim, source))
        ratio = (side / small) ** ndim * peer.median / cost.seconds
        show(f"predict {side}{'²³'[ndim - 2]}", cost, f"{ratio:.1f} times scikit-image's rate")


def mixed(out: Path) -> None:
    alike, varied = lay_out(out / "alike", [(500, 500)] * 30), lay_out(out / "varied", MIXED)
    model(out, 2)
    for name, work in {"predict": lambda root: predict(out, 2, root / "images"), "train": train}.items():
        one, many = (cold(partial(work, root)) for root in (alike, varied))
        show(f"{name} on 30 sizes", many, f"{many.seconds / one.seconds:.1f} times as long as on one size")


def tenfold(out: Path) -> None:
    (out / "matrix.csv").write_text("8,1,1\n1,8,1\n1,1,8\n")

    def costs(side: int) -> list[Cost]:
        root = lay_out(out / f"side{side}", [(side, side)])
        found = out / "found/labels/0.png"
        return [
            cold(partial(predict, out, 2, root / "images")),
            s4tc("evaluate", found, root / "labels/0.tif"),
            cold(
                partial(
                    s4tc,
                    "denoise",
                    found,
                    "--confusion",
                    out / "matrix.csv",
                    "--out",
                    root / "clean",
                    "--overwrite",
                )
            ),
        ]

    for name, few, many in zip(("predict", "evaluate", "denoise"), costs(1581), costs(5000), strict=True):
        show(f"{name} 5000²", many, f"{many.seconds / few.seconds:.1f} times as long as a tenth of that")


def store(path: Path, side: int) -> Path:
    tile = example(1, 2000, 2000)[0]
    array = zarr.create_array(path, shape=(side, side), chunks=(1000, 1000), dtype="u1", overwrite=True)
    for y, x in 2000 * np.array(list(np.ndindex(side // 2000, side // 2000))):
        array[y : y + 2000, x : x + 2000] = tile
    return path


def mosaic(out: Path) -> None:
    trained, source = load(model(out, 2)), Input("", example(2, 2000, 2000)[0][..., None])
    whole, pieces = (Labeller(trained, pixels=pixels)(source).labels for pixels in (2**40, 2**19))
    cost = predict(out, 2, store(out / "mosaic.zarr", 30_000))
    show("predict 30,000² from Zarr", cost, f"in pieces, 2000² gets {np.mean(whole == pieces):.3%} the same")


def workers(out: Path) -> None:
    """Each run is held to as many cores as it has workers."""
    source, cores, costs = store(out / "shared.zarr", 16_000), sorted(os.sched_getaffinity(0)), []
    predict(out, 2, store(out / "warm.zarr", 4000))
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])
        costs.append(predict(out, 2, source, "--workers", count))
    os.sched_setaffinity(0, cores)
    row(
        "predict 16,000² on two workers",
        costs[1].seconds,
        "",
        f"{costs[0].seconds / costs[1].seconds:.2f} times one",
    )


WORKS = {work.__name__: work for work in (large, mixed, tenfold, mosaic, workers)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a folder for 2 GB of generated files")
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    print(hardware())
    header("work", "seconds", "GB", "note")
    for name in options.works:
        WORKS[name](options.out)
