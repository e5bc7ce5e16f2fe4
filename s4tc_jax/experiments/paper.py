"""The paper's tables as views of the results table, with our figures beside the published ones."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from s4tc_jax.experiments import plots, published
from s4tc_jax.experiments.comparison import recall_table
from s4tc_jax.experiments.document import Block, Heading, Plot, Table
from s4tc_jax.experiments.results import MISSING, Row, column, factors, grouped, overrides, seeds, spread

SCORES = {"global": "global accuracy", "average": "class average"}
GLOBAL_ONLY = ("etrims", "characters")  # the paper gives no class average for these
STENCILS = {"jet": "jet", "ms_ssl": "MS-SSL", "ms_cm": "MS-CM", "icf": "ICF", "auto_context": "Auto-context"}
COSTS = {
    "context_features": "context features",
    "train_cpu_seconds": "train, CPU s",
    "test_cpu_seconds": "test, CPU s",
}


class Sweep(NamedTuple):
    """One of the paper's tables."""

    title: str
    varies: str  # the heading of the first column
    value: Callable[[dict[str, Any]], Any]  # in that column, from a run's settings
    expected: Sequence[Any]
    options: tuple[str, ...]  # the settings that differ between lines
    published: dict[str, dict[Any, list[str]]]  # by data set and line


def _by_order(title: str, data: str, figures: dict[int, list[str]]) -> Sweep:
    name = "context.order"
    return Sweep(title, "order", lambda run: run.get(name), range(4), (name,), {data: figures})


def _largest_sigma(settings: dict[str, Any]) -> Any:
    scales = settings["context.scales"]
    return 2 ** (scales - 1) if isinstance(scales, int) else scales


def _stencil(settings: dict[str, Any]) -> str:
    name = "ms_cm" if settings.get("context.centre") == "false" else settings["context"]
    return STENCILS.get(name, name)


SWEEPS = {
    "table2": _by_order("Table 2: order and stages", "msrc", published.TABLE_2),
    "table3": Sweep(
        "Table 3: scales",
        "largest σ",
        _largest_sigma,
        list(published.TABLE_3),
        ("context.scales", "grid"),
        {"msrc": published.TABLE_3},
    ),
    "table5": _by_order("Table 5: order", "etrims", published.TABLE_5),
    "table6": _by_order("Table 6: order", "camvid", published.TABLE_6),
    "table7": _by_order("Table 7: order and stages", "characters", published.TABLE_7),
    "stencils": Sweep(
        "Stencils",
        "stencil",
        _stencil,
        list(STENCILS.values()),
        ("context", "context.kind", "context.order", "context.finest", "context.centre", "context.draws"),
        published.STENCILS,
    ),
}


def beside_published(sweep: Sweep, rows: Sequence[Row], stem: str) -> Iterator[Block]:
    """The paper's table and plots, once for each choice of any other setting that the rows vary."""
    others = factors(rows, but=sweep.options)
    for number, (values, own) in enumerate(grouped(rows, others).items(), 1):
        yield Heading(f"Beside the published figures {overrides(others, values)}".strip())
        yield from _view(sweep, own, f"{stem}-{number}" if others else stem)


def _view(sweep: Sweep, rows: Sequence[Row], stem: str) -> Iterator[Block]:
    data = str(rows[0].run.settings["data"])
    theirs = sweep.published.get(data, {})
    scores = {"global": SCORES["global"]} if data in GLOBAL_ONLY else SCORES
    lines: dict[Any, list[Row]] = {value: [] for value in sweep.expected}
    for row in rows:
        lines.setdefault(sweep.value(row.run.settings), []).append(row)

    yield f"Percent on the test split, as {'/'.join(scores)}."
    header, *table = _table(sweep.varies, lines, theirs, list(scores))
    yield Table(header, table, f"{stem}.csv")
    if not column(rows, "global"):
        return
    series = {f"{sweep.varies} {value}": own for value, own in lines.items() if own}
    crosses = {
        f"{sweep.varies} {value}": [list(map(float, pair.split("/"))) for pair in pairs]
        for value, pairs in theirs.items()
    }
    caption = "Lines are ours, and crosses the published figures."
    yield Plot(caption, f"{stem}.png", plots.by_stage(series, scores, crosses))
    if sweep.varies != "order":
        return
    if column(lines[2], "global"):
        yield "Recall by class at order 2:"
        yield recall_table(lines[2], f"{stem}-recall.csv")
    richest = max((row.run.metrics or {} for row in rows), key=lambda own: len(own.get("relevance") or []))
    if f_scores := richest.get("relevance"):
        caption = "The F-score of stage 2's context features, by order and scale."
        yield Plot(caption, f"{stem}-relevance.png", plots.relevance(f_scores, richest.get("sigmas", [1])[0]))


def _table(
    varies: str, lines: dict[Any, list[Row]], theirs: dict[Any, list[str]], scores: Sequence[str]
) -> Iterator[list[str]]:
    """Every stage where the paper gives every stage, and otherwise the first, the last and the cost."""

    def cell(rows: Sequence[Row], stage: int | None) -> str:
        if not column(rows, "global"):
            return MISSING
        return "/".join(spread(column(rows, score, stage)) for score in scores)

    count = max(row.stage or 1 for rows in lines.values() for row in rows)
    if count > 1 and {len(figures) for figures in theirs.values()} == {count}:
        stages = range(1, count + 1)
        yield [varies, "source", "seeds", *(f"stage {stage}" for stage in stages)]
        for value, rows in lines.items():
            yield [str(value), "ours", seeds(rows), *(cell(rows, stage) for stage in stages)]
            if value in theirs:
                yield [str(value), "published", "", *theirs[value]]
        return
    yield [varies, "seeds", "stage 1", f"stage {count}", "published", *COSTS.values()]
    for value, rows in lines.items():
        costs = [f"{sum(own) / len(own):.0f}" if (own := column(rows, cost)) else "" for cost in COSTS]
        yield [str(value), seeds(rows), cell(rows, 1), cell(rows, None), theirs.get(value, [""])[-1], *costs]
