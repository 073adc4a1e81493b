# SPDX-License-Identifier: GPL-2.0
"""The sections that work for any test: plain bar plots, and a list of every figure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from tailcost.report import experiments, notes, panels, plots
from tailcost.report.panels import Origin, Panel, Section, Table
from tailcost.results.figures import Figure
from tailcost.results.records import Histogram
from tailcost.results.subject import Subject

COUNTERS_TEST = "tailcall_counters"


def table(kernel: str, figures: Sequence[Figure]) -> Table:
    rows = [[f.row.case, panels.cell(f), f.row.unit, f.jump, str(f.n)] for f in figures]
    csv = [panels.csv_row(kernel, figure) for figure in figures]
    return Table(("case", ">value", "unit", "jump", ">samples"), rows, csv)


def _bars(subjects: Sequence[Subject], test: str) -> Iterator[Panel]:
    """Plot a test's figures as bars, with a plot for each kernel and unit."""
    for kernel, origin, by_case in panels.each_kernel(subjects, test):
        by_unit: dict[str, list[Figure]] = defaultdict(list)
        for figure in by_case.values():
            by_unit[figure.row.unit].append(figure)
        for unit, own in by_unit.items():
            plot = plots.bars([figure.row.case for figure in own], {test: own}, unit, kernel)
            yield Panel(f"{test} on {kernel}", origin.caption, plot, None, kernel)


def _others(subject: Subject, known: Collection[str]) -> Iterator[Panel]:
    """Plot the figures and histograms of the tests that have no section of their own."""
    for test in dict.fromkeys(figure.row.test for figure in subject.figures):
        if test not in known:
            yield from _bars([subject], test)
    for test in dict.fromkeys(each.test for run in subject.runs for each in run.all(Histogram)):
        if test not in experiments.HISTOGRAM_TESTS:
            yield from experiments.histograms(subject, test, "samples")


def _lists(subject: Subject) -> Iterator[Panel]:
    """Make a table of a subject's figures for each test and source."""
    groups: dict[tuple[str, Origin], list[Figure]] = defaultdict(list)
    for figure in sorted(subject.figures, key=lambda figure: figure.is_count):
        groups[figure.row.test, Origin.of(figure)].append(figure)
    kernel = subject.name
    for (test, origin), own in groups.items():
        yield Panel(f"{test} on {kernel}", origin.caption, None, table(kernel, own), kernel, test)


def sections(subjects: Sequence[Subject], known: Collection[str]) -> list[Section]:
    """Return the sections on counters and on unknown tests, which are those not in known."""
    return [
        Section(
            "counters",
            "Counted events",
            "What perf counts for one tail call: per_call is over a chain of 33, and per_call_4 "
            "over a chain of 4.",
            list(_bars(subjects, COUNTERS_TEST)),
            notes.skipped(subjects, COUNTERS_TEST),
        ),
        Section(
            "others",
            "Other tests",
            "Tests that have no section of their own, each with its figures as they were recorded.",
            [panel for each in subjects for panel in _others(each, {*known, COUNTERS_TEST})],
        ),
    ]


def every_figure(subjects: Sequence[Subject]) -> Section:
    return Section(
        "figures",
        "Every figure",
        "All that the results hold, under the names that tailcost show and compare use.",
        [panel for subject in subjects for panel in _lists(subject)],
    )
