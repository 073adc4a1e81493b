# SPDX-License-Identifier: GPL-2.0
"""Times captured JIT output on this CPU."""

import platform
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from msgspec import structs

from tailcost.errors import TailcostError
from tailcost.replay import caveats, plan, rivals, runner
from tailcost.replay.allocator import allocator_of
from tailcost.replay.fit import Fit
from tailcost.replay.timed import Timed
from tailcost.replay.vet import BrokenError, CannotReplayError
from tailcost.results import Run, steadiness
from tailcost.results.cpu import Cpu, arch_name
from tailcost.results.fields import Record
from tailcost.results.graph import Graph
from tailcost.results.mitigations import Defences
from tailcost.results.records import End, Note, Reference, ReplayFacts, Samples
from tailcost.results.subject import Subject

SUMMARIES = {"per_call": 33, "per_call_4": 4}
ALL_LENGTHS = tuple(range(34))
SUMMARY_LENGTHS = (0, *SUMMARIES.values())
COMPARISON_BUDGET = 4  # seconds
LEAST_BUDGET, BUDGET_PER_GRAPH = 1.2, 0.08  # seconds, by default
FEW_SLOW_LOADS = 0.2  # a share of them that an interrupt or a shared core may explain
MAX_SUBJECTS = 100
MAX_GRAPHS = 2000


@dataclass(eq=False)
class Replay:
    """The replay of one subject. Equal indices in two subjects' samples are the same process."""

    subject: Subject
    facts: ReplayFacts
    samples: list[Samples] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    broken: bool = False
    graphs: dict[str, Timed] = field(default_factory=dict)  # by name; none that was refused
    refused: dict[str, str] = field(default_factory=dict)  # the reason, by the graph's name
    least: runner.Least = runner.UNKNOWN

    @property
    def remarks(self) -> list[str]:
        return self.notes + steadiness.explain(self.samples)

    def lacking_own_core(self) -> list[str]:
        """The names of the graphs whose figures still hold processes that shared their core."""
        return [name for name, timed in self.graphs.items() if timed.lacks_own_core(self.least)]

    def records(self) -> list[Record]:
        notes = [Note("replay", text) for text in (*self.refusals, *self.notes)]
        return [self.facts, *self.samples, *self._reference(), *notes, End()]

    def _reference(self) -> list[Reference]:
        usual = [t.usual_reference(self.least) for t in self.graphs.values() if t.references]
        return [Reference("replay", usual, self.least.jumps)] if usual and min(usual) > 0 else []

    def as_run(self) -> Run:
        first = self.subject.runs[0]
        return Run(first.path, first.facts, self.records())

    def as_subject(self) -> Subject:
        """Make a subject of the new times and the counts that the old one had."""
        first = self.subject.runs[0]
        counts = [s for run in self.subject.runs for s in run.all(Samples) if s.source == "insns"]
        run = Run(first.path, first.facts, [*counts, self.facts, *self.samples])
        return Subject(self.subject.name, [run])

    def refuse(self, names: str, error: CannotReplayError) -> None:
        self.refusals.append(f"{names} not replayed: {error}.")
        self.broken |= isinstance(error, BrokenError)

    def note(self, texts: Sequence[str]) -> None:
        """Add remarks. One replaces an earlier one that starts with the same words and a colon."""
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


def unchanged_graphs(a: Subject, b: Subject) -> list[Graph]:
    """Return A's graphs that differ from B's in nothing but their addresses. None is run."""
    old, new = a.graphs, b.graphs
    allocators = allocator_of(old.values()), allocator_of(new.values())
    found = []
    for name in old.keys() & new.keys():
        with suppress(CannotReplayError):
            ours, _ = plan.prepare(old[name], allocators[0])
            theirs, _ = plan.prepare(new[name], allocators[1])
            found += [old[name]] * ours.has_code_of(theirs)
    return found


def _with_same_code(graphs: Sequence[Timed], lengths: Collection[int]) -> list[list[Timed]]:
    """Sort graphs into groups whose plans are equal, so that one time is true of them all."""
    groups: dict[bytes, list[Timed]] = defaultdict(list)
    for timed in graphs:
        groups[b"".join(map(bytes, timed.plans(timed.entries(lengths))))].append(timed)
    return list(groups.values())


