# SPDX-License-Identifier: GPL-2.0
"""Says row by row whether B differs from A. docs/method.md gives the rules."""

import statistics
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tailcost import stats
from tailcost.errors import TailcostError
from tailcost.jit.hop import in_order_of_interest
from tailcost.replay import Replay
from tailcost.replay.caveats import BLIND
from tailcost.results import Run, steadiness, subject
from tailcost.results.case import Case
from tailcost.results.figures import COST_TEST, Row
from tailcost.results.records import Samples
from tailcost.results.subject import Subject

MIN_RUNS = 3
HIGHER_IS_BETTER = {"Gbit/s", "Mpps"}

SMALL_PART = 0.1  # of a run
SHORTEST = 6  # ns. The default threshold of this is about a cycle, and a run is no finer than that

# "more" and "fewer" are for exact counts that a time stands beside.
Verdict = Literal["same", "faster", "slower", "unsure", "more", "fewer"]


@dataclass(frozen=True)
class Rules:
    threshold: float = 5  # percent
    every_row: bool = False
    any_order: bool = False
    trust_same_code: bool = False  # a row whose code is the same is "same" without a test


@dataclass
class Change:
    row: Row
    difference: stats.Difference  # without an interval if it could not be tested
    n: str
    verdict: Verdict = "unsure"
    scale: float = 0  # what the threshold is a percentage of, if not of A
    caveat: str = ""
    same_code: bool = False
    per_call: bool = False  # the figure is the share of one tail call

    def percent_of(self, shift: float) -> float | None:
        a = self.difference.a
        return 100 * shift / abs(a) if a else None if shift else 0

    @property
    def percent(self) -> float | None:
        return self.percent_of(self.difference.b - self.difference.a)

    @property
    def direction(self) -> Verdict:
        grew = self.difference.b > self.difference.a
        return "faster" if grew == (self.row.unit in HIGHER_IS_BETTER) else "slower"

    def exceeds(self, percent: float, shift: float | None = None) -> bool:
        shift = self.difference.b - self.difference.a if shift is None else shift
        return 100 * abs(shift) > percent * (self.scale or abs(self.difference.a))


@dataclass
class Comparison:
    a: Subject
    b: Subject
    changes: list[Change] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    replay_cpu: str = ""
    sizes: list[tuple[str, int, int]] = field(default_factory=list)  # graph, and bytes in A and B

    @property
    def slower(self) -> bool:
        return any(change.verdict == "slower" for change in self.changes)


def _shared(
    a: Iterable[Run], b: Iterable[Run], source: str, rules: Rules
) -> list[tuple[Row, list[Samples], list[Samples]]]:
    """The rows of one source that both sides have, with their samples run by run."""
    sides: dict[Row, tuple[list[Samples], list[Samples]]] = defaultdict(lambda: ([], []))
    for side, runs in enumerate((a, b)):
        for samples in (samples for run in runs for samples in run.all(Samples)):
            if samples.source == source and (samples.headline or rules.every_row):
                sides[Row.of(samples)][side].append(samples)
    return [(row, old, new) for row, (old, new) in sides.items() if old and new]


def native_obstacle(a: Subject, b: Subject, rules: Rules) -> str | None:
    """Why the sides' own times cannot give a verdict. Empty if they have none."""
    shared = _shared(a.runs, b.runs, "native", rules)
    if not shared:
        return ""
    if all(min(len(old), len(new)) < MIN_RUNS for _, old, new in shared):
        return f"A verdict on native figures needs {MIN_RUNS} or more runs of each side."
    old, new = (sorted(run.facts.date for run in side.runs) for side in (a, b))
    if (old[-1] < new[0] or new[-1] < old[0]) and not rules.any_order:
        return "The native runs did not take turns, so drift could pass for a change (--any-order)."
    return None


def _scale(case: Case, value: float, runs: Sequence[Run], source: str, side: Subject) -> float:
    """What a delta is judged against, where its own size is too fine a measure.

    A small difference of two long runs is judged against the run, like the runs are.
    """
    for graph in side.graphs.values():
        for delta in (delta for delta in graph.deltas if graph.case_of(delta) == case):
            whole = graph.case_of(graph.entries[delta.a])
            name = whole.name
            shares = [
                statistics.median(samples.values) / delta.divisor
                for run in runs
                for samples in run.all(Samples)
                if (samples.case, samples.source) == (name, source) and samples.fields == whole
            ]
            if shares and whole.length is None and abs(value) < SMALL_PART * shares[0]:
                return shares[0]
            return max(abs(value), SHORTEST / delta.divisor)
    return 0


