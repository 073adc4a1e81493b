# SPDX-License-Identifier: GPL-2.0
"""The sections on tailcall_cost: the table, and the two plots of Chaignon (2021)."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from tailcost import summary
from tailcost.report import panels, plots
from tailcost.report.panels import Panel, Plot, Section, Table
from tailcost.results import figures
from tailcost.results.case import COST_TEST, KEYS, PER_CALL_4
from tailcost.results.figures import ByCase, Figure
from tailcost.results.subject import Subject

MODE_LABEL = re.compile(r" \(retpoline \w+\)|, retpoline \w+(?=\))")
MODES = {"retpoline": "with retpolines", "plain": "without retpolines"}

Curves = Mapping[Subject, Mapping[int, Figure]]


def _curves(by_subject: Mapping[Subject, ByCase], key: str) -> Curves:
    curves = {
        subject: {
            length: figure
            for figure in sorted(by_case.values(), key=lambda figure: figure.fields.length or 0)
            if figure.fields.key == key and (length := figure.fields.length) is not None
        }
        for subject, by_case in by_subject.items()
    }
    return {subject: points for subject, points in curves.items() if len(points) > 1}


def _mode(subject: Subject) -> str:
    """From the JIT's bytes, whatever the label says. A direct jump is the same in every mode."""
    jumps = [capture.jump for capture in subject.captures.values() if capture.jump != "direct"]
    return MODES.get(jumps[-1], jumps[-1]) if jumps else "mode not seen"


def _places(subjects: Sequence[Subject]) -> dict[Subject, tuple[str, str]]:
    """Each subject's kernel and mode. No two get the same pair."""
    places = {each: (MODE_LABEL.sub("", each.name), _mode(each)) for each in subjects}
    taken = Counter(places.values())
    return {s: place if taken[place] == 1 else (s.name, place[1]) for s, place in places.items()}


def _plots(curves: Curves) -> tuple[Plot, Plot]:
    places = _places(list(curves))
    kernels = list(dict.fromkeys(kernel for kernel, _ in places.values()))
    modes = sorted(
        {mode for _, mode in places.values()}, key=lambda m: (m not in MODES.values(), m)
    )
    unit = panels.unit(figure for points in curves.values() for figure in points.values())
    title = f"{unit} added by the chain"

    lines = [
        plots.Curve(f"{kernel}, {mode}", kernels.index(kernel), modes.index(mode), curves[subject])
        for subject, (kernel, mode) in places.items()
    ]
    at = {place: curves[subject] for subject, place in places.items()}
    lengths = sorted({length for points in curves.values() for length in points if length})
    steps: dict[int, plots.Bars] = {
        length: {m: [at.get((kernel, m), {}).get(length) for kernel in kernels] for m in modes}
        for length in lengths
    }
    return (
        plots.curves(lines, "tail calls in the chain", title),
        plots.bars_with_slider(kernels, steps, title, "Tail calls in the chain: "),
    )


def _other_hops(subjects: Sequence[Subject]) -> Section:
    """Whatever a test times at both lengths of chain, so a new shape needs nothing here."""
    section = Section(
        "hops",
        "Hops like those of real programs",
        "One call from a program with a stack frame, with saved registers, with both and a read "
        "of the packet, or from a subprogram. “calls” makes function calls, and no tail call.",
    )

    def hops(subject: Subject) -> list[Figure]:
        found = [f for f in subject.figures if f.row.test != COST_TEST]
        tests = {f.row.test for f in found if f.fields.metric == PER_CALL_4}
        return [f for f in found if f.row.test in tests and f.fields.metric in summary.SUMMARIES]

    for origin, by_subject in panels.by_origin((each, hops(each)) for each in subjects).items():
        for subject, by_case in by_subject.items():
            at = {(f.fields.hop, f.fields.metric): f for f in by_case.values()}
            names = list(dict.fromkeys(hop for hop, _ in at))
            groups = {m: [at.get((hop, m)) for hop in names] for m in summary.SUMMARIES}
            plot = plots.bars(names, groups, f"{panels.unit(at.values())} a call")
            section.panels.append(Panel(subject.name, origin.caption, plot, None, subject.name))
    return section


def sections(subjects: Sequence[Subject]) -> list[Section]:
    table = Section("cost", "One tail call", " ".join(summary.LEGEND.split()))
    for title, rows in summary.tables(subjects).items():
        table.panels.append(Panel(title, "", table=Table(summary.HEADINGS, rows)))

    by_length = Section(
        "length",
        "Cost against the chain's length",
        "A run of the chain, less a run with no tail call. The cost is a curve: the first few "
        "calls can be several times cheaper than the rest. Click a name to hide its line.",
    )
    by_kernel = Section(
        "kernels",
        "Kernels, with and without retpolines",
        "The same figures at one length. The slider chooses it.",
    )
    added = (
        (each, [figure for figure in figures.of_curves(each.runs) if figure.row.test == COST_TEST])
        for each in subjects
    )
    for origin, by_subject in panels.by_origin(added).items():
        for key in KEYS:
            if curves := _curves(by_subject, key):
                for section, plot in zip((by_length, by_kernel), _plots(curves), strict=True):
                    section.panels.append(Panel(f"A {key} key", origin.caption, plot))
    return [table, by_length, by_kernel, _other_hops(subjects)]
