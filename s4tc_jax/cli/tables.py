"""The paper's tables, with our figures beside the published ones."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.cli import published
from s4tc_jax.cli.records import Record, grouped

MISSING = "missing"
GLOBAL_ONLY = ("etrims", "characters")  # the paper gives no class average for these
STENCILS = {"jet": "jet", "ms_ssl": "MS-SSL", "ms_cm": "MS-CM", "icf": "ICF", "auto_context": "Auto-context"}


class Sweep(NamedTuple):
    title: str
    data: str | None  # the data set that the published figures are for; None where there are several
    varies: str  # the heading of the first column
    value: Callable[[dict[str, Any]], Any]  # from a config's context
    options: tuple[str, ...]  # those that differ between rows
    published: dict[Any, Any]


def _stencil(context: dict[str, Any]) -> str:
    return STENCILS.get(context["kind"] if context.get("centre", True) else "ms_cm", context["kind"])


def _by_order(title: str, data: str, figures: dict[int, list[str]]) -> Sweep:
    return Sweep(title, data, "order", lambda context: context.get("order"), ("context.order",), figures)


SWEEPS = {
    "table2": _by_order("Table 2: order and stages", "msrc", published.TABLE_2),
    "table3": Sweep(
        "Table 3: scales",
        "msrc",
        "largest σ",
        lambda context: 2 ** (context["scales"] - 1),
        ("context.scales", "grid"),
        published.TABLE_3,
    ),
    "table5": _by_order("Table 5: order", "etrims", published.TABLE_5),
    "table6": _by_order("Table 6: order", "camvid", published.TABLE_6),
    "table7": _by_order("Table 7: order and stages", "characters", published.TABLE_7),
    "stencils": Sweep(
        "Stencils",
        None,
        "stencil",
        _stencil,
        ("context.kind", "context.order", "context.centre", "context.draws"),
        published.STENCILS,
    ),
}


def plain(text: object) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|#&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(str(text).split()))


def markdown(rows: Sequence[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(plain, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def finished(runs: Sequence[Record]) -> list[Record]:
    return [run for run in runs if run.metrics and run.metrics["stages"]]


def spread(values: Sequence[float | None]) -> str:
    """The mean, and over several seeds the standard deviation."""
    if not (known := [value for value in values if value is not None]):
        return "-"
    return f"{np.mean(known):.1f}" + (f" ± {np.std(known, ddof=1):.1f}" if len(known) > 1 else "")


def cell(runs: Sequence[Record], stage: int, keys: Sequence[str]) -> str:
    if not (done := finished(runs)):
        return MISSING
    return "/".join(spread([run.metrics["stages"][stage][key] for run in done]) for key in keys)


def seeds(runs: Sequence[Record]) -> str:
    unfinished = sum(run.metrics is None for run in runs)
    return f"{len(runs) - unfinished}" + (f" ({unfinished} {MISSING})" if unfinished else "")


def rows_of(sweep: Sweep, runs: Sequence[Record]) -> dict[Any, list[Record]]:
    """Every row that the sweep should have, each with its runs."""
    expected = sweep.published if sweep.data else STENCILS.values()
    return {value: [] for value in expected} | grouped(runs, lambda run: sweep.value(run.config["context"]))


def figures_for(sweep: Sweep, config: dict[str, Any]) -> dict[Any, list[str]]:
    data = config["data"]["kind"]
    return sweep.published if sweep.data == data else {} if sweep.data else sweep.published.get(data, {})


def sweep_table(sweep: Sweep, runs: Sequence[Record]) -> list[list[str]]:
    config = runs[0].config
    keys = ["global"] if config["data"]["kind"] in GLOBAL_ONLY else ["global", "average"]
    figures, stages = figures_for(sweep, config), config["stages"]
    if all(len(row) == stages > 1 for row in figures.values()) and figures:
        table = [[sweep.varies, "source", "seeds", *[f"stage {i + 1}" for i in range(stages)]]]
        for value, own in rows_of(sweep, runs).items():
            table.append([str(value), "ours", seeds(own), *[cell(own, i, keys) for i in range(stages)]])
            table += [[str(value), "published", "", *figures[value]]] if value in figures else []
        return table
    table = [
        [
            sweep.varies,
            "seeds",
            "stage 1",
            f"stage {stages}",
            "published",
            "context features",
            "train, CPU s",
            "test, CPU s",
        ]
    ]
    for value, own in rows_of(sweep, runs).items():
        done = [run.metrics for run in finished(own)]
        cost = ["", "", ""]
        if done:
            seconds = [
                f"{np.mean([metrics['cpu_seconds'][step] for metrics in done]):.0f}"
                for step in ("train", "test")
            ]
            cost = [str(done[0]["feature_counts"]["context"]), *seconds]
        table.append(
            [
                str(value),
                seeds(own),
                cell(own, 0, keys),
                cell(own, -1, keys),
                figures.get(value, [""])[-1],
                *cost,
            ]
        )
    return table


def recall_table(runs: Sequence[Record]) -> list[list[str]]:
    """For finished runs that differ in their seeds alone."""
    stages = [run.metrics["stages"] for run in runs]
    names = list(stages[0][-1]["classes"])
    figures: Sequence[object] = published.RECALL.get(runs[0].config["data"]["kind"], [""] * len(names))
    return [["class", "stage 1", "last stage", "published last stage"]] + [
        [name, *[spread([own[i]["classes"][name]["recall"] for own in stages]) for i in (0, -1)], str(figure)]
        for name, figure in zip(names, figures, strict=True)
    ]
