# SPDX-License-Identifier: GPL-2.0
"""Turns samples into figures, each with its source and its CPU."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from tailcost import stats
from tailcost.results import Run
from tailcost.results.case import Case
from tailcost.results.fields import Record, Source
from tailcost.results.records import ReplayFacts, Samples
from tailcost.results.steadiness import UNSTEADY


class Row(NamedTuple):
    """Samples may be pooled or compared only where all of this agrees."""

    test: str
    case: str
    prog_type: str
    source: Source
    unit: str

    @classmethod
    def of(cls, samples: Samples) -> "Row":
        return cls(samples.test, samples.case, samples.prog_type, samples.source, samples.unit)


@dataclass(frozen=True)
class Figure:
    row: Row
    jump: str
    cpu: str
    headline: bool
    value: float
    interval: stats.Interval | None
    n: int  # loads, processes of replay, or runs if there were several
    caveat: str = ""
    span: stats.Interval | None = None  # the least and the most of runs that disagree
    fields: Case = field(default_factory=lambda: Case("", ""))

    @property
    def is_count(self) -> bool:
        return self.row.source == "insns"


ByCase = dict[str, Figure]


def _span(series: list[Samples]) -> stats.Interval | None:
    """Return the least and the most of the runs, if they are far apart and do not overlap."""
    runs = sorted(
        (stats.of_loads(samples.values, samples.resolution) for samples in series),
        key=lambda estimate: estimate.value,
    )
    least, most = runs[0], runs[-1]
    apart = least.interval and most.interval and least.interval[1] < most.interval[0]
    return (least.value, most.value) if apart and most.value > least.value * UNSTEADY else None


def _figure(series: list[Samples], cpu: str) -> Figure:
    first, span = series[0], None
    if first.source == "insns":
        counts = [value for samples in series for value in samples.values]
        estimate, n = stats.Estimate(min(counts), (min(counts), max(counts))), len(counts)
    elif len(series) == 1:
        estimate, n = stats.of_loads(first.values, first.resolution), len(first.values)
    else:
        medians = [statistics.median(samples.values) for samples in series]
        estimate, n = stats.of_runs(medians, first.resolution), len(series)
        span = _span(series)

    case, interval = first.fields, estimate.interval
    # A chain and its merged form may differ either way, but a hop or a run takes some time.
    is_cost = case.key or min(min(samples.values) for samples in series) >= 0
    if interval and is_cost and estimate.value >= 0:
        interval = max(interval[0], 0), interval[1]
    marks = (*(samples.caveat for samples in series), "unsteady" if span else "")
    caveat = ", ".join(filter(None, dict.fromkeys(marks)))
    row, jump = Row.of(first), first.jump or ""
    return Figure(row, jump, cpu, first.headline, estimate.value, interval, n, caveat, span, case)


def of_runs(runs: Iterable[Run]) -> list[Figure]:
    """The figures of one run, or of several runs of one subject."""
    series: dict[tuple[Row, str | None, str], list[Samples]] = defaultdict(list)
    for run in runs:
        sources = {samples.source for samples in run.all(Samples)}
        cpus = {source: str(run.processor(source)) for source in sources}
        for samples in run.all(Samples):
            series[Row.of(samples), samples.jump, cpus[samples.source]].append(samples)
    return [_figure(members, cpu) for (_, _, cpu), members in series.items()]


def _above_empty_chain(run: Run) -> Run:
    points = {
        (samples.fields, samples.source): samples
        for samples in run.all(Samples)
        if samples.fields.length is not None and not samples.fields.metric
    }
    records: list[Record] = [*run.all(ReplayFacts)]
    for (case, source), samples in points.items():
        empty = points.get((msgspec.structs.replace(case, length=0), source))
        if empty and len(empty.values) == len(samples.values):
            added = [a - b for a, b in zip(samples.values, empty.values, strict=True)]
            caveat = samples.caveat or empty.caveat
            records.append(msgspec.structs.replace(samples, values=added, caveat=caveat))
    return Run(run.path, run.facts, records)


def of_curves(runs: Iterable[Run]) -> list[Figure]:
    """What each length adds to a run with no call. Subtracting load by load cancels the loop."""
    return of_runs(map(_above_empty_chain, runs))


def provenance(source: Source, cpu: str) -> str:
    return "insns, counted under QEMU" if source == "insns" else f"{source} on {cpu}"
