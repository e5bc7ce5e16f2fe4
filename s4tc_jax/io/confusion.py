"""Confusion matrices as spreadsheets save them, and tables that are safe to open in one."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from s4tc_jax.errors import InputError
from s4tc_jax.io.atomic import atomic
from s4tc_jax.io.text import read_lines

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?\s*%?")
GROUPED = re.compile(r"\+?[1-9]\d{0,2}([.,'’\s]\d{3})+([.,]\d+)?")
Table = list[list[str]]


class Confusion(NamedTuple):
    """Counts or rates `(true, observed)`, with the headers of their rows and columns where there are any."""

    counts: np.ndarray
    rows: list[str]
    columns: list[str]


def read_confusion(path: Path | str) -> Confusion:
    """The matrix in a CSV file, in order of value if its headers are values. Percentages become rates."""
    path = Path(path)
    rows, columns, body = _without_headers(path, _cells(path))
    matrix = _numbers(path, body)
    _check_shape(path, matrix)
    square, shared = len(matrix) == len(matrix.T), set(rows) & set(columns)
    # Among names, an extra row is more often a score than a class that the classifier never gives.
    if shared and (square or not are_values(rows)):
        if odd := set(rows) ^ set(columns) if square else set(rows) - shared:
            raise InputError(f"{path}: the class {min(odd)!r} needs both a row and a column")
        if square:
            matrix, columns = matrix[:, [columns.index(name) for name in rows]], rows
    if square:
        rows, columns = rows or columns, columns or rows
    matrix, rows = _by_value(matrix, rows)
    matrix, columns = _by_value(matrix.T, columns)
    return Confusion(matrix.T, rows, columns)


def are_values(names: list[str]) -> bool:
    """Whether headers are whole numbers, as the classes of a mask are."""
    return bool(names) and all(re.fullmatch(r"-?\d{1,9}", name) for name in names)


def _check_shape(path: Path, matrix: np.ndarray) -> None:
    height, width = matrix.shape
    if min(height, width) < 2:
        raise InputError(f"{path}: has {height} rows of {width} numbers; it needs two of each")
    if not matrix.any():
        raise InputError(f"{path}: every entry is zero")
    # Rounded rates add up only roughly.
    row, column = (np.allclose(one[-1], one[:-1].sum(0), rtol=0.02) for one in (matrix, matrix.T))
    if (row and column and height > 2) or (row and height > width) or (column and width > height):
        last = " and ".join(["row"] * row + ["column"] * column)
        raise InputError(f"{path}: holds totals in its last {last}; remove them")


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
    has_top = len(top) > 1 and not any(map(_numeric, top[1:]))
    has_left = len(left) > 1 and not any(map(_numeric, left[1:]))
    if top[0] == "0" and min(len(top), len(left)) > 2 and _counts_up(top[1:]) and _counts_up(left[1:]):
        raise InputError(f"{path}: its first row and column may be class numbers; if so, empty the corner")
    # Class numbers as headers give themselves away by the corner, and by being all different.
    cornered = not _numeric(top[0]) and all(len(set(one[1:])) == len(one) - 1 for one in (top, left))
    if len(top) == len(left):
        has_top = has_left = cornered
        if cornered and all(map(_numeric, top[1:] + left[1:])) and set(top[1:]) != set(left[1:]):
            raise InputError(
                f"{path}: its first cell, {top[0]!r}, is no number, and the headers do not match"
            )
    elif cornered and (not top[0] or not (has_top or has_left)):
        has_top = has_left = True
    # Without a corner, a header of values is the one line too many. No first class has counts that only rise.
    elif len(left) == len(top) + 1:
        has_top |= _rises(top)
    elif len(top) == len(left) + 1:
        has_left |= _rises(left)
    else:
        has_top, has_left = has_top or _counts_up(top), has_left or _counts_up(left)
    row_names, column_names = left[has_top:] * has_left, top[has_left:] * has_top
    return row_names, column_names, [row[has_left:] for row in table[has_top:]]


def _numeric(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or GROUPED.fullmatch(cell))


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _rises(cells: list[str]) -> bool:
    return are_values(cells) and bool(np.all(np.diff([int(cell) for cell in cells]) > 0))


def _by_value(matrix: np.ndarray, names: list[str]) -> tuple[np.ndarray, list[str]]:
    if not are_values(names):
        return matrix, names
    order = np.argsort([int(name) for name in names], stable=True)
    return matrix[order], [names[index] for index in order]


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
