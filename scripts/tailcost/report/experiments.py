# SPDX-License-Identifier: GPL-2.0
"""The sections on rulesets, traffic and single runs."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tailcost import ranking
from tailcost.report import notes, panels, plots
from tailcost.report.panels import Origin, Panel, Section, Table, cell
from tailcost.results.case import PER_CALL
from tailcost.results.figures import ByCase, Figure
from tailcost.results.records import Histogram
from tailcost.results.subject import Subject

HISTOGRAM_TESTS = ("tailcall_traffic", "tailcall_spread")
TESTS = ("tailcall_cost_merged", *HISTOGRAM_TESTS)
FORMS = ("chain", "merged")
DIFFERENCE = "chain less merged"
PAIRED = (
    f"Both forms are timed in turn in each load, so their difference, “{DIFFERENCE}”, is known "
    "more closely than either. It decides, even where their own intervals overlap."
)
IS_MORE_SLOWER = {"ns": True, "Gbit/s": False}
QUANTILES = ("median", "p90", "p99", "stddev", "mean")
INSTRUMENTS = {
    "throughput": "throughput",
    "run_time": "time a packet, from the kernel's run-time stats",
    "clock": "time a packet, from the programs' own clock reads",
    "veth_poll": "time in veth_poll",
}


def _by_fields(by_case: ByCase) -> dict[tuple[str, str], Figure]:
    return {(f.fields.variant, f.fields.metric): f for f in by_case.values()}


def _merge_or_chain(differences: Mapping[str, Figure | None]) -> str:
    """Say on which kernels the merged form is faster than the chain. Counts give no answer.

    The figures are the differences within each load, which are more precise than the two forms' own
    intervals.
    """
    verdicts: dict[str, list[str]] = defaultdict(list)
    for kernel, figure in differences.items():
        if not figure or figure.row.unit not in IS_MORE_SLOWER:
            continue
        if not figure.interval or figure.caveat:
            verdict = "The figures are too unsure to tell"
        elif figure.interval[0] <= 0 <= figure.interval[1]:
            verdict = "It is a tie"
        elif (figure.value > 0) == IS_MORE_SLOWER[figure.row.unit]:
            verdict = "Merging is faster"
        else:
            verdict = "The chain is faster"
        each = " a call" if figure.fields.is_per_call else ""
        verdicts[verdict].append(
            f"{kernel} ({DIFFERENCE}, {figure.row.unit}{each}: {cell(figure)})"
        )
    return " ".join(f"{text} on {ranking.listed(names)}." for text, names in verdicts.items())


def _side_by_side(
    origin: Origin, by_subject: Mapping[Subject, ByCase], metric: str, third: str, title: str
) -> Iterator[Panel]:
    """Make a panel for each ruleset shape, with one metric of its chain and of its merged form.

    The variants are SHAPE/FORM. third names the metric that compares the two.
    """
    found = {subject.name: _by_fields(by_case) for subject, by_case in by_subject.items()}
    variants = (variant for own in found.values() for variant, its in own if its == metric)
    shapes = dict.fromkeys(v.removesuffix("/chain") for v in variants if v.endswith("/chain"))
    between = "/".join(filter(None, (third, metric)))
    series = *FORMS, DIFFERENCE + (", per call" if third == PER_CALL else "")
    for shape in shapes:
        cases = [*((f"{shape}/{form}", metric) for form in FORMS), (shape, between)]
        rows = {name: list(map(own.get, cases)) for name, own in found.items() if cases[0] in own}
        unit = panels.unit(row[0] for row in rows.values())
        groups = {form: [row[n] for row in rows.values()] for n, form in enumerate(series)}
        table = Table(
            ["kernel", "jump", *(f">{form}, {unit}" for form in series)],
            [[name, row[0].jump if row[0] else "", *map(cell, row)] for name, row in rows.items()],
            [panels.csv_row(name, f) for name, row in rows.items() for f in row if f],
        )
        plot = plots.bars(list(rows), groups, unit)
        answer = _merge_or_chain({name: row[-1] for name, row in rows.items()})
        test = next(f.row.test for row in rows.values() for f in row if f)
        said = notes.about(list(by_subject), test, shape)
        yield Panel(f"{shape}: {title}", origin.caption, plot, table, answer=answer, notes=said)


def histograms(subject: Subject, test: str, what: str) -> Iterator[Panel]:
    """Plot a test's histograms, summed over the runs. Cases with one first word share a plot."""
    groups: dict[tuple[str, Origin, str], dict[str, Counter[tuple[float, float]]]]
    groups = defaultdict(lambda: defaultdict(Counter))
    for run in subject.runs:
        for each in (each for each in run.all(Histogram) if each.test == test):
            origin = Origin(each.prog_type, each.source, str(run.processor(each.source)))
            bins = dict(zip(itertools.pairwise(each.edges), each.counts, strict=True))
            groups[each.fields.hop.partition("/")[0], origin, each.unit][each.case] += Counter(bins)
    for (word, origin, unit), series in groups.items():
        caption = f"{subject.name}; {origin.label}. The {what} of all loads."
        plot = plots.histograms(series, unit, what, subject.name, origin)
        yield Panel(f"{word}: histogram", caption, plot, None, subject.name)


