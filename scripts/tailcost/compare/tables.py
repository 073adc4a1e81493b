# SPDX-License-Identifier: GPL-2.0
"""Prints a comparison: as a table for a commit message, or as CSV."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tailcost import names, output
from tailcost.compare.changes import Change, Comparison
from tailcost.output import Cell
from tailcost.results import figures
from tailcost.results.case import COST_TEST, OBJECT_TEST

CSV_COLUMNS = (
    "test,case,source,a,b,change_pct,verdict,low_pct,high_pct,unit,prog_type,kernel_a,kernel_b"
)
INTERVAL = 4  # its place among the cells of a row


@dataclass(frozen=True)
class Traffic:
    """A packet rate, to give a change in CPU cores as Joly and Serman (2020) do in section 5.1."""

    pps: float
    calls: int

    def cores(self, change: Change) -> float | None:
        """Return how many more cores B needs, or None if the row is no time per call."""
        row, difference = change.row, change.difference
        if row.unit != "ns" or not change.per_call or change.unchecked:
            return None
        return (difference.b - difference.a) * self.calls * self.pps / 1e9


def _bounds(change: Change) -> list[float | None]:
    """Return the interval in percent. For a cost it ends at -100%, but a difference may go on."""
    difference = change.difference
    is_cost = difference.b >= 0 and difference.a > 0 and not _is_judged_by_scale(change)
    shifts = [max(each, -difference.a) if is_cost else each for each in difference.interval or ()]
    return [change.percent_of(shift) for shift in shifts] or [None, None]


def percent(value: float | None) -> str:
    return "?" if value is None else f"{value:+.{int(abs(value) < 100)}f}%"


def _is_judged_by_scale(change: Change) -> bool:
    """Whether a row is "same" despite a wide interval, because its threshold is of its scale.

    The table must then say so, or an interval such as [-40%, +50%] beside "same" looks like a
    mistake.
    """
    reach = max(map(abs, change.difference.interval or (0,)))
    is_wide = reach > abs(change.difference.a) / 10
    return change.verdict == "same" and not change.same_code and change.scale > 0 and is_wide


def _cells(change: Change, traffic: Traffic | None) -> list[str]:
    difference, exact = change.difference, change.is_exact
    unchanged = difference.a == difference.b if exact else change.verdict == "same"
    low, high = _bounds(change)
    interval = "" if low is None else f"[{percent(low)}, {percent(high)}]"
    cells = [
        change.row.case,
        *(output.number(value, exact=exact) for value in (difference.a, difference.b)),
        "~" if unchanged else percent(change.percent),
        "same code" if change.same_code else interval,
        change.verdict,
    ]
    if traffic:
        cores, certain = traffic.cores(change), change.verdict in {"faster", "slower"}
        if cores is None:
            cells.append("")
        else:
            cells.append(f"{cores:+.2f}" if certain else "~")
    return [
        *cells,
        change.caveat or (f"of {change.scale:.3g}" if _is_judged_by_scale(change) else ""),
    ]


def _provenance(comparison: Comparison, changes: Sequence[Change]) -> str:
    """Give the unit, the source, the CPU and the number of samples that some rows share."""
    row = changes[0].row
    cpus = dict.fromkeys(str(side.processor("native")) for side in (comparison.a, comparison.b))
    cpu = comparison.replay_cpu if row.source == "replay" else " and ".join(cpus)
    unit = "" if row.source == "insns" else f"{row.unit}, "
    fewest = min((change.n for change in changes), key=lambda n: (len(n), n))
    n = fewest if all(change.n == fewest for change in changes) else f"at least {fewest}"
    return ", ".join(filter(None, (unit + figures.provenance(row.source, cpu), n)))


def print_sides(comparison: Comparison) -> None:
    """Print which kernels A and B are, and the jumps that they emit."""
    for letter, side in zip("AB", (comparison.a, comparison.b), strict=True):
        output.paragraph(f"{letter}: {side.describe()}", "   ")
        jumps = {g.key: g.jump or "unknown" for g in side.graphs.values() if g.test == COST_TEST}
        if jumps:
            output.line("   " + ", ".join(f"{key} key: {jump}" for key, jump in jumps.items()))


def _print_sizes(comparison: Comparison) -> None:
    rows = [(name, str(a), str(b), f"{b - a:+}") for name, a, b in comparison.sizes if a != b]
    if rows:
        output.line()
        output.line("Bytes of machine code in one program, where they differ")
        output.table(("graph", ">A", ">B", ">change"), rows, "  ")


def remarks(comparison: Comparison, shown: Sequence[Change], traffic: Traffic | None) -> list[str]:
    """List the comparison's own remarks, and those that explain the rows that are shown."""
    hidden = {c.case.variant for c in comparison.changes} - {c.case.variant for c in shown}
    # A remark on one graph reads "A: 2x300: ...".
    found = [text for text in comparison.remarks if not hidden & set(text.split(": ")[1:2])]
    counts = [change for change in shown if change.is_count and change.verdict != "same"]
    if counts and not all(change.is_count for change in comparison.changes):
        found.append("Counts are blind to stalls, so only times get a verdict on speed.")
    if any(map(_is_judged_by_scale, shown)):
        found.append(
            '"of N": the figure is too small to judge alone, so the threshold is a share of N.'
        )
    if traffic and any(traffic.cores(change) is not None for change in shown):
        found.append(f"cores: at {traffic.pps:,.0f} packets/s and {traffic.calls} calls a packet.")
    elif traffic:
        found.append("--pps gives no cores here, since no row is a time per call.")
    return found


