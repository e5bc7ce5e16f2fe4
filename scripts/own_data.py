"""`data=folder` with its defaults on ISBI 2012 and the hippocampus, beside scikit-image's pipeline."""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
from measuring import hardware, header, row, s4tc, timed
from peers import fit_forest, forest_scores
from PIL import Image

from s4tc_jax.data.sets import folder
from s4tc_jax.io.folders import list_images, stem

# Each case's source, its number of training files, and the classes that are scored.
CASES = {
    "isbi2012": ("isbi2012", 20, ["0"]),
    "isbi2012-strokes": ("isbi2012", 20, ["0"]),
    "hippocampus": ("hippocampus", 40, ["1", "2"]),
}
UNPAINTED, SHARE, STROKE = 128, 0.01, 60


def strokes(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Thin curves that each stay in one class, with as much paint on every class, as a person gives."""
    painted, values = np.full_like(mask, UNPAINTED), np.unique(mask)
    turns = np.pi / 8 * np.array([0, 1, -1, 2, -2, 3, -3])
    for value in values:
        inside, left = np.pad(mask == value, 5), int(SHARE * mask.size / len(values))
        starts = np.argwhere(inside)
        while left:
            point, angle = random.choice(starts).astype(float), random.uniform(0, 2 * np.pi)
            for _ in range(STROKE):
                pixel = tuple(point.round().astype(int) - 5)
                if left and painted[pixel] != value:
                    painted[pixel], left = value, left - 1
                angles = angle + random.normal(0, 0.1) + turns
                steps = np.stack([np.sin(angles), np.cos(angles)], 1)
                free = np.all([inside[tuple((point + n * steps).round().astype(int).T)] for n in (1, 3)], 0)
                if not free.any():
                    break
                point, angle = point + steps[free.argmax()], angles[free.argmax()]
    return painted


def lay_out(case: str, data: Path, root: Path) -> None:
    name, trained, _ = CASES[case]
    for part in ("images", "labels"):
        shutil.copytree(data / name / part, root / part, copy_function=shutil.copyfile, dirs_exist_ok=True)
    masks, random = list_images(root / "labels"), np.random.default_rng(0)
    for split, paths in {"train": masks[:trained], "test": masks[trained:]}.items():
        (root / f"{split}.txt").write_text("".join(f"{stem(path)}\n" for path in paths))
    for path in masks[:trained] if case.endswith("strokes") else ():
        Image.fromarray(strokes(np.asarray(Image.open(path)), random)).save(path)


def measure(case: str, data: Path, out: Path) -> None:
    root, void = out / case, UNPAINTED if case.endswith("strokes") else None

    def dice(scores: dict) -> str:
        return ", ".join(f"{scores['classes'][name]['dice']:.1f}" for name in CASES[case][2])

    lay_out(case, data, root)
    cost = s4tc(
        "train",
        "data=folder",
        f"data.root={root}",
        f"data.void={void or 'null'}",
        f"out={root}/run",
        "overwrite=true",
    )
    stages = json.loads((root / "run/metrics.json").read_text())["stages"]
    (dataset,) = folder.load(root, void)
    fitted = timed(partial(fit_forest, dataset.train), 0)
    peer = timed(partial(forest_scores, fitted.result, dataset), 0)
    row(case, dice(stages[0]), dice(stages[-1]), *cost, dice(peer.result), fitted.median + peer.median)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with isbi2012/ and hippocampus/")
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    print(hardware())
    header("data", "Dice, stage 1", "Dice, last stage", "seconds", "GB", "Dice, scikit-image", "its seconds")
    for each in options.cases:
        measure(each, options.data, options.out)
