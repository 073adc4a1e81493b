# SPDX-License-Identifier: GPL-2.0
"""Times captured JIT output on this CPU."""

import dataclasses
import platform
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from msgspec import structs

from tailcost.errors import TailcostError
from tailcost.replay import caveats, plan, rivals, runner
from tailcost.replay.allocator import allocator_of
from tailcost.replay.fit import Fit
from tailcost.replay.pieces import Plan
from tailcost.replay.runner import Times
from tailcost.replay.vet import BrokenError, CannotReplayError
from tailcost.results import Run, steadiness
from tailcost.results.cpu import Cpu, arch_name
from tailcost.results.fields import Record
from tailcost.results.graph import Delta, Entry, Graph
from tailcost.results.mitigations import Defences
from tailcost.results.records import End, Note, Reference, ReplayFacts, Samples
from tailcost.results.subject import Subject

SUMMARIES = {"per_call": 33, "per_call_4": 4}
ALL_LENGTHS = tuple(range(34))
SUMMARY_LENGTHS = (0, *SUMMARIES.values())
COMPARISON_BUDGET = 4  # seconds
MAX_SUBJECTS = 100
MAX_GRAPHS = 2000
STRETCHES = 10  # into which the reference loop's times are gathered


@dataclass(eq=False)
class Timed:
    """A graph that may run, and its figures so far: one value for each process."""

    graph: Graph
    plan: Plan
    values: dict[Entry | Delta, list[float]] = field(default_factory=lambda: defaultdict(list))
    references: list[float] = field(default_factory=list)  # the reference loop's time in each

    def add(self, entries: Sequence[int], times: Times, reference: float) -> None:
        self.references.append(reference)
        by_entry = dict(zip(entries, times, strict=True))
        loads: dict[Entry | Delta, Times] = {
            delta: (by_entry[delta.a] - by_entry[delta.b]) / delta.divisor
            for delta in self.graph.deltas
        }
        loads |= {self.graph.entries[number]: by_entry[number] for number in entries}
        medians = np.median(list(loads.values()), axis=1).round(4)
        for what, median in zip(loads, medians.tolist(), strict=True):
            self.values[what].append(median)

    def entries(self, lengths: Collection[int]) -> list[int]:
        """Those of these lengths, those that are no point on a curve, and what the deltas need."""
        needed = {number for delta in self.graph.deltas for number in (delta.a, delta.b)}
        return [
            number
            for number, entry in enumerate(self.graph.entries)
            if number in needed or entry.length is None or entry.length in lengths
        ]

    def samples(self, least: runner.Least, fit: Fit) -> list[Samples]:
        """A later process that had its own core takes the place of one that had not."""
        graph, kept = self.graph, runner.worth_keeping(self.references, least)
        return [
            Samples(
                test=graph.test,
                case=graph.case_of(what).name,
                variant=what.variant,
                key=what.key,
                length=what.length,
                metric=what.metric,
                prog_type=graph.prog_type,
                jump=None if isinstance(what, Entry) and what.makes_no_call else graph.jump,
                source="replay",
                unit="ns",
                resolution=0,
                dropped=0,
                headline=what.headline,
                values=[values[process] for process in kept],
                caveat=caveats.on_code(
                    graph,
                    fit,
                    makes_calls=not (isinstance(what, Entry) and what.makes_no_call),
                    is_whole_run=isinstance(what, Entry),
                ),
            )
            for what, values in self.values.items()
        ]


