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
from tailcost.jit.listing import in_order_of_interest
from tailcost.replay import Replay, unchanged_graphs
from tailcost.replay.caveats import forbids_verdict
from tailcost.results import Run, steadiness, subject
from tailcost.results.case import Case
from tailcost.results.cpu import arch_name
from tailcost.results.figures import Row
from tailcost.results.graph import Graph
from tailcost.results.records import Samples
from tailcost.results.subject import Subject

MIN_RUNS = 3
HIGHER_IS_BETTER = {"Gbit/s", "Mpps"}
PERF_COUNTS = {"instructions", "misses"}  # the units of tailcall_counters that are not times

# Only a time or a rate is "faster" or "slower". A count is "more" or "fewer".
Verdict = Literal["same", "faster", "slower", "unsure", "more", "fewer"]


@dataclass(frozen=True)
class Rules:
    """The user's choices on how to compare."""

    threshold: float = 5  # percent
    every_row: bool = False  # and not only the headline ones
    any_order: bool = False  # judge native runs even if the sides did not take turns
    trust_same_code: bool = False  # a row whose code is the same is "same" without a test
    only_jit: bool = False  # nothing but the JIT differs, so that holds for native times too
    no_replay: bool = False  # run no captured code, and let counts set the exit status


@dataclass
class Change:
    """One row of a comparison."""

    row: Row
    difference: stats.Difference  # without an interval if it could not be tested
    n: str  # the number of samples, in words
    verdict: Verdict = "unsure"
    scale: float = 0  # what the threshold is a percentage of, if not of A
    caveat: str = ""
    same_code: bool = False
    per_call: bool = False  # the figure is the share of one tail call
    decides: bool = True  # it can set the exit status, as a count does only under --no-replay
    looks_slower: bool = False  # it is unchecked, and would otherwise be slower
    case: Case = field(default_factory=lambda: Case("", ""))

    @property
    def is_exact(self) -> bool:
        return self.row.source == "insns"

    @property
    def is_count(self) -> bool:
        """Whether it counts instructions or other events, and so says nothing about speed."""
        return self.is_exact or self.row.unit in PERF_COUNTS

    @property
    def unchecked(self) -> bool:
        """Whether its caveat rules out a verdict. It then stays "unsure"."""
        return forbids_verdict(self.caveat)

    @property
    def is_regression(self) -> bool:
        return self.decides and self.verdict in {"slower", "more"}

    def percent_of(self, shift: float) -> float | None:
        """Return a shift as a percentage of A, or None if A is zero and the shift is not."""
        a = self.difference.a
        return 100 * shift / abs(a) if a else None if shift else 0

    @property
    def percent(self) -> float | None:
        return self.percent_of(self.difference.b - self.difference.a)

    @property
    def direction(self) -> Verdict:
        """The verdict that the row gets if its change is real."""
        grew = self.difference.b > self.difference.a
        if self.is_count:
            return "more" if grew else "fewer"
        return "faster" if grew == (self.row.unit in HIGHER_IS_BETTER) else "slower"

    def exceeds(self, percent: float, shift: float | None = None) -> bool:
        """Whether the change, or the given shift, is above a threshold in either direction."""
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
    def has_regression(self) -> bool:
        return any(change.is_regression for change in self.changes)


def _caveat(samples: Iterable[Samples]) -> str:
    """Pick the caveat that a row shows. One that rules out a verdict comes first."""
    return max((each.caveat for each in samples if each.caveat), key=forbids_verdict, default="")


def _shared(
    a: Iterable[Run], b: Iterable[Run], source: str, rules: Rules
) -> list[tuple[Row, list[Samples], list[Samples]]]:
    """Return the rows of one source that both sides have, with their samples run by run."""
    sides: dict[Row, tuple[list[Samples], list[Samples]]] = defaultdict(lambda: ([], []))
    for side, runs in enumerate((a, b)):
        for samples in (samples for run in runs for samples in run.all(Samples)):
            if samples.source == source and (samples.headline or rules.every_row):
                sides[Row.of(samples)][side].append(samples)
    return [(row, old, new) for row, (old, new) in sides.items() if old and new]


def _native_obstacle(a: Subject, b: Subject, rules: Rules) -> str:
    """Say why the sides' native figures cannot be tested. Empty if they can, or are absent."""
    shared = _shared(a.runs, b.runs, "native", rules)
    if not shared:
        return ""
    if all(min(len(old), len(new)) < MIN_RUNS for _, old, new in shared):
        return f"A verdict on native figures needs {MIN_RUNS} or more runs of each side."
    old, new = (sorted(run.facts.date for run in side.runs) for side in (a, b))
    if (old[-1] < new[0] or new[-1] < old[0]) and not rules.any_order:
        return "The native runs did not take turns, so drift could pass for a change (--any-order)."
    return ""


