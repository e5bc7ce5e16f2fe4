"""The part of a report that any sweep gets: the best settings, which ones matter, and every score."""

import itertools
import statistics
from collections.abc import Iterator, Sequence

from s4tc_jax.experiments import plots, published
from s4tc_jax.experiments.document import Block, Heading, Plot, Table
from s4tc_jax.experiments.results import (
    ABSENT,
    DECISIVE,
    Groups,
    Row,
    column,
    factors,
    grouped,
    overrides,
    seeds,
    shown,
    spread,
    varying,
)

SPLITS = {DECISIVE: "held-out", "miou": "test"}
TIMES = {"train_cpu_seconds": "training, CPU s", "denoise_seconds": "denoising, s"}
MOST_LEVELS, BINS = 12, 4  # a number that takes more values than this is shown in so many ranges
MOST_LINES = 10  # of a plot, as many as there are colours
COLUMNS: dict[tuple[str, int | None], str] = {
    (DECISIVE, None): "held-out mean IoU",
    ("given.miou", None): "given mean IoU",
    ("miou", 1): "stage 1 mean IoU",
    ("miou", None): "mean IoU",
    ("dice", None): "mean Dice",
    ("global", None): "global",
    ("average", None): "class average",
    **{(time, None): title for time, title in TIMES.items()},
    ("peak_megabytes", None): "peak MB",
}


def state(rows: Sequence[Row]) -> Iterator[str]:
    """Says how many runs have finished, and whether the same code and data made them all."""
    yield f"Finished runs: {seeds(rows)}."
    for changed, what in (("code_hash", "version of the code"), ("data_hash", "state of the data's files")):
        if changed in varying(rows):
            yield f"They come from more than one {what}; runs.csv tells them apart by {changed}."


def compare(rows: Sequence[Row], stem: str) -> Iterator[Block]:
    """Compares the runs of one sweep on one data set. The names of its files start with `stem`."""
    names = factors(rows)
    groups = grouped(rows, names)
    scores = {score: label for score, label in SPLITS.items() if column(rows, score)}
    best = best_settings(rows, names)
    ranked = sorted(names, key=lambda name: -share(rows, name, next(iter(scores), DECISIVE)))

    if names and scores:
        yield from _verdicts(groups, names, best)
        yield from _effects(rows, ranked, scores, stem)
    yield Heading("Scores and cost")
    yield _settings_table(groups, names, best, f"{stem}-settings.csv")
    if not scores:
        return
    labelled = {overrides(names, values) or "all seeds": own for values, own in groups.items()}
    if len(labelled) > MOST_LINES:
        labelled = {f"{ranked[0]}={level}": own for level, own in levels(rows, ranked[0]).items()}
    titles = {score: f"{label} mean IoU" for score, label in scores.items()}
    yield Plot("Score against stage.", f"{stem}-stages.png", plots.by_stage(labelled, titles))
    for time in TIMES.items():
        if names and column(rows, time[0]):
            png = plots.against_time(labelled, list(titles.items())[-1], time)
            caption = "Score against time, a dot for each run. The first of a kind includes compiling."
            yield Plot(caption, f"{stem}-time.png", png)
    if column(rows, "majority.miou"):
        yield from _denoising(groups, names, stem)
    for number, values in enumerate(best if names else groups, 1):
        if column(groups[values], "miou"):
            yield Heading(f"Recall by class {overrides(names, values)}".strip())
            yield recall_table(groups[values], f"{stem}-classes-{number}.csv")


def best_settings(rows: Sequence[Row], names: Sequence[str]) -> list[tuple]:
    """The values of `names` with the best mean held-out score, for each choice of the data's own settings."""
    best = []
    for own in grouped(rows, [name for name in names if name.startswith(("data.", "data_"))]).values():
        scored = {values: column(runs, DECISIVE) for values, runs in grouped(own, names).items()}
        means = {values: statistics.fmean(scores) for values, scores in scored.items() if scores}
        best += [max(means, key=means.__getitem__)] if means else []
    return best


