# SPDX-License-Identifier: GPL-2.0
"""The rules that make a kernel ok, regressed or undecided against its base.

Every reason that a verdict gives, and the exit status of vmtest.sh, comes from decide().
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from tailcost.compare.changes import Change
from tailcost.suites import Crash, Suite


class State(Enum):
    """The values are the exit statuses that `git bisect run` reads as good, bad and skip."""

    OK = 0
    REGRESSED = 1
    UNDECIDED = 125


@dataclass(frozen=True)
class Evidence:
    suites: Sequence[tuple[Suite, Suite]]  # the base's, and the kernel's
    changes: Sequence[Change] = ()
    needs_times: bool = True  # False where nothing that ran measures anything
    untimed: Sequence[str] = ()  # what should have been timed and was not, each with the reason
    same_tree: bool = True  # the base is the same source, less a patch
    extra_mode: bool = False  # a second retpoline mode, which repeats only some of the rows


@dataclass(frozen=True)
class Decision:
    state: State
    reasons: Sequence[str] = ()  # for anything but OK, the most serious first
    remarks: Sequence[str] = ()  # worth knowing, but with no effect on the state
    broken: bool = False  # the tests alone rule out an ok, so speed is not judged


def some_of(names: Sequence[str], most: int = 3) -> str:
    """List the first few names, and count the rest."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _crashed(crash: Crash) -> str:
    if crash.at_work:
        return f"ran out of time while still busy in {crash.during or 'its boot'}: raise --timeout"
    return f"crashed in {crash.during}: {crash.what}" if crash.during else crash.what


def _base_got_past(base: Suite, name: str) -> bool:
    """Whether the base got through a test. One that it lacks counts if it ran to its end."""
    status = base.statuses.get(name) or base.statuses.get(name.partition("/")[0])
    return status != "FAIL" if status else not base.crash and not base.obstacle


def _breaks(base: Suite, ours: Suite, *, same_tree: bool) -> Iterator[str]:
    """Yield what the kernel does wrong and its base does not."""
    crash = ours.crash
    if crash and crash.during and not crash.at_work and _base_got_past(base, crash.during):
        yield f"the kernel {_crashed(crash)}"
    if failed := [name for name in ours.having("FAIL") if _base_got_past(base, name)]:
        # In another project's suite any one of them may matter, so each is named.
        yield f"{some_of(failed, len(failed) if ours.foreign else 3)} failed"
    if same_tree:
        yield from _differences(base, ours)


def _differences(base: Suite, ours: Suite) -> Iterator[str]:
    """Yield the tests that only the base can run, and the probes that find other behaviour."""
    failed = {name.partition("/")[0] for name in ours.having("FAIL")}
    skipped = (name for name in ours.having("SKIP") if name.partition("/")[0] not in failed)
    if lost := [name for name in skipped if base.statuses.get(name) == "OK"]:
        yield f"{some_of(lost)} passed on the base, and now cannot run"
    for name, value in ours.behaviours.items():
        if (before := base.behaviours.get(name, value)) != value:
            yield f'{name}: "{value}", where the base has "{before}"'


def _fail_on_both(base: Suite, ours: Suite) -> list[str]:
    return [name for name in ours.having("FAIL") if not _base_got_past(base, name)]


def _gaps(base: Suite, ours: Suite) -> Iterator[str]:
    """Yield the reasons why a suite cannot show that the kernel is sound."""
    if obstacle := ours.obstacle or base.obstacle:
        yield f"{ours.name} could not run: {obstacle}"
    elif ours.crash:
        yield f"{'both kernels' if base.crash else 'the kernel'} {_crashed(ours.crash)}"
    elif base.crash:
        yield f"the base {_crashed(base.crash)}"
    elif "OK" not in ours.statuses.values() and not ours.having("FAIL"):
        yield f"nothing of {ours.name} ran"
    elif ours.foreign and "OK" not in ours.statuses.values():
        yield f"nothing of {ours.name} passed"
    if (both := _fail_on_both(base, ours)) and not ours.foreign:
        yield f"{some_of(both)} failed on both kernels"


def _cases(changes: Iterable[Change]) -> str:
    return some_of(list(dict.fromkeys(change.row.case for change in changes)))


