# SPDX-License-Identifier: GPL-2.0
"""Prints text for a terminal, a mail or a spreadsheet.

Text from a results file is escaped, so that it cannot drive a terminal or run as a formula.
"""

import csv
import io
import re
import sys
import textwrap
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tailcost.errors import printable
from tailcost.stats import Interval

WIDTH = 72  # of a line in a mail
OPTIONS = re.compile(r"--[\w-]+ \d+( --[\w-]+ \d+)*")
GLUE = "\0"  # stands for a space at which not to wrap; printable() escapes any in the text

Cell = str | float | None


def line(text: str = "") -> None:
    print(printable(text))


def paragraph(text: str, indent: str = "") -> None:
    """Print text wrapped for a mail, with indent before each line but the first.

    Options such as `--fuzz 1 --seed 7` stay on one line, so that they can be pasted.
    """
    lines = textwrap.wrap(
        OPTIONS.sub(lambda found: found[0].replace(" ", GLUE), printable(text)),
        WIDTH,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    print("\n".join(lines).replace(GLUE, " "))


def number(value: float, *, exact: bool = False) -> str:
    return f"{value:.0f}" if exact and value == round(value) else f"{value:.2f}"


def interval(bounds: Interval | None) -> str:
    return f"[{number(bounds[0])}, {number(bounds[1])}]" if bounds else ""


def _grid(headings: Sequence[str], rows: Sequence[Sequence[str]], gap: int) -> list[str]:
    columns = [
        Column(Text(printable(h.removeprefix(">"))), justify="right" if h[:1] == ">" else "left")
        for h in headings
    ]
    grid = Table(*columns, box=None, padding=(0, gap, 0, 0), show_header=any(headings))
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None).print(grid)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], indent: str = "") -> None:
    """Print a plain table that survives pasting. A heading ">name" aligns to the right.

    Lines are never wrapped, but the columns move closer where that makes the table fit a mail.
    """
    cells = list(rows)
    lines = _grid(headings, cells, 2)
    if 0 < len(indent) + max(map(len, lines), default=0) - WIDTH < len(headings) + 3:
        lines = _grid(headings, cells, 1)
    for text in lines:
        print((indent + text).rstrip())


def _csv_cell(cell: Cell) -> str:
    """Format a cell. Text that a spreadsheet would run as a formula gets a leading quote."""
    if isinstance(cell, str):
        is_formula = cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{printable(cell)}" if is_formula else printable(cell)
    return "" if cell is None else f"{round(cell, 4) + 0:.15g}"


def write_csv(rows: Iterable[Sequence[Cell]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_csv_cell, row) for row in rows)
