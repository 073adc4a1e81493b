# SPDX-License-Identifier: GPL-2.0
"""The sections on tailcall_cost: the table, and the two plots of Chaignon (2021)."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from tailcost import summary
from tailcost.report import panels, plots
from tailcost.report.panels import Panel, Plot, Section, Table
from tailcost.results import Run, figures
from tailcost.results.figures import COST_TEST, KEYS, ByCase, Figure
from tailcost.results.records import Record, ReplayFacts, Samples
from tailcost.results.subject import Subject

LENGTH = re.compile(r"(\w+)/len(\d\d)")
MODE_LABEL = re.compile(r" \(retpoline \w+\)|, retpoline \w+(?=\))")
MODES = {"retpoline": "with retpolines", "plain": "without retpolines"}

Curves = Mapping[Subject, Mapping[int, Figure]]


def _above_empty_chain(run: Run) -> Run:
    """The loop's own cost differs between kernels, so it is taken off, load by load."""
    chains = {
        (samples.prog_type, samples.source, match[1], int(match[2])): samples
        for samples in run.all(Samples)
        if samples.test == COST_TEST and (match := LENGTH.fullmatch(samples.case))
    }
    records: list[Record] = [*run.all(ReplayFacts)]
    for (prog_type, source, key, _), samples in chains.items():
        empty = chains.get((prog_type, source, key, 0))
        if empty and len(empty.values) == len(samples.values):
            added = [a - b for a, b in zip(samples.values, empty.values, strict=True)]
            records.append(msgspec.structs.replace(samples, values=added))
    return Run(run.path, run.facts, records)


def _curves(by_subject: Mapping[Subject, ByCase], key: str) -> Curves:
    curves = {
        subject: {n: by_case[case] for n in range(100) if (case := f"{key}/len{n:02}") in by_case}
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
    added = ((each, figures.of_runs(map(_above_empty_chain, each.runs))) for each in subjects)
    for origin, by_subject in panels.by_origin(added).items():
        for key in KEYS:
            if curves := _curves(by_subject, key):
                for section, plot in zip((by_length, by_kernel), _plots(curves), strict=True):
                    section.panels.append(Panel(f"A {key} key", origin.caption, plot))
    return [table, by_length, by_kernel]
