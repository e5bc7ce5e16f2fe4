"""Confusion matrices as spreadsheets save them, and tables that are safe to open in one."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.text import read_lines

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*%?")
GROUPED = re.compile(r"\+?[1-9]\d{0,2}([.,'’\s]\d{3})+([.,]\d+)?")
Table = list[list[str]]


def read_confusion(path: Path | str) -> np.ndarray:
    """A square matrix `(true, observed)` of counts or rates. Percentages become rates."""
    path = Path(path)
    row_names, column_names, body = _without_headers(path, _cells(path))
    matrix = _numbers(path, body)
    if len(matrix) != len(matrix.T) or len(matrix) < 2:
        raise InputError(
            f"{path}: has {len(matrix)} rows of {len(matrix.T)} numbers; it needs a row and a column "
            "per class, and no totals"
        )
    inner = matrix[:-1, :-1]
    totals = np.allclose(matrix[-1, :-1], inner.sum(0)) and np.allclose(matrix[:-1, -1], inner.sum(1))
    if len(matrix) > 2 and totals and matrix[-1, -1] and np.isclose(matrix[-1, -1], inner.sum()):
        raise InputError(f"{path}: its last row and column are totals; remove them")
    if not matrix.any():
        raise InputError(f"{path}: every entry is zero")
    if set(row_names) & set(column_names):
        if odd := set(row_names) ^ set(column_names):
            raise InputError(f"{path}: the class {min(odd)!r} needs both a row and a column")
        matrix, column_names = matrix[:, [column_names.index(name) for name in row_names]], row_names
    rows, columns = row_names or column_names, column_names or row_names
    return matrix[_by_value(rows, len(matrix))][:, _by_value(columns, len(matrix))]


def _cells(path: Path) -> Table:
    """The table, without titles, notes, and empty rows and columns."""
    lines = [line for line in read_lines(path) if line.strip()]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0])):
        delimiter, lines = declared[1], lines[1:]
    else:
        # Titles and class names may hold any mark, so most lines must agree. A comma may be a decimal one.
        bare = [re.sub('"[^"]*"', "", line).strip(" ") for line in lines]
        delimiter = next(
            (mark for mark in ";\t,|" if 2 * sum(mark in line for line in bare) > len(bare)), " "
        )
    try:
        rows = [
            [c.strip() for c in row] for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error})") from error
    if delimiter == " ":
        rows = [[cell for cell in row if cell] for row in rows]
    rows = [row for row in rows if sum(map(bool, row)) > 1 or any(map(NUMBER.fullmatch, row))]
    if not rows:
        raise InputError(f"{path}: holds no table of numbers")
    width = max(map(len, rows))
    if len(rows[0]) == width - 1 == len(rows) - 1 and all(len(row) == width for row in rows[1:]):
        rows[0].insert(0, "")  # R leaves the corner out.
    columns = zip(*(row + [""] * (width - len(row)) for row in rows), strict=True)
    return [list(row) for row in zip(*filter(any, columns), strict=True)]


def _without_headers(path: Path, table: Table) -> tuple[list[str], list[str], Table]:
    top, left = table[0], [row[0] for row in table]
    named_corner = not _numeric(top[0])
    has_top = len(top) > 1 and not any(map(_numeric, top[1:]))
    has_left = len(left) > 1 and not any(map(_numeric, left[1:]))
    if len(top) == len(left):
        if top[0] == "0" and len(top) > 2 and top[1:] == left[1:] and _counts_up(top[1:]):
            raise InputError(
                f"{path}: its first row and column may be class numbers; if so, empty the corner"
            )
        # Class numbers as headers give themselves away by the corner, and by being all different.
        has_top = has_left = named_corner and all(
            len(set(names[1:])) == len(names) - 1 for names in (top, left)
        )
        if has_top and all(map(_numeric, top[1:] + left[1:])) and set(top[1:]) != set(left[1:]):
            raise InputError(
                f"{path}: its first cell, {top[0]!r}, is no number, and the headers do not match"
            )
    elif len(left) == len(top) + 1:
        has_top |= _counts_up(top)
    elif len(top) == len(left) + 1:
        has_left |= _counts_up(left)
    row_names, column_names = left[has_top:] * has_left, top[has_left:] * has_top
    return row_names, column_names, [row[has_left:] for row in table[has_top:]]


def _numeric(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or GROUPED.fullmatch(cell))


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _by_value(names: list[str], size: int) -> np.ndarray:
    numbered = names and all(re.fullmatch(r"-?\d+", name) for name in names)
    return np.argsort([int(name) for name in names], stable=True) if numbered else np.arange(size)


def _numbers(path: Path, body: Table) -> np.ndarray:
    cells = [cell for row in body for cell in row]
    marked = [cell for cell in cells if re.search("[.,]", cell)]
    # 1,234 is a decimal only if another cell shows that its mark is the decimal one.
    decimal = {mark for cell in marked if not GROUPED.fullmatch(cell) for mark in ".," if mark in cell}
    for number, row in enumerate(body, 1):
        for cell in row:
            where = f"{path}, row {number} of the matrix: {cell[:40]!r}"
            if GROUPED.fullmatch(cell) and not (NUMBER.fullmatch(cell) and decimal & set(cell)):
                raise InputError(f"{where} may have a thousands separator; save the numbers without one")
            if not NUMBER.fullmatch(cell):
                advice = "names go in the first row and column only" if cell else "write 0 in empty cells"
                raise InputError(f"{where} is not a number; {advice}")
            if not 0 <= _number(cell) < np.inf:
                raise InputError(f"{where} is negative or infinite; entries are counts or rates")
    if len(decimal) > 1:
        raise InputError(f"{path}: mixes decimal points and decimal commas")
    if len({cell.endswith("%") for cell in cells if _number(cell)}) > 1:
        raise InputError(f"{path}: mixes percentages and plain numbers")
    return np.array([[_number(cell) for cell in row] for row in body], np.float64, ndmin=2)


def _number(cell: str) -> float:
    return float(cell.rstrip("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)


def write_csv(path: Path | str, rows: Iterable[Iterable[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe; numbers stay numbers."""

    def inert(cell: Any) -> Any:
        return (
            f"'{cell}" if isinstance(cell, str | Path) and re.match(r"\s*[=+\-@]|[\t\r]", str(cell)) else cell
        )

    with atomic(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(inert, row) for row in rows)
