# SPDX-License-Identifier: GPL-2.0
"""Prints a decision for a mail: the verdict in a few lines, and then the evidence."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from tailcost import output
from tailcost.compare import tables
from tailcost.compare.changes import Change, Comparison
from tailcost.compare.decision import Decision, State, some_of
from tailcost.jit import diff
from tailcost.replay.caveats import BLIND
from tailcost.results import Run
from tailcost.results.case import COST_TEST, OBJECT_TEST
from tailcost.results.records import Failure, Note, Skip
from tailcost.results.subject import Subject
from tailcost.suites import Suite
from vmtest.evidence import OWN_SUITE, Match, Side
from vmtest.kernels.patches import Patch
from vmtest.kernels.source import JIT

LABEL_WIDTH = 13
MOST_DIFFS = 2
FUZZ_TEST = "tailcall_fuzz"
LIMIT_TEST = "tailcall_limit"

Line = tuple[str, str]


def _runs(side: Side) -> list[Run]:
    return side.subject.runs if side.subject else []


def _notes(side: Side, test: str) -> list[str]:
    return [note.text for run in _runs(side) for note in run.all(Note) if note.test == test]


def _how_it_did(suite: Suite, side: Side) -> str:
    if suite.crash and suite.crash.at_work:
        return "did not finish"
    if suite.obstacle or suite.crash:
        return "CRASHED" if suite.crash else "did not run"
    failed, passed = suite.having("FAIL"), suite.having("OK")
    if suite.name != OWN_SUITE:
        return f"{len(passed)} passed, {len(failed)} failed, {len(suite.having('SKIP'))} skipped"
    if failed:
        # Every length of a chain fails together.
        names = (COST_TEST if name.startswith(f"{COST_TEST}/") else name for name in failed)
        return f"FAILED: {some_of(list(dict.fromkeys(names)), 4)}"
    tests = dict.fromkeys(name.partition("/")[0] for name in passed)
    graphs = sum(
        int(m[1]) for text in _notes(side, FUZZ_TEST) if (m := re.search(r"(\d+) ran", text))
    )
    return "passed " + ", ".join(
        f"{test} ({graphs} graphs)" if test == FUZZ_TEST else test
        for test in sorted(tests, key=lambda test: test != LIMIT_TEST)
    )


def _mode(match: Match) -> str:
    return f" ({match.guest.mode.label})" if match.guest.mode else ""


def _tests(matches: Sequence[Match]) -> Iterator[Line]:
    """A further mode gets a line only where it went otherwise."""
    labels = ("Base:", "Patched:") if matches[0].same_tree else ("Baseline:", "Kernel:")
    for label, sides in zip(
        labels, zip(*((m.base, m.ours) for m in matches), strict=True), strict=True
    ):
        said = set()
        for match, side in zip(matches, sides, strict=True):
            for suite in side.suites:
                text = _how_it_did(suite, side)
                text = text if suite.name == OWN_SUITE else f"{suite.name}: {text}"
                if text not in said:
                    yield label, text + ("" if match is matches[0] else _mode(match))
                    said.add(text)


def _times(match: Match) -> list[Change]:
    changes = match.comparison.changes if match.comparison else []
    return [change for change in changes if change.row.source != "insns"]


def _timing(matches: Sequence[Match]) -> Iterator[Line]:
    rows = [
        (change, _mode(match) if match is not matches[0] else "")
        for match in matches
        for change in _times(match)
    ]
    if not rows:
        return
    sources = " and ".join(dict.fromkeys(change.row.source for change, _ in rows))
    modes = f" in {len(matches)} modes" if len(matches) > 1 else ""
    same = sum(change.same_code for change, _ in rows)
    yield "Timed:", f"{len(rows)} rows{modes}, by {sources}; {same} of them have the same code"
    for verdict in ("slower", "faster"):
        found = [(change, mode) for change, mode in rows if change.verdict == verdict]
        found.sort(key=lambda each: -abs(each[0].percent or 0))
        if names := [f"{c.row.case}{mode} {tables.percent(c.percent)}" for c, mode in found]:
            yield f"{verdict.title()}:", some_of(names, 4)


def _files_outside_the_jit(series: Sequence[Patch]) -> list[str]:
    names = (
        name for p in series for name in re.findall(r"^(?:---|\+\+\+) \w*/(\S+)", p.diff, re.M)
    )
    not_built = ("Documentation/", "tools/", "samples/", "dev/null")
    return [name for name in dict.fromkeys(names) if name != JIT and not name.startswith(not_built)]


def _not_checked(matches: Sequence[Match], series: Sequence[Patch]) -> Iterator[str]:
    first = matches[0]
    times = [change for match in matches for change in _times(match)]
    if not times:
        yield "speed"
    elif not any(change.row.source == "native" for change in times):
        outside = _files_outside_the_jit(series)
        yield (
            f"the speed of the changes to {some_of(outside)}, which replay cannot see"
            if outside
            else "time outside the JIT's output"
        )
    yield from first.refusals(of_objects=True)
    if any(change.caveat == BLIND for change in times):
        yield "indirect jumps under IBRS"
    if len(matches) == 1:
        yield "other retpoline modes"
    a, b = (side.subject.graphs if side.subject else {} for side in (first.base, first.ours))
    if new := [graph.title for name, graph in b.items() if a and name not in a]:
        yield f"the speed of {some_of(new)}, which the baseline lacks"
    if skips := [skip.test for run in _runs(first.ours) for skip in run.all(Skip)]:
        yield some_of(list(dict.fromkeys(skips)))
    for text in _notes(first.ours, FUZZ_TEST):
        if missing := re.search(r"not covered[^:]*: (.*?)\.?$", text, re.IGNORECASE):
            yield missing[1]
    if all(suite.name == OWN_SUITE for suite in first.ours.suites):
        yield "the tree's own tests (--selftests)"


def print_verdict(
    matches: Sequence[Match], decision: Decision, series: Sequence[Patch], left_out: Sequence[str]
) -> None:
    """matches holds one kernel's modes."""
    state = decision.state.name.lower() if decision.state is State.OK else decision.state.name
    lines = [("Verdict:", f"{state}: {'; '.join(decision.reasons)}".removesuffix(": "))]
    lines += [("Patch:", patch.title) for patch in series]
    lines += [("Note:", text) for text in (*matches[0].guest.kernel.remarks, *decision.remarks)]
    lines += _tests(matches)
    if not decision.broken:
        lines += _timing(matches)
    gaps = [*_not_checked(matches, series), *left_out]
    lines.append(("Not checked:", "; ".join(gaps) or "-"))
    previous = ""
    for label, text in lines:
        output.paragraph(
            (label if label != previous else "").ljust(LABEL_WIDTH) + text, " " * LABEL_WIDTH
        )
        previous = label