def _native(a: Subject, b: Subject, rules: Rules) -> list[Change]:
    testable = native_obstacle(a, b, rules) is None
    changes = []
    for row, old, new in _shared(a.runs, b.runs, "native", rules):
        runs_a, runs_b = ([statistics.median(s.values) for s in side] for side in (old, new))
        if testable and min(len(old), len(new)) >= MIN_RUNS:
            difference = stats.unpaired(runs_a, runs_b, old[0].resolution)
        else:
            difference = stats.Difference(statistics.fmean(runs_a), statistics.fmean(runs_b))
        scale = _scale(old[0].fields, difference.a, a.runs, "native", a)
        n, per_call = f"{len(old)}+{len(new)} runs", old[0].fields.is_per_call
        changes.append(Change(row, difference, n, scale=scale, per_call=per_call))
    return changes


def same_code(a: Replay, b: Replay) -> set[str]:
    """The graphs that differ in nothing but their addresses."""
    return {
        name
        for name, timed in a.graphs.items()
        if name in b.graphs and timed.plan == b.graphs[name].plan
    }


def graph_names(replay: Replay) -> dict[tuple[str, str, str], str]:
    """By the test, case and program type of each of their figures, as a Row starts."""
    return {
        (graph.test, graph.case_of(figured).name, graph.prog_type): graph.name
        for graph in (timed.graph for timed in replay.graphs.values())
        for figured in (*graph.entries, *graph.deltas)
    }


def _replayed(a: Replay, b: Replay, rules: Rules) -> list[Change]:
    same, graphs = same_code(a, b) if rules.trust_same_code else set(), graph_names(a)
    changes, runs = [], [a.as_run()]
    for row, (old,), (new,) in _shared(runs, [b.as_run()], "replay", rules):
        difference = stats.paired(old.values, new.values)
        changes.append(
            Change(
                row,
                difference,
                f"{len(old.values)} processes",
                scale=_scale(old.fields, difference.a, runs, "replay", a.subject),
                caveat=BLIND if BLIND in {old.caveat, new.caveat} else old.caveat or new.caveat,
                per_call=old.fields.is_per_call and old.jump is not None,
                same_code=graphs.get(row[:3]) in same,
            )
        )
    return changes


def _counted(a: Subject, b: Subject, rules: Rules, timed: set[str]) -> list[Change]:
    """More instructions need not be slower, so counts decide only for a call with no time."""
    changes = []
    for row, *sides in _shared(a.runs, b.runs, "insns", rules):
        old, new = (min(min(samples.values) for samples in side) for side in sides)
        change = Change(row, stats.Difference(old, new), "")
        decides = not timed or (row.test == COST_TEST and row.case not in timed)
        if old == new or (decides and not change.exceeds(rules.threshold)):
            change.verdict = "same"
        elif decides:
            change.verdict = change.direction
        else:
            change.verdict = "more" if new > old else "fewer"
        changes.append(change)
    return changes


def _doubt_counts(a: Subject, b: Subject, counted: Sequence[Change]) -> list[str]:
    """Where counts decide, hold them against the times that the files already have."""
    old, new = (
        {(f.row[:3], f.cpu): f for f in side.figures if f.row.unit == "ns"} for side in (a, b)
    )
    for change in counted:
        for place in (place for place in old.keys() & new.keys() if place[0] == change.row[:3]):
            stored = Change(
                old[place].row, stats.Difference(old[place].value, new[place].value), ""
            )
            if (
                stored.exceeds(100 * (steadiness.UNSTEADY - 1))
                and stored.direction != change.verdict
            ):
                change.caveat = f"stored time: {stored.percent or 0:+.0f}%"
    remarks = ["No time was taken, so the counts decide. They are blind to stalls."]
    if any(change.caveat for change in counted):
        remarks.append(
            "Warning: the times stored in these files contradict the counts. Let replay decide."
        )
    return remarks


