# SPDX-License-Identifier: GPL-2.0
"""The one judge: is a kernel ok, regressed or undecided against its base?

Every message on that, and the exit status of vmtest.sh, follows from decide().
"""

from collections.abc import Iterator, Sequence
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
    counts_decide: bool = False  # the user asked for no replay
    same_tree: bool = True  # the base is the same source, less a patch


@dataclass(frozen=True)
class Decision:
    state: State
    reasons: Sequence[str] = ()  # for anything but OK, the gravest first
    remarks: Sequence[str] = ()  # that change nothing
    broken: bool = False  # so its speed is beside the point


def some_of(names: Sequence[str], most: int = 3) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def _crashed(crash: Crash) -> str:
    if crash.at_work:
        return f"ran out of time while at work in {crash.during or 'its boot'}: raise --timeout"
    return f"crashed in {crash.during}: {crash.what}" if crash.during else crash.what


def _base_got_past(base: Suite, name: str) -> bool:
    """A base that never had this test is taken to be sound, as long as it ran to its end."""
    status = base.statuses.get(name) or base.statuses.get(name.partition("/")[0])
    return status != "FAIL" if status else not base.crash and not base.obstacle


def _breaks(base: Suite, ours: Suite, *, same_tree: bool) -> Iterator[str]:
    crash = ours.crash
    if crash and crash.during and not crash.at_work and _base_got_past(base, crash.during):
        yield f"the kernel {_crashed(crash)}"
    if failed := [name for name in ours.having("FAIL") if _base_got_past(base, name)]:
        # In another project's suite any one of them may matter, so each is named.
        yield f"{some_of(failed, len(failed) if ours.foreign else 3)} failed"
    if same_tree:
        yield from _differences(base, ours)


def _differences(base: Suite, ours: Suite) -> Iterator[str]:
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


def _rows(evidence: Evidence, verdict: str, sources: Sequence[str]) -> list[Change]:
    return [c for c in evidence.changes if c.verdict == verdict and c.row.source in sources]


def _slowdowns(evidence: Evidence) -> Iterator[str]:
    sources = ["native", "replay"] + (["insns"] if evidence.counts_decide else [])
    slower = sorted(_rows(evidence, "slower", sources), key=lambda c: -abs(c.percent or 0))
    if slower:
        yield f"{some_of(list(dict.fromkeys(change.row.case for change in slower)))} got slower"


def _open_times(evidence: Evidence) -> Iterator[str]:
    """A row is settled if either source of times settles it."""
    if not evidence.needs_times:
        return
    yield from evidence.untimed
    times = [change for change in evidence.changes if change.row.source != "insns"]
    settled = {change.row[:3] for change in times if change.verdict != "unsure"}
    if unsure := [change.row.case for change in times if change.row[:3] not in settled]:
        yield f"the times of {some_of(list(dict.fromkeys(unsure)))} are unsure"
    elif not times and not evidence.untimed:
        yield "nothing was timed on both kernels"


def decide(evidence: Evidence) -> Decision:
    """A break outweighs a slowdown, and either outweighs what is not known."""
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
    if slowdowns := list(_slowdowns(evidence)):
        return Decision(State.REGRESSED, slowdowns, [*gaps, *remarks])
    if gaps:
        return Decision(State.UNDECIDED, gaps, remarks, broken=True)
    if unknown := list(_open_times(evidence)):
        return Decision(State.UNDECIDED, unknown, remarks)
    return Decision(State.OK, [], remarks)


def worst(decisions: Sequence[Decision]) -> Decision:
    """One decision on several set-ups of a kernel, such as its retpoline modes."""
    order = [State.REGRESSED, State.UNDECIDED, State.OK]
    state = min((each.state for each in decisions), key=order.index)
    gravest = sorted((e for e in decisions if e.state is state), key=lambda each: not each.broken)
    return Decision(
        state,
        list(dict.fromkeys(text for each in gravest for text in each.reasons)),
        list(dict.fromkeys(text for each in decisions for text in each.remarks)),
        any(each.broken for each in decisions),
    )
