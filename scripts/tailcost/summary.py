# SPDX-License-Identifier: GPL-2.0
"""One table of what a tail call costs on each kernel."""

import math
from collections import defaultdict
from collections.abc import Sequence

from tailcost import output
from tailcost.results import figures
from tailcost.results.figures import COST_TEST, KEYS, ByCase, Figure
from tailcost.results.records import Note
from tailcost.results.subject import Subject

SUMMARIES = ("per_call", "per_call_4")
HEADINGS = ("kernel", "key", "jump", ">insns", *(f">{name}" for name in SUMMARIES))
LEGEND = """\
insns: instructions per call, counted under QEMU. per_call: over a chain of 33;
per_call_4: over a chain of 4. ± covers the 95% interval. The caches are hot."""


def _time(figure: Figure | None) -> str:
    if not figure:
        return "-"
    spread = max((abs(bound - figure.value) for bound in figure.interval or ()), default=None)
    if spread is None:
        return f"{figure.value:.2f} ±?"
    # Rounded up, so that a narrow interval does not read as an exact figure.
    return f"{figure.value:.2f} ±{math.ceil(spread * 100) / 100:.2f}"


def _rows(subject: Subject, times: ByCase, counts: ByCase) -> list[list[str]]:
    """The release stands beside the first key, and the rest of the name beside the second."""
    kernel = subject.facts.kernel
    names = [kernel, " " + subject.name.removeprefix(kernel).strip()]
    rows = []
    for key in KEYS:
        count, time = counts.get(f"{key}/per_call"), times.get(f"{key}/per_call")
        if figure := time or count:
            insns = output.number(count.value, exact=True) if count else "-"
            costs = [_time(times.get(f"{key}/{name}")) for name in SUMMARIES]
            rows.append([key, figure.jump, insns, *costs])
    names = names if len(rows) == len(names) else [subject.name]
    return [[name, *row] for name, row in zip(names, rows, strict=False)]


def tables(subjects: Sequence[Subject]) -> dict[str, list[list[str]]]:
    """Times share a table only if they have one source and one CPU."""
    by_title: dict[str, list[list[str]]] = defaultdict(list)
    for subject in subjects:
        times: dict[tuple[str, str], ByCase] = defaultdict(dict)
        counts: dict[str, ByCase] = defaultdict(dict)
        for figure in subject.figures:
            row = figure.row
            if row.test == COST_TEST and figure.is_count:
                counts[row.prog_type][row.case] = figure
            elif row.test == COST_TEST and row.unit == "ns":
                origin = f"ns; {figures.provenance(row.source, figure.cpu)}"
                times[row.prog_type, origin][row.case] = figure
        for prog_type in counts.keys() - {prog_type for prog_type, _ in times}:
            times[prog_type, "not timed"] = {}
        for (prog_type, origin), by_case in times.items():
            title = f"The cost of one tail call ({prog_type}; {origin})"
            by_title[title] += _rows(subject, by_case, counts[prog_type])
    return by_title


def print_summary(subjects: Sequence[Subject]) -> bool:
    """False if the runs hold no cost to show."""
    by_title = tables(subjects)
    for title, rows in by_title.items():
        output.line(title)
        output.table(HEADINGS, rows)
        output.line()
    for subject in subjects:
        notes = (note for run in subject.runs for note in run.all(Note) if note.test == "replay")
        for text in dict.fromkeys(note.text for note in notes):
            output.line(f"{subject.name}: {text}")
    if by_title:
        print(LEGEND)
    return bool(by_title)