def native_times_decide(a: Subject, b: Subject, rules: Rules) -> bool:
    """Whether the sides' own times can give a verdict, so that it needs no replay."""
    units = {row.unit for row, _, _ in _shared(a.runs, b.runs, "native", rules)}
    return bool(units - PERF_COUNTS) and not _native_obstacle(a, b, rules)


def _scale(case: Case, value: float, runs: Sequence[Run], source: str, side: Subject) -> float:
    """Return what the threshold is a percentage of for a difference of two runs, or else 0."""
    for graph in side.graphs.values():
        for delta in (delta for delta in graph.deltas if graph.case_of(delta) == case):
            whole = graph.case_of(graph.entries[delta.a])
            name = whole.name
            wholes = (
                statistics.median(samples.values)
                for run in runs
                for samples in run.all(Samples)
                if (samples.case, samples.source) == (name, source) and samples.fields == whole
            )
            time = next(wholes, None) if whole.length is None else None
            return stats.scale_of_difference(value, delta.divisor, time)
    return 0


def _native(a: Subject, b: Subject, rules: Rules) -> list[Change]:
    testable = not _native_obstacle(a, b, rules)
    changes = []
    for row, old, new in _shared(a.runs, b.runs, "native", rules):
        runs_a, runs_b = ([statistics.median(s.values) for s in side] for side in (old, new))
        if testable and min(len(old), len(new)) >= MIN_RUNS:
            difference = stats.unpaired(runs_a, runs_b, old[0].resolution)
        else:
            difference = stats.Difference(statistics.fmean(runs_a), statistics.fmean(runs_b))
        changes.append(
            Change(
                row,
                difference,
                f"{len(old)}+{len(new)} runs",
                scale=_scale(old[0].fields, difference.a, a.runs, "native", a),
                caveat=_caveat([*old, *new]),
                per_call=old[0].fields.is_per_call,
                case=old[0].fields,
                decides=rules.no_replay or row.unit not in PERF_COUNTS,
            )
        )
    return changes


def same_code(a: Replay, b: Replay) -> set[str]:
    """Name the graphs that differ in nothing but their addresses."""
    return {
        name
        for name, timed in a.graphs.items()
        if name in b.graphs and timed.plan.has_code_of(b.graphs[name].plan)
    }


def graph_names(graphs: Iterable[Graph]) -> dict[tuple[str, str, str], str]:
    """Map the first three fields of each Row to the name of the graph that it comes from."""
    return {
        (graph.test, graph.case_of(timed_case).name, graph.prog_type): graph.name
        for graph in graphs
        for timed_case in (*graph.entries, *graph.deltas)
    }


def _replayed(a: Replay, b: Replay, rules: Rules) -> list[Change]:
    same = same_code(a, b) if rules.trust_same_code else set()
    graphs = graph_names(a.subject.graphs.values())
    changes, runs = [], [a.as_run()]
    for row, (old,), (new,) in _shared(runs, [b.as_run()], "replay", rules):
        difference = stats.paired(old.values, new.values)
        changes.append(
            Change(
                row,
                difference,
                f"{len(old.values)} processes",
                scale=_scale(old.fields, difference.a, runs, "replay", a.subject),
                caveat=_caveat([old, new]),
                per_call=old.fields.is_per_call and old.jump is not None,
                case=old.fields,
                same_code=graphs.get(row[:3]) in same,
            )
        )
    return changes


def _counted(a: Subject, b: Subject, rules: Rules, *, decide: bool) -> list[Change]:
    """Compare the exact instruction counts. The threshold applies only where they decide."""
    changes = []
    for row, old, new in _shared(a.runs, b.runs, "insns", rules):
        counts = [min(min(samples.values) for samples in side) for side in (old, new)]
        difference = stats.Difference(counts[0], counts[1])
        caveat = _caveat([*old, *new])
        change = Change(row, difference, "", caveat=caveat, decides=decide, case=old[0].fields)
        changed = change.exceeds(rules.threshold if decide else 0)
        change.verdict = change.direction if changed else "same"
        changes.append(change)
    return changes


def _check_against_stored_times(a: Subject, b: Subject, counted: Sequence[Change]) -> list[str]:
    """Mark each count whose time in the files moved the other way, and return a warning on them."""
    old, new = (
        {(f.row[:3], f.cpu): f for f in side.figures if f.row.unit == "ns"} for side in (a, b)
    )
    contradicted = False
    for change in counted:
        for place in (place for place in old.keys() & new.keys() if place[0] == change.row[:3]):
            time = Change(old[place].row, stats.Difference(old[place].value, new[place].value), "")
            agrees = (change.verdict, time.direction) in {("more", "slower"), ("fewer", "faster")}
            if time.exceeds(100 * (steadiness.UNSTEADY - 1)) and not agrees:
                change.caveat = f"stored time: {time.percent or 0:+.0f}%"
                contradicted = True
    warning = "Warning: the times stored in these files contradict the counts. Let replay decide."
    return [warning] if contradicted else []


