"""What training and prediction show in the terminal. Users' text is never read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress(items: Sequence[Any], what: str) -> Iterable[Any]:
    columns = (
        TextColumn("{task.description:<20}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False
    ) as bar:
        yield from bar.track(items, description=what)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(header[0])
    for title in header[1:]:
        table.add_column(title, justify="right")
    for row in rows:
        table.add_row(*row)
    console.print(table)


def show_classes(names: Sequence[str], pixels: np.ndarray) -> None:
    shares = [f"{100 * count / pixels.sum():.2f}%" for count in pixels]
    show_table(
        ["class", "labelled pixels", "share"], zip(names, [f"{n:,}" for n in pixels], shares, strict=True)
    )


def figure(score: float | None) -> str:
    return "-" if score is None else f"{score:.1f}"
