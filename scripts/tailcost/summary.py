# SPDX-License-Identifier: GPL-2.0
"""What a tail call costs on each kernel, in a few tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tailcost import output, stages, stats
from tailcost.results import figures, steadiness
from tailcost.results.case import COST_TEST, KEYS, PER_CALL, PER_CALL_4
from tailcost.results.figures import Figure
from tailcost.results.records import Note
from tailcost.results.subject import Subject, unusual_settings

SUMMARIES = (PER_CALL, PER_CALL_4)
HEADINGS = ("kernel", "key", "jump", ">insns", *(f">{name}" for name in SUMMARIES), "")
LEGEND = """\
insns: instructions per call, counted under QEMU. per_call: ns per call
over a chain of 33, or of a ruleset; per_call_4: over a chain of 4.
± covers the 95% interval. The caches are hot."""

Rows = list[list[str]]


class Place(NamedTuple):
    """The figures of one table. Times share one only if they have one source and one CPU."""

    test: str
    prog_type: str
    origin: str


def _time(figure: Figure | None) -> str:
    if not figure:
        return "-"
    if figure.span:
        return "{:.2f} to {:.2f}".format(*figure.span)
    if not figure.interval:
        return f"{figure.value:.2f} ±?"
    # Rounded up, so that a narrow interval does not read as an exact figure.
    spread = math.ceil(max(abs(bound - figure.value) for bound in figure.interval) * 100) / 100
    if spread > figure.value >= 0 and figure.interval[0] >= 0:
        return f"{figure.value:.2f} {output.interval(figure.interval)}"
    return f"{figure.value:.2f} ±{spread:.2f}"


def _rows(times: Sequence[Figure], counts: Sequence[Figure]) -> Rows:
    """One for each kind of hop that has a cost per call."""

    def by_hop(found: Sequence[Figure]) -> dict[tuple[str, str], Figure]:
        return {(figure.fields.hop, figure.fields.metric): figure for figure in found}

    time_of, count_of = by_hop(times), by_hop(counts)
    rows = []
    for (hop, metric), figure in (count_of | time_of).items():
        if metric == PER_CALL:
            count = count_of.get((hop, PER_CALL))
            own = [time_of.get((hop, name)) for name in SUMMARIES]
            caveats = dict.fromkeys(each.caveat for each in own if each and each.caveat)
            insns = output.number(count.value, exact=True) if count else "-"
            rows.append([hop, figure.jump, insns, *map(_time, own), "; ".join(caveats)])
    return rows


def _by_place(subject: Subject) -> Iterator[tuple[Place, Rows]]:
    times: dict[Place, list[Figure]] = defaultdict(list)
    counts: dict[tuple[str, str], list[Figure]] = defaultdict(list)
    for figure in subject.figures:
        row = figure.row
        if figure.is_count:
            counts[row.test, row.prog_type].append(figure)
        elif row.unit == "ns":
            origin = f"ns; {figures.provenance(row.source, figure.cpu)}"
            times[Place(row.test, row.prog_type, origin)].append(figure)
    timed = {place[:2] for place in times}
    times |= {Place(*where, "not timed"): [] for where in counts if where not in timed}
    for place, own in times.items():
        if rows := _rows(own, counts[place.test, place.prog_type]):
            yield place, rows


def tables(subjects: Sequence[Subject]) -> dict[str, Rows]:
    """Of tailcall_cost, by title. The release stands beside the first key, and the rest of the
    name beside the second."""
    by_title: dict[str, Rows] = defaultdict(list)
    for subject in subjects:
        kernel = subject.facts.kernel
        for place, rows in _by_place(subject):
            if place.test == COST_TEST:
                names = [kernel, " " + subject.name.removeprefix(kernel).strip()]
                names = names if len(rows) == len(KEYS) else [subject.name] * len(rows)
                title = f"The cost of one tail call ({place.prog_type}; {place.origin})"
                by_title[title] += [[name, *row] for name, row in zip(names, rows, strict=True)]
    return by_title


def _print_other_hops(subjects: Sequence[Subject]) -> bool:
    """Those of every other test, whatever it is called."""
    by_origin: dict[str, dict[Subject, Rows]] = defaultdict(lambda: defaultdict(list))
    for subject in subjects:
        for place, rows in _by_place(subject):
            if place.test != COST_TEST:
                by_origin[place.origin][subject] += rows
    for origin, by_subject in by_origin.items():
        for subject, rows in by_subject.items():
            output.paragraph(f"Other hops on {subject.name} ({origin})")
            output.table(("hop", *HEADINGS[2:]), rows, "  ")
            output.line()
    return bool(by_origin)


def steps(subject: Subject) -> Iterator[str]:
    """Two averages would hide a step in the curve."""
    curves: dict[tuple[str, ...], dict[int | None, Figure]] = defaultdict(dict)
    for figure in figures.of_curves(subject.runs):
        case, row = figure.fields, figure.row
        if row.unit == "ns":
            curves[case.hop, row.source, row.test, row.prog_type, figure.cpu][case.length] = figure
    for (hop, source, *_), points in curves.items():
        if points.keys() != set(range(len(points))):
            continue
        curve = [stats.Estimate(points[n].value, points[n].interval) for n in range(len(points))]
        if at := stats.find_step(curve):
            before = curve[at - 1].value / (at - 1)
            yield (
                f"{hop} ({source}): a step of {curve[at].value - curve[at - 1].value:.1f} ns from "
                f"{at - 1} to {at} calls; those before cost {before:.1f} each."
            )


def remarks(subject: Subject) -> list[str]:
    runs = subject.runs
    found = [note.text for run in runs for note in run.all(Note) if note.test == "replay"]
    if settings := unusual_settings(subject.facts):
        found.append(f"measured with {', '.join(settings)}.")
    found += [text for run in runs for text in steadiness.within(run)][:1]
    found += steadiness.between(runs)
    if any(figure.span for figure in subject.figures if figure.headline):
        found.append("where its runs are unsteady, the least and the most of them are shown.")
    return [*dict.fromkeys(found), *steps(subject)]


def print_summary(subjects: Sequence[Subject]) -> bool:
    """False if the runs hold no cost to show."""
    shown = _print_other_hops(subjects)
    shown |= stages.print_stages(subjects)
    for title, rows in tables(subjects).items():
        output.paragraph(title)
        output.table(HEADINGS, rows)
        output.line()
        shown = True
    said: dict[str, list[str]] = defaultdict(list)
    for subject in subjects:
        for text in remarks(subject):
            said[text].append(subject.name)
    for text, names in said.items():
        who = "All kernels" if len(names) == len(subjects) > 1 else ", ".join(names)
        output.line(f"{who}: {text}")
    if shown:
        print(LEGEND)
    return shown
