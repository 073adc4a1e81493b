# SPDX-License-Identifier: GPL-2.0
"""Text for a terminal, a mail or a spreadsheet. Text from a results file stays text in each."""

import csv
import io
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tailcost.errors import printable
from tailcost.stats import Interval

Cell = str | float | None


def line(text: str = "") -> None:
    print(printable(text))


def number(value: float, *, exact: bool = False) -> str:
    return f"{value:.0f}" if exact and value == round(value) else f"{value:.2f}"


def interval(bounds: Interval | None) -> str:
    return f"[{number(bounds[0])}, {number(bounds[1])}]" if bounds else ""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """Plain and never wrapped, so that it survives pasting. ">name" aligns to the right."""
    columns = [
        Column(Text(printable(h.removeprefix(">"))), justify="right" if h[:1] == ">" else "left")
        for h in headings
    ]
    grid = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None).print(grid)
    for row_text in text.getvalue().splitlines():
        print((indent + row_text).rstrip())


def _csv_cell(cell: Cell) -> str:
    """A spreadsheet runs text that starts like a formula."""
    if isinstance(cell, str):
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)
    return "" if cell is None else f"{round(cell, 4) + 0:.15g}"


def write_csv(rows: Iterable[Sequence[Cell]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
