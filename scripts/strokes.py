"""The fit to a few generated strokes on one image, beside scikit-image's forest on the same strokes.

Each painted image is scored on its own full mask, and its model on other images. Results are appended to a
file as they come, so a run that was stopped resumes. It ends with the time of a refit.
"""

import argparse
import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy
from measuring import hardware, header, row, timed
from peers import fit_forest, forest_labels

from s4tc_jax import Segmenter
from s4tc_jax.data.dataset import Example
from s4tc_jax.data.sets import folder
from s4tc_jax.metrics import confusion

SCORED = {"isbi2012": [0], "uhcs": [0, 1, 2, 3], "crackforest": [1]}  # classes
STROKES = (8, 20)  # for each class
LENGTH = 20  # pixels in a stroke's path


def stroke(random: np.random.Generator, region: np.ndarray) -> np.ndarray:
    """A path of up to LENGTH pixels that bends as little as it can to stay in a region, 3 pixels wide."""
    inside, path = np.pad(region, 2), np.zeros_like(region)
    point, heading = random.choice(np.argwhere(region)).astype(float), random.uniform(0, 2 * np.pi)
    for _ in range(LENGTH):
        path[tuple(point.round().astype(int))] = True
        for turn in np.radians([0, 20, -20, 45, -45, 70, -70]):
            ahead = point + np.array([np.sin(heading + turn), np.cos(heading + turn)])
            if inside[tuple(ahead.round().astype(int) + 2)]:
                point, heading = ahead, heading + turn
                break
        else:
            heading = random.uniform(0, 2 * np.pi)
    return scipy.ndimage.binary_dilation(path) & region


def painted(truth: np.ndarray, strokes: int, seed: int) -> np.ndarray:
    """Generated strokes for each class of a mask, and −1 elsewhere. More strokes add to fewer."""
    paint = np.full(truth.shape, -1)
    for label in np.unique(truth[truth >= 0]):
        random = np.random.default_rng([seed, label])
        for _ in range(strokes):
            paint[stroke(random, truth == label)] = label
    return paint


def dice(name: str, predict: Callable[[np.ndarray], np.ndarray], examples: Sequence[Example]) -> float:
    """The mean over the scored classes that occur, pooled over the files."""
    counts = sum(confusion(own.labels(), predict(own.input().values), 4) for own in examples)[:, :-1]
    present = [label for label in SCORED[name] if counts[label].any()]
    return float(np.mean(200 * counts.diagonal()[present] / (counts.sum(0) + counts.sum(1))[present]))


def trial(name: str, example: Example, others: Sequence[Example], strokes: int, seed: int) -> list[float]:
    """Our Dice and the forest's on the painted image, then both on the others."""
    paint = painted(example.labels(), strokes, seed)
    segmenter = Segmenter(seed=seed).fit([example.input().values], [paint])
    forest = fit_forest([replace(example, labels=lambda: paint)])
    rivals = (lambda values: segmenter.predict([values])[0], partial(forest_labels, forest))
    return [dice(name, predict, files) for files in ([example], others) for predict in rivals]


def accuracy(options: argparse.Namespace) -> None:
    options.log.touch()
    done = {tuple(key): found for key, found in map(json.loads, options.log.read_text().splitlines())}
    header("data", "strokes", "painted image", "forest", "other images", "forest", "worst gain, painted")
    for name, strokes in itertools.product(options.sets, STROKES):
        (dataset,), results = folder.load(options.data / name), []
        files = getattr(dataset, options.split)
        for seed, index in enumerate(np.linspace(0, len(files), options.images, endpoint=False, dtype=int)):
            if (key := (name, options.split, int(index), options.others, strokes, seed)) not in done:
                others = [files[(index + 1 + i) % len(files)] for i in range(options.others)]
                done[key] = trial(name, files[index], others, strokes, seed)
                with options.log.open("a") as log:
                    print(json.dumps([key, done[key]]), file=log)
            results.append(done[key])
        row(name, strokes, *np.mean(results, 0).tolist(), min(own[0] - own[1] for own in results))


def speed(example: Example) -> None:
    """Each run has one more stroke for each class than the last."""
    values, segmenter = example.input().values, Segmenter()
    paints = iter([painted(example.labels(), strokes, 0) for strokes in range(8, 14)])
    ours = timed(lambda: segmenter.fit([values], [next(paints)]).predict([values]))
    paint = painted(example.labels(), 10, 0)
    peer = timed(lambda: forest_labels(fit_forest([replace(example, labels=lambda: paint)]), values), 0)
    header("image", "first fit and prediction, ms", "after a new stroke", "forest")
    row(values.shape[:-1], *(round(1000 * own) for own in (ours.first, ours.median, peer.median)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with isbi2012/, uhcs/ and crackforest/")
    parser.add_argument("log", type=Path, help="a file for the results; delete it when the code changes")
    parser.add_argument("--sets", nargs="*", choices=SCORED, default=SCORED)
    parser.add_argument("--split", choices=("train", "test"), default="test")
    parser.add_argument("--images", type=int, default=4, help="that are painted in turn")
    parser.add_argument("--others", type=int, default=2, help="images that each model is scored on")
    options = parser.parse_args()
    print(hardware())
    speed(folder.load(options.data / "isbi2012")[0].train[0])
    accuracy(options)