def _merged(subjects: Sequence[Subject]) -> Iterator[Panel]:
    for origin, by_subject in panels.of_test(subjects, "tailcall_cost_merged").items():
        yield from _side_by_side(origin, by_subject, "", PER_CALL, "one run")


def _traffic(subjects: Sequence[Subject]) -> Iterator[Panel]:
    for origin, by_subject in panels.of_test(subjects, "tailcall_traffic").items():
        for name, title in INSTRUMENTS.items():
            yield from _side_by_side(origin, by_subject, name, "difference", title)


def _spread(subjects: Sequence[Subject]) -> Iterator[Panel]:
    for origin, by_subject in panels.of_test(subjects, "tailcall_spread").items():
        for subject, by_case in by_subject.items():
            unit = panels.unit(by_case.values())
            medians = [case for case, f in by_case.items() if f.fields.metric.endswith("median")]
            rows = [
                [series, *(cell(by_case.get(f"{series}/{name}")) for name in QUANTILES)]
                for series in (case.removesuffix("/median") for case in medians)
            ]
            csv = [panels.csv_row(subject.name, figure) for figure in by_case.values()]
            table = Table(["series", *(f">{name}, {unit}" for name in QUANTILES)], rows, csv)
            step = by_case.get("clock/step")
            clock = f" The clock moves in steps of {step.value:g} {unit}." if step else ""
            yield Panel(subject.name, origin.caption + clock, None, table, subject.name)
    for subject in subjects:
        yield from histograms(subject, "tailcall_spread", "runs")


def sections(subjects: Sequence[Subject]) -> list[Section]:
    return [
        Section(
            "merged",
            "A chain beside the same rules merged",
            "XDP rulesets, as in Joly and Serman (2020). 20x1 is 20 rulesets of one rule, and "
            f"2x300 is two of 300. {PAIRED}",
            list(_merged(subjects)),
            notes.skipped(subjects, "tailcall_cost_merged"),
        ),
        Section(
            "traffic",
            "Under TCP traffic",
            "A sampler, the rulesets and a load balancer on a veth, under iperf3. The throughput "
            f"does not predict a NIC's. {PAIRED}",
            list(_traffic(subjects)),
            notes.skipped(subjects, "tailcall_traffic"),
        ),
        Section(
            "polls",
            "Single calls of veth_poll",
            "A poll handles up to 64 packets, and hands them to the network stack.",
            [p for each in subjects for p in histograms(each, "tailcall_traffic", "polls")],
        ),
        Section(
            "spread",
            "Single runs",
            "How much one run differs from the next. Each figure includes the cost and spread of "
            "reading the clock, which the rows that end in /clock show alone. slow_1_in_50 is a "
            "control: one run in 50 is slow on purpose.",
            list(_spread(subjects)),
            notes.skipped(subjects, "tailcall_spread"),
        ),
    ]
