# SPDX-License-Identifier: GPL-2.0
"""Judges whether B differs from A. docs/method.md gives the rules."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tailcost import stats
from tailcost.errors import TailcostError
from tailcost.replay import Replay
from tailcost.results import Run
from tailcost.results.figures import COST_TEST, Row
from tailcost.results.records import Samples
from tailcost.results.subject import Subject

MIN_RUNS = 3
HIGHER_IS_BETTER = {"Gbit/s", "Mpps"}

Verdict = Literal["same", "faster", "slower", "unsure"]


@dataclass(frozen=True)
class Rules:
    threshold: float = 5  # percent
    every_row: bool = False
    any_order: bool = False


@dataclass
class Change:
    row: Row
    difference: stats.Difference  # without an interval if it could not be tested
    n: str
    verdict: Verdict = "unsure"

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
        return 100 * abs(shift) > percent * abs(self.difference.a)


@dataclass
class Comparison:
    a: Subject
    b: Subject
    changes: list[Change] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    replay_cpu: str = ""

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


def _native(a: Subject, b: Subject, rules: Rules) -> list[Change]:
    testable = native_obstacle(a, b, rules) is None
    changes = []
    for row, old, new in _shared(a.runs, b.runs, "native", rules):
        runs_a, runs_b = ([statistics.median(s.values) for s in side] for side in (old, new))
        if testable and min(len(old), len(new)) >= MIN_RUNS:
            difference = stats.unpaired(runs_a, runs_b, old[0].resolution)
        else:
            difference = stats.Difference(statistics.fmean(runs_a), statistics.fmean(runs_b))
        changes.append(Change(row, difference, f"{len(old)}+{len(new)} runs"))
    return changes


def _replayed(a: Replay, b: Replay, rules: Rules) -> list[Change]:
    return [
        Change(row, stats.paired(old.values, new.values), f"{len(old.values)} loads")
        for row, (old,), (new,) in _shared([a.as_run()], [b.as_run()], "replay", rules)
    ]


def _counted(a: Subject, b: Subject, rules: Rules, timed: set[str]) -> list[Change]:
    """More instructions need not be slower, so counts decide only for a call with no time."""
    changes = []
    for row, *sides in _shared(a.runs, b.runs, "insns", rules):
        old, new = (min(min(samples.values) for samples in side) for side in sides)
        change = Change(row, stats.Difference(old, new), "")
        if not change.exceeds(rules.threshold):
            change.verdict = "same"
        elif not timed or (row.test == COST_TEST and row.case not in timed):
            change.verdict = change.direction
        changes.append(change)
    return changes


def judge(changes: Sequence[Change], threshold: float) -> None:
    tested = [change for change in changes if change.difference.interval]
    passes = stats.significant([change.difference.p for change in tested])
    for change, significant in zip(tested, passes, strict=True):
        low, high = change.difference.interval or (0, 0)
        if change.exceeds(threshold):
            change.verdict = change.direction if significant and low * high > 0 else "unsure"
        else:
            too_wide = change.exceeds(2 * threshold, max(-low, high))
            change.verdict = "unsure" if too_wide else "same"


def _differences_in_set_up(a: Subject, b: Subject, *, timed_natively: bool) -> list[str]:
    remarks = []
    cpu_a, cpu_b = (f"{side.cpu('native')} {side.facts.generation}".strip() for side in (a, b))
    if cpu_a != cpu_b and timed_natively:
        remarks.append(f"Warning: A ran on the CPU {cpu_a}, and B on {cpu_b}.")
    old, new = a.facts.mitigations, b.facts.mitigations
    if differing := [name for name in old if old[name] != new.get(name, old[name])]:
        remarks.append(f"Warning: the sides differ in their mitigations: {', '.join(differing)}.")
    if a.facts.bpf_stats != b.facts.bpf_stats:
        remarks.append("Warning: BPF run-time stats were on for one side only.")
    return remarks


def compare(a: Subject, b: Subject, replays: Sequence[Replay], rules: Rules) -> Comparison:
    """replays holds both sides from one run, or nothing."""
    result = Comparison(a, b)
    native = _native(a, b, rules)
    replayed = _replayed(replays[0], replays[1], rules) if replays else []
    judge(native + replayed, rules.threshold)

    timed = {c.row.case for c in native + replayed if c.difference.interval}
    counted = _counted(a, b, rules, timed)
    result.changes = counted + native + replayed
    if not result.changes:
        raise TailcostError(f"{a.name} and {b.name} have no figure of one source in common.")

    result.remarks = _differences_in_set_up(a, b, timed_natively=bool(native))
    result.remarks += filter(None, [native_obstacle(a, b, rules)])
    if any(change.verdict == "unsure" for change in counted):
        result.remarks.append("More instructions need not be slower, so only times get a verdict.")
    for side, replay in zip("AB", replays, strict=False):
        result.remarks += [f"{side}: {text}" for text in (*replay.refusals, *replay.notes)]
        result.replay_cpu = replay.facts.cpu
    return result


def pair_up(a: Sequence[Subject], b: Sequence[Subject]) -> list[tuple[Subject, Subject]]:
    """Sides that hold one kernel in several modes are compared mode by mode."""
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    old, new = ({subject.facts.label: subject for subject in side} for side in (a, b))
    if old.keys() == new.keys() and len(old) == len(a) == len(b):
        return [(old[label], new[label]) for label in old]
    name, side = ("A", a) if len(a) > 1 else ("B", b)
    names = ", ".join(subject.name for subject in side[:4]) + ", ..." * (len(side) > 4)
    raise TailcostError(f"{name} holds {len(side)} kernels or set-ups: {names}. Give one of them.")
