"""`data=folder` with its defaults on the public sets, beside scikit-image and unet.py's results."""

import argparse
import itertools
import json
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measuring import hardware, header, nothing_compiled, row, s4tc
from peers import fit_forest, forest_scores
from public_sets import SETS, add_result, lay_out, mean_dice, read_results

from s4tc_jax.data.sets import folder

Figures = dict[str, dict[str, np.ndarray]]  # by set and by method: the mean Dice and CPU seconds


def dice(name: str, scores: dict) -> float:
    return mean_dice(name, {label: own["dice"] for label, own in scores["classes"].items()})


def ours(name: str, root: Path, run: Path, effort: int, seed: int) -> dict:
    with nothing_compiled():
        options = [f"effort={effort}", f"seed={seed}", f"out={run}", "overwrite=true"]
        cost = s4tc("train", "data=folder", f"data.root={root}", *options)
    last = json.loads((run / "metrics.json").read_text())["stages"][-1]
    return {"dice": dice(name, last), "seconds": cost.cpu_seconds, "gigabytes": cost.gigabytes}


def forest(name: str, root: Path) -> dict:
    (dataset,), start = folder.load(root), time.process_time()
    scores = forest_scores(fit_forest(dataset.train), dataset)
    return {"dice": dice(name, scores), "seconds": time.process_time() - start}


def measure(options: argparse.Namespace) -> None:
    results = options.out / "own_data.json"
    for effort, seed, name in itertools.product(options.efforts, options.seeds, options.sets):
        if (run := f"{name}-effort{effort}-seed{seed}") not in read_results(results):
            found = ours(name, lay_out(name, options.data, options.out), options.out / run, effort, seed)
            method = "s4tc" if effort == 1 else f"s4tc, effort={effort}"
            add_result(results, run, {"set": name, "method": method} | found)
    for name in options.sets if options.forest else ():
        if (run := f"{name}-forest") not in read_results(results):
            found = forest(name, lay_out(name, options.data, options.out))
            add_result(results, run, {"set": name, "method": "scikit-image"} | found)


def collected(out: Path) -> Figures:
    unets = [
        own | {"method": f"U-Net, {own['seconds']} s"} for own in read_results(out / "unet.json").values()
    ]
    runs = defaultdict(lambda: defaultdict(list))
    for own in [*read_results(out / "own_data.json").values(), *unets]:
        runs[own["set"]][own["method"]].append((own["dice"], own["seconds"]))
    return {name: {m: np.mean(own, 0) for m, own in runs[name].items()} for name in SETS if name in runs}


def table(figures: Figures) -> None:
    methods = list(dict.fromkeys(method for own in figures.values() for method in own))
    header("Dice (CPU seconds)", *methods)
    for name, own in figures.items():
        row(name, *("{:.1f} ({:.0f})".format(*own[method]) if method in own else "" for method in methods))


def plot(figures: Figures, path: Path) -> None:
    figure = Figure((9, 6), layout="constrained")
    panels = figure.subplots(3, 3, sharex=True).ravel()
    for panel, (name, own) in zip(panels, figures.items(), strict=False):
        for family in ("s4tc", "U-Net", "scikit-image"):
            points = sorted((seconds, dice) for m, (dice, seconds) in own.items() if m.startswith(family))
            panel.plot(*np.reshape(points, (-1, 2)).T, "o-", label=family if points else None)
        best, worst = (pick(dice for dice, _ in own.values()) for pick in (max, min))
        panel.set(title=name, ylim=(worst - 5, min(100.5, best + 5)))
    panels[0].set_xlim(left=0)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("CPU seconds")
    figure.supylabel("Dice")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the sets")
    parser.add_argument("out", type=Path, help="gets own_data.json; runs that it lists are not repeated")
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    parser.add_argument("--efforts", nargs="*", type=int, default=[1, 5])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--forest", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    print(hardware())
    measure(options)
    table(figures := collected(options.out))
    plot(figures, options.out / "accuracy.png")
