"""The report on a folder of runs: a section for each sweep and data set, and its files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib

from s4tc_jax.experiments import paper, plots
from s4tc_jax.experiments.comparison import compare, state
from s4tc_jax.experiments.document import Block, Heading, Plot, Table, markdown, page
from s4tc_jax.experiments.records import UNNAMED, find_runs
from s4tc_jax.experiments.results import Row, as_csv, tabulate
from s4tc_jax.io.confusion import write_csv
from s4tc_jax.io.ownership import claim

PAGE = "index.html"
PREFACE = (
    "Scores are in percent, on the test split and after the last stage unless they say otherwise. "
    "± is the standard deviation over seeds."
)


def write_report(runs: Path, out: Path) -> str:
    """Writes the report on the runs in or below `runs` into `out`, and returns its Markdown.

    It replaces an earlier report's files, and refuses before it writes if any other file is in the way.
    """
    rows = tabulate(find_runs(runs))
    with matplotlib.rc_context(plots.STYLE):
        blocks = [PREFACE, *_sections(rows)]
    text = markdown([Heading("Results", 1), *blocks])
    html = page("report.html", title=f"Results in {runs.resolve().name}", blocks=blocks)
    tables: dict[str, Sequence[Sequence[object]]] = {"runs.csv": as_csv(rows)}
    tables |= {b.file: [b.header, *b.rows] for b in blocks if isinstance(b, Table) and b.file}
    files = {b.file: b.png for b in blocks if isinstance(b, Plot)}
    files |= {"report.md": text.encode(), PAGE: html.encode()}
    with claim(out) as folder:
        folder.check([out / name for name in (*tables, *files)], overwrite=True)
        if out == runs / "report":  # Elsewhere, s4tc's other files may be another command's.
            for earlier in [*out.glob("*.png"), *out.glob("*.csv")]:
                folder.remove(earlier)
        for name, lines in tables.items():
            with folder.writing(out / name) as draft:
                write_csv(draft, lines)
        for name, content in files.items():
            folder.write(out / name, content)
    return text


class Study(NamedTuple):
    """What runs must share to be compared. A field that does not apply is empty."""

    sweep: str
    method: str
    data: str
    split: str
    root: str


def _studies(row: Row) -> Iterator[Study]:
    settings = row.run.settings
    for sweep in row.run.sweeps:
        yield Study(
            "" if sweep == UNNAMED else sweep,
            "empirical Bayes" if any(name.startswith("bayes.") for name in settings) else "",
            str(settings["data"]),
            "validation" if settings.get("data.score") == "validation" else "",
            str(settings.get("data.root", "")),
        )


def _sections(rows: Sequence[Row]) -> Iterator[Block]:
    studies = defaultdict(list)
    for row in rows:
        for study in _studies(row):
            studies[study].append(row)
    used: Counter[str] = Counter()
    for study, own in sorted(studies.items()):
        name = study.sweep or ("bayes" if study.method else "runs")
        stem = re.sub(r"\W+", "-", f"{name} {study.data} {study.split}").strip("-").lower()
        used[stem] += 1
        stem += f"_{used[stem]}" if used[stem] > 1 else ""
        table = None if study.method else paper.SWEEPS.get(study.sweep)
        yield Heading(", ".join(filter(None, study._replace(sweep=table.title) if table else study)), 2)
        yield from state(own)
        if study.split:
            yield "Here the validation split stands in for the test's."
        if table:
            yield from paper.beside_published(table, own, stem)
        yield from compare(own, stem)
