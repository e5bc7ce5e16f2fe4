"""The plots of `s4tc report`. Each takes rows of the results table and returns a PNG file's bytes.

`scores` maps the figures to show to their labels, and `series` maps a legend's labels to their rows.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from s4tc_jax.experiments.results import Row, column

STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
Series = Mapping[str, Sequence[Row]]


def _panels(count: int, columns: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, list[Any]]:
    columns = min(count, columns)
    lines = -(-count // columns)
    figure = Figure((size[0] * columns + 0.6, size[1] * lines), layout="constrained")
    panels = list(figure.subplots(lines, columns, squeeze=False, **shared).flat)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, bbox_inches="tight")
    return buffer.getvalue()


def _legend(axes: Any) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False).set_in_layout(False)
    axes.figure.draw_without_rendering()  # lays the panels out, so that a long legend does not squeeze them
    axes.figure.set_layout_engine("none")
    axes.get_legend().set_in_layout(True)


def _label_columns(axes: Any, labels: Sequence[str]) -> None:
    slant = {"rotation": 30, "ha": "right"} if len(labels) * max(map(len, labels)) > 30 else {}
    axes.set_xticks(range(len(labels)), labels, **slant)


def _mean(values: Sequence[float]) -> float:
    return float(np.mean(values)) if values else np.nan


def curves(levels: Mapping[str, Series], scores: Mapping[str, str]) -> bytes:
    """A panel for each setting, on one scale: a dot for each run, and a line through each level's mean."""
    figure, panels = _panels(len(levels), 4, (3.3, 3.4), sharey=True)
    for axes, (name, series) in zip(panels, levels.items(), strict=True):
        for number, (score, label) in enumerate(scores.items()):
            values = [column(rows, score) for rows in series.values()]
            places = np.arange(len(values)) + 0.06 * number
            axes.plot(places, list(map(_mean, values)), "o-", color=f"C{number}", label=label)
            dots = np.repeat(places, list(map(len, values))), np.concatenate(values)
            axes.scatter(*dots, s=10, color=f"C{number}", alpha=0.45, linewidths=0)
        _label_columns(axes, list(series))
        axes.set(xlabel=name, xmargin=0.15)
    panels[0].set_ylabel("mean IoU, %")
    panels[0].legend(frameon=False)
    return _png(figure)


def heat_map(levels: Mapping[str, Series], scores: Mapping[str, str]) -> bytes:
    """A panel for each score: its mean at each pair of levels of two settings."""
    (down, lines), (across, columns) = levels.items()
    size = 2 + 0.7 * max(len(columns), 3), 1.4 + 0.5 * max(len(lines), 3)
    figure, panels = _panels(len(scores), 2, size)
    for axes, (score, label) in zip(panels, scores.items(), strict=True):
        means = np.full((len(lines), len(columns)), np.nan)
        for i, line in enumerate(lines.values()):
            names = {row.run.name for row in line}
            for j, rows in enumerate(columns.values()):
                means[i, j] = _mean(column((row for row in rows if row.run.name in names), score))
        image = axes.imshow(means, cmap="viridis", aspect="auto")
        for i, j in np.argwhere(np.isfinite(means)):
            ink = "black" if image.norm(means[i, j]) > 0.6 else "white"
            axes.text(j, i, f"{means[i, j]:.1f}", ha="center", va="center", color=ink)
        _label_columns(axes, list(columns))
        axes.set_yticks(range(len(lines)), list(lines))
        axes.set(xlabel=across, ylabel=down, title=f"{label} mean IoU, %")
    return _png(figure)


def by_stage(
    series: Series, scores: Mapping[str, str], crosses: Mapping[str, Sequence[Sequence[float]]] | None = None
) -> bytes:
    """A panel for each score, and in it a line for each series, with its runs' standard deviation.

    `crosses` gives a series other figures to show beside its last stages, by stage and then by score.
    """
    figure, panels = _panels(len(scores), 2, (4, 3.4))
    for panel, (axes, (score, title)) in enumerate(zip(panels, scores.items(), strict=True)):
        for number, (label, rows) in enumerate(series.items()):
            stages = sorted({row.stage for row in rows if row.stage and score in row.figures})
            values = [column(rows, score, stage) for stage in stages]
            errors = [np.std(own, ddof=1) if own[1:] else 0 for own in values]
            places = np.add(stages, 0.02 * (number - (len(series) - 1) / 2))  # so that no bar hides another
            axes.errorbar(places, list(map(_mean, values)), errors, fmt=f"C{number}o-", label=label)
            theirs = [own[panel] for own in (crosses or {}).get(label, ())]
            if 0 < len(theirs) <= len(stages):
                axes.plot(places[-len(theirs) :], theirs, f"C{number}x")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(xlabel="stage", ylabel=f"{title}, %")
    _legend(panels[-1])
    return _png(figure)


def against_time(series: Series, score: tuple[str, str], time: tuple[str, str]) -> bytes:
    """A dot for each run. `score` and `time` are each a figure and its label."""
    figure, (axes,) = _panels(1, 1, (5, 3.4))
    for label, rows in series.items():
        timed = [row for row in rows if {score[0], time[0]} <= row.figures.keys()]
        axes.scatter(column(timed, time[0]), column(timed, score[0]), label=label)
    axes.set(xlabel=time[1], ylabel=f"{score[1]}, %", xlim=(0, None))
    _legend(axes)
    return _png(figure)


def before_and_after(accuracies: Mapping[str, Sequence[Sequence[float]]]) -> bytes:
    """A panel for each title, with a dot for each image's pair of accuracies."""
    figure, panels = _panels(len(accuracies), 5, (2.5, 3.1), sharey=True)
    for axes, (title, pairs) in zip(panels, accuracies.items(), strict=True):
        axes.axline((0, 0), slope=1, color="0.7", linewidth=1)
        axes.scatter(*np.reshape(pairs, (-1, 2)).T, s=6, alpha=0.7)
        axes.set(aspect=1, xlim=(-2, 102), ylim=(-2, 102))
        axes.set_title(title, fontsize=8)
    figure.supxlabel("accuracy before, %")
    figure.supylabel("accuracy after, %")
    return _png(figure)


def relevance(by_order: Sequence[Sequence[float]], finest: float) -> bytes:
    """A line for each order of the jet, through its mean F-score at each octave from the `finest` σ."""
    figure, (axes,) = _panels(1, 1, (5, 3.4))
    for order, f_scores in enumerate(by_order):
        axes.plot(np.log10(f_scores), marker="o", label=f"order {order}")
    scales = range(len(by_order[0]))
    axes.set_xticks(scales, [f"{finest * 2**scale:g}" for scale in scales])
    axes.set(xlabel="σ, pixels", ylabel="log₁₀ of the mean F-score")
    _legend(axes)
    return _png(figure)
