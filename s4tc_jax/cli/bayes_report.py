"""Tables and plots of empirical Bayes runs, for `s4tc report`."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.confusion import write_csv

SCORES = ("global", "average", "miou")
HEADER = ("observations", "method", "runs", "global", "average", "mean IoU")
USUAL = {
    "stride": 10,
    "words": 200,
    "hidden": 64,
    "neighbours": 500,
    "repeats": 2,
    "search": "approximate",
    "inverse": "kl",
}
Groups = dict[str, dict[str, list[dict[str, Any]]]]  # The metrics of each seed, by observations and method.


def write(runs: Sequence[Any], out: Path) -> str:
    """Writes `bayes.csv` and a plot for each data set, and returns the tables as Markdown."""
    by_data: dict[str, Groups] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for run in runs:
        if run.metrics is not None:
            data, settings = run.config["data"], run.config["bayes"]
            name = data["kind"] + "-validation" * (data.get("score") == "validation")
            observations = settings["observations"]["kind"] + _unusual(settings["observations"])
            by_data[name][observations][_method_name(settings["method"])].append(run.metrics)
    sections, table = [], []
    for name, groups in sorted(by_data.items()):
        rows, plot = _rows(groups), f"bayes-{name}.png"
        _plot(groups, out / plot)
        table += [[name, *row] for row in rows]
        lines = [
            HEADER,
            ["---"] * len(HEADER),
            *([f"{c:.1f}" if isinstance(c, float) else str(c) for c in row] for row in rows),
        ]
        markdown = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        sections.append(
            f"## Empirical Bayes: {name}\n\n{markdown}\n\n"
            "Scores are means over seeds. The majority filter has its best radius for each score, "
            f"picked on the scored images.\n\n![Each image's accuracy before and after]({plot})\n"
        )
    if table:
        write_csv(out / "bayes.csv", [["data", *HEADER], *table])
    if unfinished := [run.path.name for run in runs if run.metrics is None]:
        sections.append(f"Unfinished empirical Bayes runs: {', '.join(unfinished)}\n")
    return "\n".join(sections)


def _unusual(settings: dict[str, Any]) -> str:
    """Keeps runs that differ in a minor setting from being averaged as seeds."""
    return "".join(
        f", {key} {settings[key]}" for key, usual in USUAL.items() if settings.get(key, usual) != usual
    )


def _method_name(method: dict[str, Any]) -> str:
    if method["context"] == "default":
        return "default" + ", hard labels" * (not method["soft"]) + ", calibrated" * method["calibrate"]
    size = "" if method["context"] == "image" else f", size {method['size']}"
    return f"published: {method['context']}{size}{_unusual(method)}"


def _rows(groups: Groups) -> list[list[Any]]:
    def row(observations: str, method: str, stages: list[dict[str, float]]) -> list[Any]:
        return [
            observations,
            method,
            len(stages),
            *(float(np.mean([one[key] for one in stages])) for key in SCORES),
        ]

    rows = []
    for observations, methods in sorted(groups.items()):
        seeds = max(methods.values(), key=len)
        best = [{key: max(one[key] for one in metrics["majority"]) for key in SCORES} for metrics in seeds]
        rows += [
            row(observations, "alone", [metrics["stages"][0] for metrics in seeds]),
            row(observations, "majority filter", best),
        ]
        rows += [
            row(observations, name, [one["stages"][-1] for one in methods[name]])
            for name in _ordered(methods)
        ]
    return rows


def _ordered(methods: dict[str, Any]) -> list[str]:
    return sorted(methods, key=lambda name: (name.startswith("default"), name))


def _plot(groups: Groups, path: Path) -> None:
    """A panel for each run's first seed. Images above the diagonal got better."""
    columns = min(5, max(map(len, groups.values())))
    heights = [-(-len(methods) // columns) for _, methods in sorted(groups.items())]
    figure = Figure((2.8 * columns, 2.9 * sum(heights)), layout="constrained")
    for number, (observations, methods) in enumerate(sorted(groups.items())):
        for place, name in enumerate(_ordered(methods), 1 + columns * sum(heights[:number])):
            axes = figure.add_subplot(sum(heights), columns, place, aspect=1, xlim=(-2, 102), ylim=(-2, 102))
            axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
            before, after = np.reshape(list(methods[name][0]["images"].values()), (-1, 2)).T
            axes.scatter(before, after, s=6, alpha=0.7)
            axes.set_title(f"{observations}\n{name}", fontsize=9)
    figure.supxlabel("accuracy before, %")
    figure.supylabel("accuracy after, %")
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=110)
