"""What training and prediction show in the terminal. Users' text is never read as markup."""

import io
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

# Redirected output may be in a code page such as cp1252, which lacks σ and the letters of many file names.
if isinstance(sys.stdout, io.TextIOWrapper):
    sys.stdout.reconfigure(errors="backslashreplace")

console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress(items: Iterable[Any], what: str, total: int | None = None) -> Iterable[Any]:
    """Yields the items under a bar on standard error. `total` is for items that have no length."""
    columns = (
        TextColumn("{task.description:<20}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False
    ) as bar:
        yield from bar.track(items, total, description=what)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table whose first column names the rows."""
    table = Table(header[0])
    for title in header[1:]:
        table.add_column(title, justify="right")
    for row in rows:
        table.add_row(*row)
    console.print(table)


def show_classes(names: Sequence[str], pixels: np.ndarray) -> None:
    """Prints each class's share of the labelled `pixels` `(classes,)`."""
    shares = [f"{100 * count / pixels.sum():.2f}%" for count in pixels]
    show_table(
        ["class", "labelled pixels", "share"], zip(names, [f"{n:,}" for n in pixels], shares, strict=True)
    )


def figure(score: float | None) -> str:
    """A score in percent as tables show it."""
    return "-" if score is None else f"{score:.1f}"