def print_brief(
    comparison: Comparison, shown: Sequence[Change], sides: tuple[str, str], traffic: Traffic | None
) -> None:
    """Print some rows in plain words and without intervals, in one table for each source."""
    by_source: dict[tuple[str, str], list[Change]] = defaultdict(list)
    for change in shown:
        by_source[change.row.source, change.row.unit].append(change)
    headings = ["", *(f">{side}" for side in sides), ">change", "", *([">cores"] * bool(traffic))]
    for changes in by_source.values():
        cells = [_cells(change, traffic) for change in changes]
        rows = [
            [names.of_case(change.case), *own[1:INTERVAL], *own[INTERVAL + 1 :]]
            for change, own in zip(changes, cells, strict=True)
        ]
        output.line()
        output.paragraph(_provenance(comparison, changes))
        output.table([*headings, ""], rows, "  ")


def print_table(comparison: Comparison, traffic: Traffic | None = None) -> None:
    def section(change: Change) -> tuple[str, ...]:
        return change.row.test, *change.row[2:]

    for _, group in itertools.groupby(comparison.changes, section):
        changes = list(group)
        tested = any(change.difference.interval for change in changes)
        headings = ["case", ">A", ">B", ">change", "95% interval" if tested else "", "verdict"]
        headings += [">cores", ""] if traffic else [""]
        row = changes[0].row
        output.line()
        output.paragraph(f"{row.test} ({row.prog_type}): {_provenance(comparison, changes)}")
        output.table(headings, (_cells(change, traffic) for change in changes), "  ")
    _print_sizes(comparison)
    if texts := remarks(comparison, comparison.changes, traffic):
        for text in ("", *texts):
            output.paragraph(text)


def print_short_table(comparison: Comparison) -> None:
    """Print only the rows that changed, beside the bare hop's and the user's own."""
    changes = [
        change
        for change in comparison.changes
        if change.verdict != "same" or change.row.test in {COST_TEST, OBJECT_TEST}
    ]
    print_table(replace(comparison, changes=changes))


def print_csv(comparisons: Iterable[Comparison], traffic: Traffic | None = None) -> None:
    output.write_csv([CSV_COLUMNS.split(",") + (["cores"] if traffic else [])])
    for comparison in comparisons:
        for change in comparison.changes:
            row, difference = change.row, change.difference
            cells: list[Cell] = [row.test, row.case, row.source, difference.a, difference.b]
            cells += [change.percent, change.verdict, *_bounds(change), row.unit, row.prog_type]
            cells += [
                comparison.a.name,
                comparison.b.name,
                *([traffic.cores(change)] if traffic else []),
            ]
            output.write_csv([cells])
