# SPDX-License-Identifier: GPL-2.0
"""Turns samples into figures, each with its source and its CPU."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tailcost import stats
from tailcost.results import Run
from tailcost.results.records import Samples, Source

COST_TEST = "tailcall_cost"
KEYS = ("static", "dynamic")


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
    n: int  # loads, or runs if there were several

    @property
    def is_count(self) -> bool:
        return self.row.source == "insns"


ByCase = dict[str, Figure]


def _figure(series: list[Samples], cpu: str) -> Figure:
    first = series[0]
    if first.source == "insns":
        counts = [value for samples in series for value in samples.values]
        estimate, n = stats.Estimate(min(counts), (min(counts), max(counts))), len(counts)
    elif len(series) == 1:
        estimate, n = stats.of_loads(first.values, first.resolution), len(first.values)
    else:
        medians = [statistics.median(samples.values) for samples in series]
        estimate, n = stats.of_runs(medians, first.resolution), len(series)
    jump = first.jump or ""
    return Figure(Row.of(first), jump, cpu, first.headline, estimate.value, estimate.interval, n)


def of_runs(runs: Iterable[Run]) -> list[Figure]:
    """The figures of one run, or of several runs of one subject."""
    series: dict[tuple[Row, str | None, str], list[Samples]] = defaultdict(list)
    for run in runs:
        cpus = {source: run.cpu(source) for source in {s.source for s in run.all(Samples)}}
        for samples in run.all(Samples):
            series[Row.of(samples), samples.jump, cpus[samples.source]].append(samples)
    return [_figure(members, cpu) for (_, _, cpu), members in series.items()]


def provenance(source: Source, cpu: str) -> str:
    return "insns, counted under QEMU" if source == "insns" else f"{source} on {cpu}"