def judge(changes: Sequence[Change], threshold: float) -> None:
    """Set the verdict of each sampled row. They are tested together, to limit false alarms."""
    for change in changes:
        if change.same_code and not change.unchecked:
            change.verdict = "same"
    tested = [change for change in changes if change.difference.interval and not change.same_code]
    passes = stats.significant([change.difference.p for change in tested])
    for change, significant in zip(tested, passes, strict=True):
        low, high = change.difference.interval or (0, 0)
        verdict: Verdict
        if change.exceeds(threshold):
            verdict = change.direction if significant and low * high > 0 else "unsure"
        else:
            verdict = "unsure" if change.exceeds(2 * threshold, max(-low, high)) else "same"
        change.verdict = "unsure" if change.unchecked else verdict
        change.looks_slower = change.unchecked and verdict == "slower"


def _differences_in_set_up(a: Subject, b: Subject, *, timed_natively: bool) -> list[str]:
    """Warn of whatever else differs between the sides, and could pass for a change."""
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
    """Return each graph's bytes of code in A and B, for the program that the JIT diff shows."""
    sizes, others = [], b.graphs
    for name, graph in a.graphs.items():
        if name in others and graph.has_code and others[name].has_code:
            old, new = (
                sum(f.end - f.start for f in g.programs[in_order_of_interest(g)[0]].functions)
                for g in (graph, others[name])
            )
            sizes.append((graph.title, old, new))
    return sizes


def sampled_changes(
    a: Subject, b: Subject, replays: Sequence[Replay], rules: Rules
) -> list[Change]:
    """Judge the native and the replayed rows. replays is as for compare()."""
    changes = _native(a, b, rules)
    if changes and rules.only_jit:
        same = graph_names(unchanged_graphs(a, b))
        for change in changes:
            change.same_code = change.row[:3] in same
    if replays:
        changes += _replayed(replays[0], replays[1], rules)
    judge(changes, rules.threshold)
    return changes


def require_one_arch(a: Subject, b: Subject) -> None:
    if a.facts.arch != b.facts.arch:
        first, second = arch_name(a.facts.arch), arch_name(b.facts.arch)
        raise TailcostError(
            f"{a.name} is for {first} and {b.name} for {second}. "
            "Figures of two architectures are not compared; `tailcost show` lists both."
        )


def compare(a: Subject, b: Subject, replays: Sequence[Replay], rules: Rules) -> Comparison:
    """Judge every row that A and B share. replays holds both, sampled together, or is empty."""
    require_one_arch(a, b)
    sampled = sampled_changes(a, b, replays, rules)
    timed = any(not change.is_count for change in sampled)
    counted = _counted(a, b, rules, decide=rules.no_replay and not timed)
    result = Comparison(a, b, counted + sampled, sizes=_sizes(a, b))
    if not result.changes:
        raise TailcostError(f"{a.name} and {b.name} have no figure of one source in common.")

    natively = any(change.row.source == "native" for change in sampled)
    result.remarks = _differences_in_set_up(a, b, timed_natively=natively)
    result.remarks += filter(None, [_native_obstacle(a, b, rules)])
    if not timed:
        result.remarks.append("No verdict on speed: nothing was timed. Counts are blind to stalls.")
        result.remarks += _check_against_stored_times(a, b, counted)
    if replays:
        old, new = ([*each.refusals, *each.remarks] for each in replays)
        for text in dict.fromkeys(old + new):
            sides = " and ".join(s for s, own in zip("AB", (old, new), strict=True) if text in own)
            result.remarks.append(f"{sides}: {text}")
        result.replay_cpu = str(replays[0].facts.processor)
    return result


def pair_up(a: Sequence[Subject], b: Sequence[Subject]) -> list[tuple[Subject, Subject]]:
    """Match the subjects of A with those of B: a single pair, or one for each retpoline mode."""
    if len(a) == len(b) == 1:
        return [(a[0], b[0])]
    old, new = ({each.facts.label: each for each in side} for side in (a, b))
    if old.keys() == new.keys() and len(old) == len(a) == len(b):
        return [(old[label], new[label]) for label in old]
    name, side = ("A", a) if len(a) > 1 else ("B", b)
    names = textwrap.shorten(", ".join(each.name for each in side), 200, placeholder=" ...")
    raise TailcostError(f"{name} holds {len(side)} kernels or set-ups: {names}. Give one of them.")