def levels(rows: Sequence[Row], name: str) -> dict[str, list[Row]]:
    """The rows by a setting's value, or by ranges of it where a search drew many numbers."""
    groups = {value: own for (value,), own in grouped(rows, [name]).items() if value != ABSENT}
    numbers = [value for value in groups if not isinstance(value, str)]
    if len(numbers) <= MOST_LEVELS:
        return {str(value): own for value, own in groups.items()}
    cuts = [len(numbers) * i // BINS for i in range(BINS + 1)]
    ranges = {
        f"{shown(numbers[start])}–{shown(numbers[stop - 1])}": [
            row for number in numbers[start:stop] for row in groups[number]
        ]
        for start, stop in itertools.pairwise(cuts)
    }
    return ranges | {value: own for value, own in groups.items() if isinstance(value, str)}


def effect(rows: Sequence[Row], name: str, score: str) -> float:
    """The gap in mean score between a setting's best level and its worst, over all the other settings."""
    scores = [column(own, score) for own in levels(rows, name).values()]
    means = [statistics.fmean(own) for own in scores if own]
    return max(means, default=0) - min(means, default=0)


def share(rows: Sequence[Row], name: str, score: str) -> float:
    """The percentage of a score's variance that a setting explains, less what chance would (ε²).

    Unlike the gap, it is not swayed by a level that a search drew once or twice. It can fall below 0.
    """
    groups = [own for level in levels(rows, name).values() if (own := column(level, score))]
    pooled = [value for own in groups for value in own]
    if len(set(pooled)) < 2:
        return 0
    within = sum(len(own) * statistics.pvariance(own) for own in groups) / max(len(pooled) - len(groups), 1)
    return 100 * (1 - within / statistics.variance(pooled))


def recall_table(rows: Sequence[Row], file: str) -> Table:
    """Each class's recall in runs that differ in their seeds alone, with the paper's where it has one."""
    run = next(row.run for row in rows if "miou" in row.figures)
    table = [
        [name, *(spread(column(rows, f"class.{name}.recall", stage)) for stage in (1, None))]
        for name in run.metrics["stages"][-1]["classes"]
    ]
    if theirs := published.RECALL.get(str(run.settings["data"])):
        table = [[*line, str(figure)] for line, figure in zip(table, theirs, strict=True)]
    return Table(["class", "stage 1", "last stage", "published last stage"][: len(table[0])], table, file)


def _verdicts(groups: Groups, names: Sequence[str], best: Sequence[tuple]) -> Iterator[Block]:
    yield Heading("Best settings")
    if not best:
        yield "These runs have no held-out score, and the test's is never used to pick the best settings."
    for values in best:
        held_out, test = (column(groups[values], score) for score in SPLITS)
        yield (
            f"Best on held-out files: {overrides(names, values)}, with a mean IoU of {spread(held_out)}"
            + (f" there and {spread(test)} on the test split." if test else ".")
        )


def _effects(
    rows: Sequence[Row], ranked: Sequence[str], scores: dict[str, str], stem: str
) -> Iterator[Block]:
    yield Heading("Which settings matter")
    by_name = {name: own for name in ranked if (own := levels(rows, name))}
    caption = "From the setting that matters most to the least. Dots are runs, and lines their means."
    yield Plot(caption, f"{stem}-curves.png", plots.curves(by_name, scores))
    score, label = next(iter(scores.items()))
    shares = {name: f"{max(share(rows, name, score), 0):.0f}" for name in ranked}
    yield Table(
        ["setting", f"% of {label} variance", *(f"gap from worst to best, {own}" for own in scores.values())],
        [[name, shares[name], *(f"{effect(rows, name, own):.1f}" for own in scores)] for name in ranked],
    )
    repeated = [values for own in grouped(rows, ranked).values() if len(values := column(own, score)) > 1]
    if repeated:
        noise = statistics.fmean(map(statistics.variance, repeated)) ** 0.5
        yield f"Beside those gaps, seeds alone move the {label} mean IoU by ± {noise:.1f}."
    if len(by_name) > 1:
        png = plots.heat_map(dict(list(by_name.items())[:2]), scores)
        yield Plot("The two that matter most, averaged over all else.", f"{stem}-heat-map.png", png)


def _settings_table(groups: Groups, names: Sequence[str], best: Sequence[tuple], file: str) -> Table:
    present = [key for key in COLUMNS if any(column(own, *key) for own in groups.values())]
    return Table(
        [*names, "seeds", *(COLUMNS[key] for key in present)],
        [
            [*map(shown, values), seeds(own), *(spread(column(own, *key)) for key in present)]
            for values, own in groups.items()
        ],
        file,
        [list(groups).index(values) for values in best if names],
    )


def _denoising(groups: Groups, names: Sequence[str], stem: str) -> Iterator[Block]:
    """What empirical Bayes adds."""

    def cell(rows: Sequence[Row], prefix: str = "", stage: int | None = None) -> str:
        return "/".join(spread(column(rows, prefix + key, stage)) for key in ("global", "average", "miou"))

    yield Heading("Before and after")
    yield "As global/average/mean IoU. The majority filter has its best radii, picked on the scored images."
    yield Table(
        [*names, "alone", "majority filter", "empirical Bayes"],
        [
            [*map(shown, values), cell(own, stage=1), cell(own, "majority."), cell(own)]
            for values, own in groups.items()
        ],
        f"{stem}.csv",
    )
    accuracies = {}
    for values, own in groups.items():
        if done := [row.run.metrics for row in own if row.run.metrics]:
            title = overrides([name.rpartition(".")[2] for name in names], values).replace(" ", "\n")
            accuracies[title] = list(done[0]["images"].values())
    caption = "Each image's accuracy before and after, at the first seed. Those above the line got better."
    yield Plot(caption, f"{stem}-images.png", plots.before_and_after(accuracies))
