# SPDX-License-Identifier: GPL-2.0
"""One graph under replay: turns the times of each process into that graph's samples."""

import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from tailcost import stats
from tailcost.replay import caveats, runner
from tailcost.replay.fit import Fit
from tailcost.replay.pieces import Plan
from tailcost.replay.runner import Times
from tailcost.results import steadiness
from tailcost.results.graph import Delta, Entry, Graph
from tailcost.results.records import Samples

PRECISE = 0.02  # how far an interval may reach, as a share of its figure; as in experiment.c
SLOW_LOAD = 1.25  # times the best one; as in helpers/sampler.c
COPIES = 4  # of a graph whose slow loads are left out, so that most processes have a fast one


def _is_on_curve(what: Entry | Delta) -> bool:
    return isinstance(what, Entry) and what.length is not None


@dataclass(eq=False)
class Timed:
    """A graph that may run, and its figures so far, by the number of the process."""

    graph: Graph
    plan: Plan
    values: dict[Entry | Delta, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    references: list[float] = field(default_factory=list)  # the reference loop's time in each
    nr_loads: int = 0  # counted only if the slow ones are left out
    nr_slow: int = 0

    def entries(self, lengths: Collection[int]) -> list[int]:
        """Those of these lengths, those that are no point on a curve, and what the deltas need."""
        needed = {number for delta in self.graph.deltas for number in (delta.a, delta.b)}
        return [
            number
            for number, entry in enumerate(self.graph.entries)
            if number in needed or entry.length is None or entry.length in lengths
        ] or [0]

    def plans(self, entries: Sequence[int]) -> list[Plan]:
        """Return what a process is to place and time, for these entries."""
        plan = dataclasses.replace(self.plan, entries=[self.plan.entries[n] for n in entries])
        return [plan] * (COPIES if self.graph.fast_loads_only else 1)

    def _fast_loads(self, times: Times) -> Times:
        """Reduce each entry to the median of its fast loads, so that like is compared with like."""
        slow = times > SLOW_LOAD * times.min(axis=1, keepdims=True)
        self.nr_loads += times.shape[1]
        self.nr_slow += int(slow.any(axis=0).sum())
        return np.nanmedian(np.where(slow, np.nan, times), axis=1, keepdims=True)

    def add(self, entries: Sequence[int], times: Times, reference: float) -> None:
        """Add one process. times has a row for each of the entries, and a column for each load."""
        if self.graph.fast_loads_only:
            times = self._fast_loads(times)
        by_entry = dict(zip(entries, times, strict=True))
        loads: dict[Entry | Delta, Times] = {
            delta: (by_entry[delta.a] - by_entry[delta.b]) / delta.divisor
            for delta in self.graph.deltas
        }
        loads |= {self.graph.entries[number]: by_entry[number] for number in entries}
        # A curve's points are subtracted process by process, so it takes all of them or none.
        if any(_is_on_curve(what) and what not in loads for what in self.values):
            loads = {what: own for what, own in loads.items() if not _is_on_curve(what)}
        medians = np.median(list(loads.values()), axis=1).round(4)
        for what, median in zip(loads, medians.tolist(), strict=True):
            self.values[what][len(self.references)] = median
        self.references.append(reference)

    def _kept(self, processes: Iterable[int], least: runner.Least) -> list[int]:
        """A later process that had its own core takes the place of one that had not."""
        numbers = list(processes)
        return [
            numbers[n] for n in runner.worth_keeping([self.references[p] for p in numbers], least)
        ]

    def _kept_values(self, what: Entry | Delta, least: runner.Least) -> list[float]:
        return [self.values[what][process] for process in self._kept(self.values[what], least)]

    def usual_reference(self, least: runner.Least, what: Entry | Delta | None = None) -> float:
        """Return the reference loop's median time beside one figure, or beside the whole graph."""
        processes = self.values[what] if what else range(len(self.references))
        return statistics.median(self.references[each] for each in self._kept(processes, least))

    def lacks_own_core(self, least: runner.Least) -> bool:
        return runner.nr_alone(self.references, least) < runner.MIN_PROCESSES

    def is_precise(self, least: runner.Least) -> bool:
        """Whether more processes would add nothing that a reader needs."""
        for what in self.values:
            if not what.headline:
                continue
            estimate = stats.of_loads(self._kept_values(what, least))
            scale = abs(estimate.value)
            if isinstance(what, Delta):
                entry = self.graph.entries[what.a]
                runs = self.values[entry].values()
                whole = None if _is_on_curve(entry) else statistics.median(runs)
                scale = stats.scale_of_difference(estimate.value, what.divisor, whole)
            if any(abs(end - estimate.value) > PRECISE * scale for end in estimate.interval or ()):
                return False
        return not self.lacks_own_core(least)

    def mark(self, what: Entry | Delta, least: runner.Least) -> str:
        """Return the mark of a figure that the machine or the code's placement has raised."""
        if steadiness.is_shared(self.usual_reference(least, what), least.jumps):
            return steadiness.SLOW_MACHINE
        if not self.graph.fast_loads_only:
            return ""
        # A process in which every load was slow takes its best one for a fast one.
        runs = (
            [what] if isinstance(what, Entry) else [self.graph.entries[n] for n in (what.a, what.b)]
        )
        times = (self._kept_values(run, least) for run in runs)
        is_slow = any(statistics.median(own) > SLOW_LOAD * min(own) for own in times)
        return steadiness.SLOW_LOADS if is_slow else ""

    def samples(self, least: runner.Least, fit: Fit) -> list[Samples]:
        graph, found = self.graph, []
        for what in self.values:
            is_run = isinstance(what, Entry)
            makes_calls = not (isinstance(what, Entry) and what.makes_no_call)
            caveat = caveats.on_code(graph, fit, makes_calls=makes_calls, is_whole_run=is_run)
            case = graph.case_of(what)
            found.append(
                Samples(
                    **msgspec.structs.asdict(case),
                    case=case.name,
                    jump=graph.jump if makes_calls else None,
                    source="replay",
                    unit="ns",
                    resolution=0,
                    dropped=0,
                    headline=what.headline,
                    values=self._kept_values(what, least),
                    caveat=caveat or self.mark(what, least),
                )
            )
        return found
