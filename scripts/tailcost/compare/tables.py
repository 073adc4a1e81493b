# SPDX-License-Identifier: GPL-2.0
"""Prints a comparison: as a table for a commit message, or as CSV."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from tailcost import output
from tailcost.compare import Change, Comparison
from tailcost.output import Cell
from tailcost.results import figures

CSV_COLUMNS = (
    "test,case,source,a,b,change_pct,verdict,low_pct,high_pct,unit,prog_type,kernel_a,kernel_b"
)


@dataclass(frozen=True)
class Load:
    """Traffic to turn a change into CPU cores, as Joly and Serman (2020) do in section 5.1."""

    pps: float
    calls: int

    def cores(self, change: Change) -> float | None:
        row, difference = change.row, change.difference
        if row.unit != "ns" or "per_call" not in row.case:
            return None
        return (difference.b - difference.a) * self.calls * self.pps / 1e9


def _bounds(change: Change) -> list[float | None]:
    return [change.percent_of(shift) for shift in change.difference.interval or ()] or [None, None]


def _percent(value: float | None) -> str:
    return "?" if value is None else f"{value:+.{int(abs(value) < 100)}f}%"


def _cells(change: Change, load: Load | None) -> list[str]:
    difference, exact = change.difference, change.row.source == "insns"
    unchanged = difference.a == difference.b if exact else change.verdict == "same"
    low, high = _bounds(change)
    cells = [
        change.row.case,
        *(output.number(value, exact=exact) for value in (difference.a, difference.b)),
        "~" if unchanged else _percent(change.percent),
        "" if low is None else f"[{_percent(low)}, {_percent(high)}]",
        change.verdict,
    ]
    if load:
        cores, certain = load.cores(change), change.verdict in {"faster", "slower"}
        cells.append("" if cores is None else f"{cores:+.2f}" if certain else "~")
    return cells


def _title(comparison: Comparison, change: Change) -> str:
    row = change.row
    cpus = dict.fromkeys(side.cpu("native") for side in (comparison.a, comparison.b))
    cpu = comparison.replay_cpu if row.source == "replay" else " and ".join(cpus)
    unit = "" if row.source == "insns" else f"{row.unit}, "
    details = filter(None, (unit + figures.provenance(row.source, cpu), change.n))
    return f"{row.test} ({row.prog_type}): {', '.join(details)}"


def print_sides(comparison: Comparison) -> None:
    for letter, side in zip("AB", (comparison.a, comparison.b), strict=True):
        output.line(f"{letter}: {side.describe()}")
        if jumps := [f"{key} key: {capture.jump}" for key, capture in side.captures.items()]:
            output.line(f"   {', '.join(jumps)}")


def print_table(comparison: Comparison, load: Load | None = None) -> None:
    for title, group in itertools.groupby(comparison.changes, lambda c: _title(comparison, c)):
        changes = list(group)
        tested = any(change.difference.interval for change in changes)
        headings = ["case", ">A", ">B", ">change", "95% interval" * tested, "verdict"]
        output.line()
        output.line(title)
        output.table(headings + [">cores"] * bool(load), (_cells(c, load) for c in changes), "  ")
    remarks = list(comparison.remarks)
    if load:
        remarks.append(f"cores: at {load.pps:,.0f} packets/s and {load.calls} calls a packet.")
    for text in ["", *remarks] if remarks else []:
        output.line(text)


def print_csv(comparisons: Iterable[Comparison], load: Load | None = None) -> None:
    output.write_csv([CSV_COLUMNS.split(",") + ["cores"] * bool(load)])
    for comparison in comparisons:
        for change in comparison.changes:
            row, difference = change.row, change.difference
            cells: list[Cell] = [row.test, row.case, row.source, difference.a, difference.b]
            cells += [change.percent, change.verdict, *_bounds(change), row.unit, row.prog_type]
            cells += [comparison.a.name, comparison.b.name, *([load.cores(change)] if load else [])]
            output.write_csv([cells])
