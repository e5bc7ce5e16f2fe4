"""`s4tc report`: Markdown tables, CSV and plots from finished runs."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from s4tc_jax.cli import plots, tables
from s4tc_jax.cli.records import Record, alike, essential, find_runs, flattened
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.confusion import write_csv

SEEDS = ("seed", "context.seed")
SCORES = ("global", "average", "miou")


def _differences(run: Record, others: list[Record]) -> str:
    """The settings that tell this run from others of its kind."""
    own, rest = flattened(essential(run.config)), [flattened(other.config) for other in others]
    differing = [
        key for key in own if key not in SEEDS and any(o.get(key, own[key]) != own[key] for o in rest)
    ]
    return " ".join(f"{key}={own[key]}" for key in differing)


def _table(rows: list[list[str]], path: Path) -> str:
    write_csv(path, rows)
    return tables.markdown(rows)


def _sweep(name: str, runs: list[Record], out: Path) -> Iterator[str]:
    sweep = tables.SWEEPS[name]
    variants = alike(runs, SEEDS + sweep.options)
    for number, variant in enumerate(variants, 1):
        data = variant[0].config["data"]["kind"]
        rivals = [other[0] for other in variants if other[0].config["data"]["kind"] == data]
        stem = f"{name}-{data}" + (f"-{number}" if len(rivals) > 1 else "")
        yield f"## {sweep.title}, {data} {tables.plain(_differences(variant[0], rivals))}".strip()
        yield _table(tables.sweep_table(sweep, variant), out / f"{stem}.csv")
        rows = tables.rows_of(sweep, variant)
        if done := tables.finished(variant):
            plots.by_stage(
                rows, tables.figures_for(sweep, variant[0].config), sweep.varies, out / f"{stem}.png"
            )
            yield f"![Accuracy by stage]({stem}.png)"
        if sweep.varies != "order":
            continue
        if second_order := tables.finished(rows[2]):
            yield "Recall by class at order 2:"
            yield _table(tables.recall_table(second_order), out / f"{stem}-recall.csv")
        if f_scores := max((run.metrics["relevance"] or [] for run in done), key=len, default=None):
            plots.relevance(f_scores, out / f"{stem}-relevance.png")
            yield f"![F-score by order and scale]({stem}-relevance.png)"


def _others(runs: list[Record], out: Path) -> Iterator[str]:
    groups = alike(runs, SEEDS)
    rows = [["run", "settings", "seeds", "stage 1", "last stage"]]
    for group in groups:
        cells = [tables.cell(group, stage, SCORES) for stage in (0, -1)]
        if any(run.metrics for run in group) and not tables.finished(group):
            cells = ["no test files"] * 2
        rows.append([group[0].path.resolve().name, _differences(group[0], runs), tables.seeds(group), *cells])
    yield "## Runs outside the paper's sweeps (global/average/mean IoU)"
    yield _table(rows, out / "others.csv")
    for number, group in enumerate(groups, 1):
        if done := tables.finished(group):
            yield f"Recall by class, {tables.plain(rows[number][0])}:"
            yield _table(tables.recall_table(done), out / f"others-{number}-recall.csv")


def _every_stage(runs: list[Record], folder: Path) -> Iterator[list[object]]:
    yield ["run", "sweeps", "data", "seed", "stage", *SCORES]
    for run in runs:
        first = [
            str(run.path.relative_to(folder)),
            " ".join(run.sweeps),
            run.config["data"]["kind"],
            run.config["seed"],
        ]
        if run.metrics is None:
            yield [*first, tables.MISSING, "", "", ""]
        for number, stage in enumerate(run.metrics["stages"] if run.metrics else (), 1):
            yield [*first, number, *[stage[key] for key in SCORES]]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("s4tc report", description="Make tables and plots from finished runs.")
    parser.add_argument("runs", metavar="RUNS", type=Path, help="a run's folder, or a folder of runs")
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to write; by default RUNS/report")
    options = parser.parse_args(arguments)
    runs, out = find_runs(options.runs), options.out or options.runs / "report"

    write_csv(out / "runs.csv", list(_every_stage(runs, options.runs)))
    parts = [
        "# Results",
        "Percent on the test split, as global/average; ± is the standard deviation over seeds.",
    ]
    cascades = [run for run in runs if not run.config["bayes"]]
    for name in tables.SWEEPS:
        parts += _sweep(name, [run for run in cascades if name in run.sweeps], out)
    if others := [run for run in cascades if not tables.SWEEPS.keys() & run.sweeps]:
        parts += _others(others, out)
    if denoised := [run for run in runs if run.config["bayes"]]:
        from s4tc_jax.cli import bayes_report

        parts.append(bayes_report.write(denoised, out))
    text = "\n\n".join(parts) + "\n"
    with atomic(out / "report.md") as temporary:
        temporary.write_text(text, encoding="utf-8")
    print(f"{text}\nWritten to {out / 'report.md'}, with CSV files and plots beside it.")