def print_suites(kernel: str, suites: Sequence[Suite], side: Side) -> None:
    """For a kernel that has no base."""
    output.line()
    output.line(f"The tree's own tests on {kernel}:")
    for suite in suites:
        output.line(f"  {suite.name}: {_how_it_did(suite, side)}")
        details = [f"{name} failed" for name in suite.having("FAIL")]
        if suite.crash:
            details.append(f"in {suite.crash.during}: {suite.crash.what}")
        for text in filter(None, (*details, suite.obstacle)):
            output.line(f"    {text}")


def print_comparison(comparison: Comparison) -> None:
    """Counts that did not change are left out, but for the bare hop's and the user's own."""
    changes = [
        change
        for change in comparison.changes
        if change.row.source != "insns"
        or change.row.test in {COST_TEST, OBJECT_TEST}
        or change.difference.a != change.difference.b
    ]
    tables.print_table(dataclasses.replace(comparison, changes=changes))


def print_diff(a: Subject, b: Subject) -> None:
    output.line()
    diff.print_diff(a, b, unified=True, most=MOST_DIFFS)


def print_evidence(matches: Sequence[Match], decision: Decision) -> None:
    """A broken kernel gets no times: a chain that stops short only looks fast."""
    failures = (each.text for m in matches for run in _runs(m.ours) for each in run.all(Failure))
    if failure := next(failures, None):
        output.line()
        for text in failure.splitlines():
            output.paragraph(text, "        ")
    for match in matches:
        a, b = match.base.subject, match.ours.subject
        if a and b and a.graphs and b.graphs and not match.guest.by_default:
            print_diff(a, b)
        if match.comparison and not decision.broken:
            if match.guest.by_default:
                output.line()
                output.line(f"The indirect jumps again{_mode(match)}:")
            print_comparison(match.comparison)
