# SPDX-License-Identifier: GPL-2.0
"""The sections on tailcall_cost: the table, and the two plots of Chaignon (2021)."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tailcost import ranking, summary
from tailcost.names import MODE_LABEL
from tailcost.report import panels, plots
from tailcost.report.panels import Panel, Plot, Section, Table
from tailcost.results.case import COST_TEST, KEYS
from tailcost.results.figures import ByCase, Figure
from tailcost.results.subject import Subject

Curves = Mapping[Subject, Mapping[int, Figure]]


def _curves(by_subject: Mapping[Subject, ByCase], key: str) -> Curves:
    """Return each subject's figures for one key, by the length of the chain."""
    curves = {
        subject: {
            length: figure
            for figure in sorted(by_case.values(), key=lambda figure: figure.fields.length or 0)
            if figure.fields.key == key and (length := figure.fields.length) is not None
        }
        for subject, by_case in by_subject.items()
    }
    return {subject: points for subject, points in curves.items() if len(points) > 1}


def _places(subjects: Sequence[Subject]) -> dict[Subject, tuple[str, str]]:
    """Split each subject's name into a kernel and a mode, such that no two get the same pair."""
    places = {each: (MODE_LABEL.sub("", each.name), ranking.mode(each)) for each in subjects}
    taken = Counter(places.values())
    return {s: place if taken[place] == 1 else (s.name, place[1]) for s, place in places.items()}


def _plots(curves: Curves) -> tuple[Plot, Plot]:
    """Plot the curves as lines against the length, and as bars at one length."""
    places = _places(list(curves))
    kernels = list(dict.fromkeys(kernel for kernel, _ in places.values()))
    modes = sorted(
        {mode for _, mode in places.values()}, key=lambda m: (m not in ranking.MODES.values(), m)
    )
    unit = panels.unit(figure for points in curves.values() for figure in points.values())
    title = f"{unit} added by the chain"

    lines = [
        plots.Curve(
            f"{kernel}, {mode}", kernels.index(kernel), modes.index(mode), curves[each], each.name
        )
        for each, (kernel, mode) in places.items()
    ]
    at = {place: curves[subject] for subject, place in places.items()}
    lengths = sorted({length for points in curves.values() for length in points if length})
    steps: dict[int, plots.Bars] = {
        length: {m: [at.get((kernel, m), {}).get(length) for kernel in kernels] for m in modes}
        for length in lengths
    }
    names = {place: subject.name for subject, place in places.items()}
    subjects = {mode: [names.get((kernel, mode), "") for kernel in kernels] for mode in modes}
    return (
        plots.curves(lines, "tail calls in the chain", title),
        plots.bars_with_slider(kernels, steps, title, "Tail calls in the chain: ", subjects),
    )


def _added(subject: Subject) -> Iterator[Figure]:
    """Yield what each length adds to a run with no call.

    The cases get the suffix /added, so that a CSV does not pass them off as whole runs.
    """
    for figure in subject.curves:
        if figure.row.test == COST_TEST:
            yield replace(figure, row=figure.row._replace(case=f"{figure.row.case}/added"))


def _table(costs: summary.Costs) -> Panel:
    columns = zip(summary.HEADINGS, costs.place.units, strict=True)
    headings = [f"{name} ({unit})" if unit else name for name, unit in columns]
    csv = [panels.csv_row(each.name, f) for each, shown in costs.shown.items() for f in shown]
    rows = [[each.name, *row] for each, own in costs.shown.items() for row in summary.rows_of(own)]
    return Panel(costs.title, "", table=Table(headings, rows, csv))


def sections(subjects: Sequence[Subject]) -> list[Section]:
    tables = list(map(_table, summary.costs(subjects)))
    table = Section(
        "cost",
        "One tail call",
        summary.legend([f for each in subjects for f in each.figures]),
        tables,
    )
    origins = panels.by_origin((each, _added(each)) for each in subjects)
    shape = " The cost is a curve: the first few calls can be several times cheaper than the rest."
    timed = any(origin.source != "insns" for origin in origins)
    by_length = Section(
        "length",
        "Cost against the chain's length",
        "What a chain of each length adds to a run with no tail call." + (shape if timed else ""),
    )
    by_kernel = Section(
        "kernels",
        "Kernels, with and without retpolines",
        "The same figures at one length. The slider chooses it.",
    )
    for origin, by_subject in origins.items():
        for key in KEYS:
            if curves := _curves(by_subject, key):
                for section, plot in zip((by_length, by_kernel), _plots(curves), strict=True):
                    section.panels.append(Panel(f"A {key} key", origin.caption, plot))
    return [table, by_length, by_kernel]
