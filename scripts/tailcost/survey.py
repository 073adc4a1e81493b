# SPDX-License-Identifier: GPL-2.0
"""Prints what vmtest.sh found on kernels that get no verdict: the answer, then the details."""

import itertools
import shlex
from collections.abc import Mapping, Sequence

from tailcost import output, overview, project, replay, stages, summary
from tailcost.booted import BootedKernel, Request
from tailcost.compare import answer, cover_letter, tables
from tailcost.compare.changes import Comparison, Rules, compare
from tailcost.compare.evidence import Side
from tailcost.errors import TailcostError
from tailcost.results.case import COST_TEST
from tailcost.results.records import Failure, ObjectLoad
from tailcost.results.subject import Subject


def _replay(sides: Sequence[Side], request: Request) -> None:
    """Time the code of the emulated guests. One that ran under KVM has times of its own."""
    emulated = {s: s.subject for s in sides if s.subject and s.subject.facts.clock != "real"}
    if request.no_replay or not emulated:
        return
    subjects = list(emulated.values())
    if not subjects[0].is_x86:
        request.say("nothing is timed, since replay runs only x86-64 code")
        return
    request.say("timing the JIT's output on this CPU")
    try:
        for side, timed in zip(emulated, replay.measure(subjects), strict=True):
            side.replay = timed
    except TailcostError as error:
        request.say(str(error))


def _comparison(a: Side, b: Side, request: Request) -> Comparison | None:
    """Compare two kernels, unless one failed a test: a chain that stops short only looks fast."""
    failed = any(side.own_tests.having("FAIL") or side.own_tests.crash for side in (a, b))
    if failed or not a.subject or not b.subject:
        return None
    replays = [a.replay, b.replay] if a.replay and b.replay else []
    try:
        rules = Rules(request.threshold, trust_same_code=True, no_replay=request.no_replay)
        return compare(a.subject, b.subject, replays, rules)
    except TailcostError as error:
        request.say(str(error))
        return None


def _print_selftests(sides: Mapping[BootedKernel, Side]) -> None:
    for kernel, side in sides.items():
        if not kernel.selftests:
            continue
        output.line()
        output.line(f"The tree's own tests on {kernel.name}:")
        for suite in kernel.selftests:
            output.line(f"  {suite.name}: {cover_letter.describe_suite(suite, side)}")
            details = [f"{name} failed" for name in suite.having("FAIL")]
            if suite.crash:
                details.append(f"in {suite.crash.during}: {suite.crash.what}")
            for text in filter(None, (*details, suite.obstacle)):
                output.line(f"    {text}")


def _print_answer(
    subjects: Sequence[Subject], comparison: Comparison | None, *, with_remarks: bool
) -> None:
    if comparison:
        answer.print_answer(comparison, with_remarks=with_remarks)
        return
    only_bare_hop = overview.print_overview(subjects)
    if not only_bare_hop:
        summary.print_other_hops(subjects)
    overview.print_releases(subjects)
    if with_remarks:
        summary.print_remarks(subjects, COST_TEST if only_bare_hop else "")


def _print_next_commands(kernels: Sequence[BootedKernel]) -> None:
    files = [shlex.quote(str(kernel.results)) for kernel in kernels if kernel.results]
    folder = shlex.quote(str(next(kernel.results.parent for kernel in kernels if kernel.results)))
    output.line(f"Every figure: {project.command()} show {folder}")
    output.line(
        f"The code: {project.command()} jit {' '.join(files) if len(files) <= 2 else 'FILE FILE'}"
    )


def print_survey(kernels: Sequence[BootedKernel], request: Request) -> None:
    """Print the answer. The details add each kernel's diff against the one before it."""
    sides = {kernel: Side.of(kernel) for kernel in kernels}
    with_code = {kernel: side for kernel, side in sides.items() if side.graphs}
    _replay(list(with_code.values()), request)
    neighbours = [
        pair
        for mode in dict.fromkeys(kernel.mode for kernel in with_code)
        for pair in itertools.pairwise(s for k, s in with_code.items() if k.mode == mode)
    ]
    comparison = _comparison(*neighbours[0], request) if len(kernels) == 2 and neighbours else None
    for side in with_code.values():
        side.save_replay()

    subjects = [side.subject for side in sides.values() if side.subject]
    if any(
        side.has_figures or side.all(Failure) or side.all(ObjectLoad) for side in sides.values()
    ):
        output.line()
        stages.print_stages(subjects, request.objects)  # first, since the user asked about those
        _print_answer(
            subjects, comparison, with_remarks=not request.verbose
        )  # the details have all
        if comparison and all(change.is_count for change in comparison.changes):
            # Without times, the code is what tells why the counts differ.
            cover_letter.print_diff(*neighbours.pop())
            output.line()
        _print_next_commands(kernels)
        with request.details():
            for pair in neighbours:
                cover_letter.print_diff(*pair)
            if comparison:
                tables.print_table(comparison)
            output.line()
            summary.print_tables(subjects)
            summary.print_remarks(subjects, said=comparison.remarks if comparison else ())
    _print_selftests(sides)
