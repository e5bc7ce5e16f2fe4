"""The one table behind every report: a row for each run and stage. All else is a view of it."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from s4tc_jax.experiments.records import Record, Setting

SCORES = ("global", "average", "miou", "dice")
SEEDS = ("seed", "context.seed")
ABSENT = ""  # the value of a setting that a run does not have
MISSING = "missing"
DECISIVE = "held_out.miou"  # the one figure that picks the best settings, in reports and in searches


class Row(NamedTuple):
    """A run after one of its stages. A run with no scores has one row, and no stage."""

    run: Record
    stage: int | None
    last: bool
    figures: dict[str, float]


Figures = dict[str, float | None]
Groups = dict[tuple[Setting, ...], list[Row]]


def tabulate(runs: Iterable[Record]) -> list[Row]:
    """The table of these runs, sorted by their settings."""
    rows = [row for run in runs for row in _rows(run)]
    return [row for group in grouped(rows, [*factors(rows), "seed"]).values() for row in group]


def _rows(run: Record) -> Iterator[Row]:
    if run.metrics is None:
        yield Row(run, None, True, {})
        return
    stages, shared = figures_by_stage(run.metrics, run.settings.get("data.score")), of_run(run.metrics)
    for stage, figures in enumerate(stages, 1):
        yield Row(run, stage, stage == len(stages), figures | shared)
    if not stages:
        yield Row(run, None, True, shared)


def figures_by_stage(metrics: dict[str, Any], split: object) -> list[dict[str, float]]:
    """Each stage's test and held-out scores in a metrics.json, under the names of the table's columns.

    `split` is the run's `data.score`. A validation split counts as held out where nothing else is.
    """
    test = [_summary(scores, "") | _by_class(scores) for scores in metrics["stages"]]
    if test:
        test[-1]["calibration_error"] = metrics.get("calibration_error")
    unseen = metrics.get("held_out") or (metrics["stages"] if split == "validation" else [])
    held_out = [_summary(scores, "held_out.") for scores in unseen]
    stages: list[Figures] = [{} for _ in max(test, held_out, key=len)]
    for scored in (test, held_out):  # The shorter list holds the last stages.
        for stage, figures in zip(reversed(stages), reversed(scored), strict=False):
            stage.update(figures)
    return list(map(_known, stages))


def of_run(metrics: dict[str, Any]) -> dict[str, float]:
    """What all stages in a metrics.json share: the scores of the run's rivals, and its cost."""
    figures: Figures = {}
    for rival in ("given", "given_held_out"):
        figures |= _summary(metrics[rival], f"{rival}.") if metrics.get(rival) else {}
    if radii := metrics.get("majority"):
        figures |= {f"majority.{key}": max(one[key] for one in radii) for key in SCORES if key in radii[0]}
    figures |= {f"{kind}_features": count for kind, count in (metrics.get("feature_counts") or {}).items()}
    figures |= {f"{step}_cpu_seconds": time for step, time in metrics.get("cpu_seconds", {}).items()}
    figures["denoise_seconds"] = metrics.get("seconds")
    return _known(figures | {key: metrics.get(key) for key in ("wall_seconds", "peak_megabytes")})


def _summary(scores: dict[str, Any], prefix: str) -> Figures:
    dice = [own["dice"] for own in scores["classes"].values() if own["dice"] is not None]
    with_dice = scores | {"dice": statistics.fmean(dice) if dice else None}
    return {prefix + key: with_dice[key] for key in SCORES}


def _by_class(scores: dict[str, Any]) -> Figures:
    classes = scores["classes"].items()
    return {f"class.{name}.{key}": own[key] for key in ("recall", "iou", "dice") for name, own in classes}


def _known(figures: Figures) -> dict[str, float]:
    return {name: value for name, value in figures.items() if value is not None}


def varying(rows: Sequence[Row]) -> list[str]:
    """The settings that are not the same in all rows, seeds aside."""
    names = dict.fromkeys(name for row in rows for name in row.run.settings)
    return [name for name in names if name not in SEEDS and len(grouped(rows, [name])) > 1]


def factors(rows: Sequence[Row], but: Sequence[str] = ()) -> list[str]:
    """The varying settings that commands named, and any more that it takes to tell the runs apart.

    So a setting that only follows another, as a preset's do, is left out. So are those in `but`.
    """
    names = [name for name in varying(rows) if name not in but]
    chosen = [name for name in names if any(name in row.run.asked for row in rows)]
    for name in names:
        if len(grouped(rows, [*chosen, name])) > len(grouped(rows, chosen)):
            chosen.append(name)
    return chosen


def grouped(rows: Iterable[Row], names: Sequence[str]) -> Groups:
    """The rows by their values of the named settings, in order, with numbers before text."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.run.settings.get(name, ABSENT) for name in names)].append(row)
    return dict(sorted(groups.items(), key=lambda item: [(isinstance(v, str), v) for v in item[0]]))


def shown(value: Setting) -> str:
    """A setting's value as text. A search draws more digits than a table has room for."""
    return f"{value:.3g}" if isinstance(value, float) and len(str(value)) > 10 else str(value)


def overrides(names: Sequence[str], values: Sequence[Setting]) -> str:
    """Settings as they are typed: `context.order=2 stages=3`."""
    return " ".join(f"{name}={shown(v)}" for name, v in zip(names, values, strict=True) if v != ABSENT)


def column(rows: Iterable[Row], figure: str, stage: int | None = None) -> list[float]:
    """A figure's value in each run that has it, after `stage` or else after the run's last."""
    chosen = (row for row in rows if (row.stage == stage if stage else row.last))
    return [row.figures[figure] for row in chosen if figure in row.figures]


def spread(values: Iterable[float | None]) -> str:
    """The mean, and of several values the standard deviation: `84.4 ± 0.1`."""
    if not (known := [value for value in values if value is not None]):
        return "-"
    return f"{statistics.fmean(known):.1f}" + (f" ± {statistics.stdev(known):.1f}" if known[1:] else "")


def seeds(rows: Sequence[Row]) -> str:
    """How many of the rows' runs have finished, and how many have not: `2 (1 missing)`."""
    done = [row.run.metrics is not None for row in rows if row.last]
    return f"{sum(done)}" + (f" ({done.count(False)} {MISSING})" if not all(done) else "")


def as_csv(rows: Sequence[Row]) -> list[list[Any]]:
    """A header and a line for each row. Numbers stay numbers, and what a run lacks stays empty."""
    settings = list(dict.fromkeys(["data", *varying(rows), "seed"]))
    names = dict.fromkeys([*SCORES, *(name for row in rows for name in row.figures)])
    figures = sorted(names, key=lambda name: name.startswith("class."))
    lines: list[list[Any]] = [["run", "sweeps", "status", "method", *settings, "stage", *figures]]
    for row in rows:
        run = row.run
        about = [run.name, " ".join(run.sweeps), "done" if run.metrics else MISSING]
        about.append(run.metrics and run.metrics.get("training"))
        lines.append([*about, *map(run.settings.get, settings), row.stage, *map(row.figures.get, figures)])
    return lines