@dataclass(eq=False)
class Replay:
    """What became of one subject. Equal indices in two subjects' samples are the same process."""

    subject: Subject
    facts: ReplayFacts
    samples: list[Samples] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    broken: bool = False
    graphs: dict[str, Timed] = field(default_factory=dict)  # by name; none that was refused
    refused: dict[str, str] = field(default_factory=dict)  # the reason, by the graph's name
    reference: list[float] = field(default_factory=list)  # the loop's time in each process
    least: runner.Least = runner.UNKNOWN

    @property
    def remarks(self) -> list[str]:
        return self.notes + steadiness.within(self.as_run())

    def lacking_own_core(self) -> list[str]:
        """The names of the graphs whose figures still hold processes that shared their core."""
        return [
            name
            for name, timed in self.graphs.items()
            if runner.nr_alone(timed.references, self.least) < runner.MIN_PROCESSES
        ]

    def records(self) -> list[Record]:
        notes = [Note("replay", text) for text in (*self.refusals, *self.notes)]
        return [self.facts, *self.samples, *self._reference(), *notes, End()]

    def _reference(self) -> list[Reference]:
        if not self.reference or min(self.reference) <= 0:
            return []
        slowest = max(
            timed.references[process]
            for timed in self.graphs.values()
            for process in runner.worth_keeping(timed.references, self.least)
        )
        used = [time for time in self.reference if time <= slowest]
        stretches = np.array_split(used, max(min(STRETCHES, len(used) // 4), 1))
        return [
            Reference("replay", [float(np.median(each)) for each in stretches], self.least.jumps)
        ]

    def as_run(self) -> Run:
        first = self.subject.runs[0]
        return Run(first.path, first.facts, self.records())

    def as_subject(self) -> Subject:
        """The fresh times, beside the counts that the subject came with."""
        first = self.subject.runs[0]
        counts = [s for run in self.subject.runs for s in run.all(Samples) if s.source == "insns"]
        run = Run(first.path, first.facts, [*counts, self.facts, *self.samples])
        return Subject(self.subject.name, [run])

    def refuse(self, names: str, error: CannotReplayError) -> None:
        self.refusals.append(f"{names} not replayed: {error}.")
        self.broken |= isinstance(error, BrokenError)

    def note(self, texts: Sequence[str]) -> None:
        """Of several remarks on one topic, which is what precedes a colon, the last one stays."""
        by_topic = {text.partition(":")[0]: text for text in (*self.notes, *texts)}
        self.notes = list(by_topic.values())


def _this_machine() -> ReplayFacts:
    if platform.machine() != "x86_64":
        raise TailcostError(f"replay runs x86-64 code, and this CPU is {platform.machine()}.")
    cpu = Cpu.of_this_machine()
    return ReplayFacts(datetime.now(UTC).strftime("%FT%TZ"), cpu.name, cpu.family, cpu.model)


def _prepare(subject: Subject, facts: ReplayFacts, chosen: Callable[[Graph], bool]) -> Replay:
    replay = Replay(subject, facts)
    graphs = subject.graphs
    if not graphs:
        replay.refusals.append("nothing to replay: no test that keeps its code ran.")
        return replay
    if not subject.is_x86:
        arch = arch_name(subject.facts.arch)
        replay.refusals.append(f"not replayed: replay runs only x86-64 code, and this is {arch}.")
        replay.refused = dict.fromkeys(graphs, "replay runs only x86-64 code")
        return replay
    allocator = allocator_of(graphs.values())
    refused: dict[str, tuple[CannotReplayError, list[str]]] = {}
    for graph in filter(chosen, graphs.values()):
        try:
            if subject.facts.sysctls.get("bpf_jit_harden") == "2" and graph.arrays:
                raise CannotReplayError("bpf_jit_harden=2 hides the prog array's address in it")
            ready, remarks = plan.prepare(graph, allocator)
            runner.try_out(ready)
        except CannotReplayError as error:
            refused.setdefault(str(error), (error, []))[1].append(graph.title)
            replay.refused[graph.name] = str(error)
            continue
        replay.graphs[graph.name] = Timed(graph, ready)
        replay.note(remarks)
    for cause, titles in refused.values():
        replay.refuse(", ".join(titles), cause)
    if replay.graphs:
        replay.note(caveats.on_store_bypass())
    return replay


def prepare(
    subjects: Sequence[Subject], chosen: Callable[[Graph], bool] = lambda _: True
) -> list[Replay]:
    """Check each graph and run it once. One that must not be timed is refused, by name."""
    if len(subjects) > MAX_SUBJECTS or sum(len(each.graphs) for each in subjects) > MAX_GRAPHS:
        raise TailcostError(
            f"replay takes at most {MAX_SUBJECTS} kernels and {MAX_GRAPHS} graphs at a time."
        )
    facts = _this_machine()
    return [_prepare(subject, facts, chosen) for subject in subjects]


def sample(
    replays: Sequence[Replay],
    budget: float,
    lengths: Collection[int] = ALL_LENGTHS,
    only: Collection[Timed] | None = None,
) -> None:
    """Add samples for about budget seconds, in which all the graphs take turns."""
    graphs = [timed for each in replays for timed in each.graphs.values()]
    graphs = [timed for timed in graphs if only is None or timed in only]
    if not graphs:
        return
    entries = [timed.entries(lengths) or [0] for timed in graphs]
    plans = [
        dataclasses.replace(timed.plan, entries=[timed.plan.entries[n] for n in numbers])
        for timed, numbers in zip(graphs, entries, strict=True)
    ]
    watch = rivals.Watch()
    try:
        processes = runner.sample(plans, budget, max(each.least for each in replays))
    except BrokenError as error:
        raise TailcostError(f"the replayed code went wrong: {error}.") from error
    disturbances = watch.remarks(sum(process.preempted for process in processes))
    for process in processes:
        for timed, numbers, times in zip(graphs, entries, process.by_plan, strict=True):
            timed.add(numbers, times, process.reference)

    for replay in (each for each in replays if each.graphs):
        replay.reference += [process.reference for process in processes]
        replay.least = min(process.least for process in processes)
        cpu = replay.facts.processor
        fit = Fit(replay.subject.facts, cpu, Defences.of_this_machine())
        replay.samples = [
            structs.replace(
                each, caveat=each.caveat or caveats.on_figure(each, replay.subject, cpu)
            )
            for timed in replay.graphs.values()
            for each in timed.samples(replay.least, fit)
        ]
        replay.note(disturbances + caveats.explain(replay.samples, fit))


def measure(
    subjects: Sequence[Subject], budget: float, lengths: Sequence[int] = ALL_LENGTHS
) -> list[Replay]:
    replays = prepare(subjects)
    sample(replays, budget, lengths)
    return replays


def default_budget(subjects: Sequence[Subject]) -> float:
    return 1.5 + 1.5 * len(subjects)