def judge(changes: Sequence[Change], threshold: float) -> None:
    for change in changes:
        if change.same_code:
            change.verdict = "same"
    tested = [change for change in changes if change.difference.interval and not change.same_code]
    passes = stats.significant([change.difference.p for change in tested])
    for change, significant in zip(tested, passes, strict=True):
        low, high = change.difference.interval or (0, 0)
        if change.exceeds(threshold):
            certain = significant and low * high > 0 and change.caveat != BLIND
            change.verdict = change.direction if certain else "unsure"
        else:
            too_wide = change.exceeds(2 * threshold, max(-low, high))
            change.verdict = "unsure" if too_wide else "same"


def _differences_in_set_up(a: Subject, b: Subject, *, timed_natively: bool) -> list[str]:
    remarks = []
    cpu_a, cpu_b = a.processor("native"), b.processor("native")
    if timed_natively and not cpu_a.may_be(cpu_b):
        remarks.append(f"Warning: A ran on the CPU {cpu_a}, and B on {cpu_b}.")
    old, new = a.facts.mitigations, b.facts.mitigations
    if differing := [name for name in old if old[name] != new.get(name, old[name])]:
        remarks.append(f"Warning: the sides differ in their mitigations: {', '.join(differing)}.")
    if a.facts.bpf_stats != b.facts.bpf_stats:
        remarks.append("Warning: BPF run-time stats were on for one side only.")
    elif differing := sorted(
        {*subject.unusual_settings(a.facts)} ^ {*subject.unusual_settings(b.facts)}
    ):
        remarks.append(f"Warning: only one side has {', '.join(differing)}.")
    if timed_natively:
        remarks += [f"Warning: {text}" for text in steadiness.between([*a.runs, *b.runs])]
    return remarks


def _sizes(a: Subject, b: Subject) -> list[tuple[str, int, int]]:
    """Of the program that the JIT diff shows."""
    sizes, others = [], b.graphs
    for name, graph in a.graphs.items():
        if name in others and graph.has_code and others[name].has_code:
            old, new = (
                sum(f.end - f.start for f in g.programs[in_order_of_interest(g)[0]].functions)
                for g in (graph, others[name])
            )
            sizes.append((graph.title, old, new))
    return sizes


def timed_changes(a: Subject, b: Subject, replays: Sequence[Replay], rules: Rules) -> list[Change]:
    """replays holds both sides from one run, or nothing."""
    changes = _native(a, b, rules) + (_replayed(replays[0], replays[1], rules) if replays else [])
    judge(changes, rules.threshold)
    return changes


def compare(a: Subject, b: Subject, replays: Sequence[Replay], rules: Rules) -> Comparison:
    times = timed_changes(a, b, replays, rules)
    timed = {change.row.case for change in times if change.difference.interval}
    counted = _counted(a, b, rules, timed)
    result = Comparison(a, b, counted + times, sizes=_sizes(a, b))
    if not result.changes:
        raise TailcostError(f"{a.name} and {b.name} have no figure of one source in common.")

    natively = any(change.row.source == "native" for change in times)
    result.remarks = _differences_in_set_up(a, b, timed_natively=natively)
    result.remarks += filter(None, [native_obstacle(a, b, rules)])
    if counted and not timed:
        result.remarks += _doubt_counts(a, b, counted)
    elif any(change.verdict in {"more", "fewer"} for change in counted):
        result.remarks.append("More instructions need not be slower, so only times get a verdict.")
    if replays:
        old, new = ([*each.refusals, *each.remarks] for each in replays)
        for text in dict.fromkeys(old + new):
            sides = " and ".join(s for s, own in zip("AB", (old, new), strict=True) if text in own)
            result.remarks.append(f"{sides}: {text}")
        result.replay_cpu = str(replays[0].facts.processor)
    return result


def pair_up(a: Sequence[Subject], b: Sequence[Subject]) -> list[tuple[Subject, Subject]]:
    """Sides that hold one kernel in several modes are compared mode by mode."""
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    old, new = ({each.facts.label: each for each in side} for side in (a, b))
    if old.keys() == new.keys() and len(old) == len(a) == len(b):
        return [(old[label], new[label]) for label in old]
    name, side = ("A", a) if len(a) > 1 else ("B", b)
    names = textwrap.shorten(", ".join(each.name for each in side), 200, placeholder=" ...")
    raise TailcostError(f"{name} holds {len(side)} kernels or set-ups: {names}. Give one of them.")