def _regressed_rows(evidence: Evidence) -> Iterator[str]:
    """Yield the times that got slower, and the counts that rose where counts decide."""
    rows = [change for change in evidence.changes if change.is_regression]
    rows.sort(key=lambda change: -abs(change.percent or 0))
    if times := [change for change in rows if not change.is_count]:
        yield f"{_cases(times)} got slower"
    for unit in dict.fromkeys(change.row.unit for change in rows if change.is_count):
        counts = (change for change in rows if change.row.unit == unit)
        yield f"more {'instructions' if unit == 'insns' else unit} in {_cases(counts)}"


def without_verdict(changes: Iterable[Change]) -> list[Change]:
    """Return the timed rows on which neither native times nor replay gave a verdict."""
    times = [change for change in changes if not change.is_count]
    settled = {change.row[:3] for change in times if change.verdict != "unsure"}
    return [change for change in times if change.row[:3] not in settled]


def _doubts_on_speed(evidence: Evidence) -> Iterator[str]:
    """Yield the reasons why the times cannot show that the kernel is as fast as its base.

    A row that replay cannot check is no such reason, unless it looks slower or there is no other.
    """
    if not evidence.needs_times:
        return
    yield from evidence.untimed
    times = [change for change in evidence.changes if not change.is_count]
    left = without_verdict(times)
    if unsure := [change for change in left if not change.unchecked]:
        yield f"the times of {_cases(unsure)} are unsure"
    elif suspects := [change for change in left if change.looks_slower]:
        yield f"replay finds a rise in {_cases(suspects)} but cannot judge it: {suspects[0].caveat}"
    elif times and len(left) == len(times) and not evidence.extra_mode:
        yield f"no row got a verdict on speed: {left[0].caveat}"
    elif not times and not evidence.untimed:
        yield "nothing was timed on both kernels"


def decide(evidence: Evidence) -> Decision:
    """Judge a kernel in one retpoline mode.

    A break outweighs a slowdown, and either outweighs what is not known.
    """
    breaks: list[str] = []
    gaps: list[str] = []
    remarks: list[str] = []
    for base, ours in evidence.suites:
        breaks += _breaks(base, ours, same_tree=evidence.same_tree)
        gaps += _gaps(base, ours)
        if not evidence.same_tree:
            remarks += _differences(base, ours)
        if ours.foreign and (both := _fail_on_both(base, ours)):
            remarks.append(f"{some_of(both, len(both))} failed on both kernels")
        gone = [name for name in base.having("OK") if name not in ours.statuses]
        if ours.foreign and gone and not ours.crash and not ours.obstacle:
            remarks.append(f"the patched tree no longer has {some_of(gone, len(gone))}")
    if not evidence.suites:
        gaps.append("no test ran")

    if breaks:
        return Decision(State.REGRESSED, breaks, remarks, broken=True)
    if rises := list(_regressed_rows(evidence)):
        return Decision(State.REGRESSED, rises, [*gaps, *remarks])
    if gaps:
        return Decision(State.UNDECIDED, gaps, remarks, broken=True)
    if doubts := list(_doubts_on_speed(evidence)):
        return Decision(State.UNDECIDED, doubts, remarks)
    return Decision(State.OK, [], remarks)


def worst(states: Iterable[State]) -> State:
    return min(states, key=[State.REGRESSED, State.UNDECIDED, State.OK].index)


def over_modes(by_mode: Sequence[tuple[str, Decision]]) -> Decision:
    """Merge the decisions on a kernel's retpoline modes. The default mode has an empty name.

    Each reason is given once, with the modes that it holds in.
    """
    state = worst(each.state for _, each in by_mode)
    modes_of: dict[str, list[str]] = defaultdict(list)
    for mode, each in sorted(by_mode, key=lambda pair: not pair[1].broken):
        for reason in each.reasons if each.state is state else ():
            modes_of[reason].append(mode)
    reasons = list(modes_of)
    if len(by_mode) > 1 and any(mode for modes in modes_of.values() for mode in modes):
        reasons = [
            f"{reason} ({' and '.join(mode or 'default mode' for mode in modes)})"
            for reason, modes in modes_of.items()
        ]
    remarks = list(dict.fromkeys(text for _, each in by_mode for text in each.remarks))
    return Decision(state, reasons, remarks, any(each.broken for _, each in by_mode))