def _conclude(replay: Replay) -> None:
    """Make a replay's samples and notes anew, from all of its processes so far."""
    if not replay.graphs:
        return
    cpu = replay.facts.processor
    fit = Fit(replay.subject.facts, cpu, Defences.of_this_machine())
    replay.samples = [
        structs.replace(each, caveat=caveats.weightiest(each, replay.subject, cpu))
        for timed in replay.graphs.values()
        for each in timed.samples(replay.least, fit)
    ]
    slow = [
        f"{timed.graph.title}: {timed.nr_slow} of {timed.nr_loads} loads landed where their code "
        "is slow, and are left out."
        for timed in replay.graphs.values()
        if timed.nr_slow > FEW_SLOW_LOADS * timed.nr_loads
    ]
    replay.note([*slow, *caveats.explain(replay.samples, fit)])


def _add_processes(
    replays: Sequence[Replay],
    budget: float,
    lengths: Collection[int],
    only: Collection[Timed] | None,
    *,
    same_code_once: bool,
) -> None:
    graphs = [timed for each in replays for timed in each.graphs.values()]
    graphs = [timed for timed in graphs if only is None or timed in only]
    if not graphs:
        return
    groups = _with_same_code(graphs, lengths) if same_code_once else [[each] for each in graphs]
    entries = [group[0].entries(lengths) for group in groups]
    copies = [group[0].plans(own) for group, own in zip(groups, entries, strict=True)]
    watch = rivals.Watch()
    try:
        least = max(each.least for each in replays)
        processes = runner.sample([plan for own in copies for plan in own], budget, least)
    except BrokenError as error:
        raise TailcostError(f"the replayed code went wrong: {error}.") from error
    disturbances = watch.remarks(sum(process.preempted for process in processes))

    for process in processes:
        by_plan = iter(process.by_plan)
        for group, numbers, own in zip(groups, entries, copies, strict=True):
            times = np.hstack([next(by_plan) for _ in own])
            for timed in group:
                timed.add(numbers, times, process.reference)
    for replay in (each for each in replays if each.graphs):
        replay.least = min(process.least for process in processes)
        replay.note(disturbances)


def sample(
    replays: Sequence[Replay],
    budget: float,
    lengths: Collection[int] = ALL_LENGTHS,
    only: Collection[Timed] | None = None,
) -> None:
    """Add samples for about budget seconds, in which all the graphs take turns."""
    _add_processes(replays, budget, lengths, only, same_code_once=False)
    for replay in replays:
        _conclude(replay)


def _imprecise(replays: Sequence[Replay]) -> set[Timed]:
    """Return the graphs that need more samples, with their namesakes: two kernels are compared
    process by process."""
    names = {
        name
        for each in replays
        for name, timed in each.graphs.items()
        if not timed.is_precise(each.least)
    }
    return {timed for each in replays for name, timed in each.graphs.items() if name in names}


def measure(
    subjects: Sequence[Subject], budget: float | None = None, lengths: Sequence[int] = ALL_LENGTHS
) -> list[Replay]:
    """Time every graph for a third of the budget, and give the rest to the headline figures that
    are not precise. Those need only three points of a curve, so their processes are short.

    Code that several kernels have in common is timed once. The default budget follows the amount
    of different code.
    """
    replays = prepare(subjects)
    graphs = [timed for each in replays for timed in each.graphs.values()]
    budget = budget or LEAST_BUDGET + BUDGET_PER_GRAPH * len(_with_same_code(graphs, lengths))
    deadline = time.monotonic() + budget
    _add_processes(replays, budget / 3, lengths, only=None, same_code_once=True)
    while (left := deadline - time.monotonic()) > budget / 8 and (rest := _imprecise(replays)):
        _add_processes(replays, min(left, budget / 3), lengths=(), only=rest, same_code_once=True)
    for replay in replays:
        _conclude(replay)
    return replays
