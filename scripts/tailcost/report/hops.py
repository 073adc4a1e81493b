# SPDX-License-Identifier: GPL-2.0
"""The section on hops: every test with a per_call_4 figure, so a new one needs no code here."""

from collections.abc import Iterator, Sequence

from tailcost.report import notes, panels, plots
from tailcost.report.panels import Origin, Panel, Section
from tailcost.results.case import COST_TEST, PER_CALL, PER_CALL_4
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject

LENGTHS = {PER_CALL: "in a chain of 33", PER_CALL_4: "in a chain of 4"}


def tests(subjects: Sequence[Subject]) -> list[str]:
    found = (f.row.test for each in subjects for f in each.figures if f.fields.metric == PER_CALL_4)
    return [test for test in dict.fromkeys(found) if test != COST_TEST]


def _name(figure: Figure) -> str:
    return f"bare/{figure.fields.hop}" if figure.row.test == COST_TEST else figure.fields.hop


def _panels(subject: Subject, test: str) -> Iterator[Panel]:
    """Plot a test's hops beside the bare hop of tailcall_cost."""
    bare = [figure for figure in subject.figures if figure.row.test == COST_TEST]
    for kernel, origin, by_case in panels.each_kernel([subject], test):
        shown = [*(figure for figure in bare if Origin.of(figure) == origin), *by_case.values()]
        at = {(_name(f), f.fields.metric): f for f in shown if f.fields.metric in LENGTHS}
        names = list(dict.fromkeys(name for name, _ in at))
        groups = {text: [at.get((n, metric)) for n in names] for metric, text in LENGTHS.items()}
        plot = plots.bars(names, groups, f"{panels.unit(at.values())} a call", kernel)
        yield Panel(f"{test} on {kernel}", origin.caption, plot, None, kernel)


def section(subjects: Sequence[Subject]) -> Section:
    return Section(
        "hops",
        "Hops like those of real programs",
        "The cost of one tail call, by the program that makes it. “bare” does nothing else, "
        "“stack” has a stack frame, “regs” saves registers, and “typical” does both and reads the "
        "packet. “subprog” makes each call from a subprogram, and “nested” only the first. For "
        "comparison, “calls” makes function calls in place of tail calls.",
        [panel for test in tests(subjects) for each in subjects for panel in _panels(each, test)],
        notes.skipped(subjects, *tests(subjects)),
    )
