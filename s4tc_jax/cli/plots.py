"""The plots of `s4tc report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from s4tc_jax.cli.records import Record
from s4tc_jax.cli.tables import finished
from s4tc_jax.io.atomic import atomic


def _save(figure: Figure, path: Path) -> None:
    with atomic(path) as temporary:
        figure.savefig(temporary, dpi=110)


def by_stage(rows: dict[Any, list[Record]], figures: dict[Any, list[str]], varies: str, path: Path) -> None:
    """A line for each row of a table, with its spread over seeds. Crosses are the published figures."""
    figure = Figure((10, 4), layout="constrained")
    for column, (axes, key) in enumerate(zip(figure.subplots(1, 2), ("global", "average"), strict=True)):
        for value, runs in rows.items():
            if done := finished(runs):
                ours = np.array([[stage[key] for stage in run.metrics["stages"]] for run in done], float)
                stages = np.arange(1, ours.shape[1] + 1)
                bars = axes.errorbar(stages, ours.mean(0), ours.std(0), marker="o", label=f"{varies} {value}")
                theirs = [
                    float(pair[column])
                    for text in figures.get(value, [])
                    if len(pair := text.split("/")) > column
                ]
                if 0 < len(theirs) <= len(stages):
                    axes.plot(stages[-len(theirs) :], theirs, "x", color=bars.lines[0].get_color())
                axes.set(xticks=stages, xlabel="stage", ylabel=f"{key} accuracy, %")
    figure.axes[0].legend(title="lines: ours; ×: published")
    _save(figure, path)


def relevance(by_order: Sequence[Sequence[float]], path: Path) -> None:
    figure = Figure((5.5, 4), layout="constrained")
    axes = figure.subplots()
    sigmas = 2 ** np.arange(len(by_order[0]))
    for order, f_scores in enumerate(by_order):
        axes.loglog(sigmas, f_scores, marker="o", label=f"order {order}")
    axes.set_xticks(sigmas, map(str, sigmas))
    axes.set_xticks([], minor=True)
    axes.set(xlabel="σ, pixels", ylabel="mean F-score of stage 2's context features")
    axes.legend()
    _save(figure, path)
