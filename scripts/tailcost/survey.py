# SPDX-License-Identifier: GPL-2.0
"""Prints what vmtest.sh found on kernels that get no verdict: their diffs, changes and costs."""

import itertools
from collections.abc import Mapping, Sequence

from tailcost import output, replay, summary
from tailcost.booted import BootedKernel, Request
from tailcost.compare import cover_letter, tables
from tailcost.compare.changes import Rules, compare
from tailcost.compare.evidence import Side
from tailcost.errors import TailcostError
from tailcost.results.records import Failure


def _replay(sides: Sequence[Side], request: Request) -> None:
    """Time the code of the emulated guests. One that ran under KVM has times of its own."""
    emulated = {s: s.subject for s in sides if s.subject and s.subject.facts.clock != "real"}
    if request.no_replay or not emulated:
        return
    subjects = list(emulated.values())
    budget = replay.default_budget(subjects)
    request.say(f"timing the JIT's output on this CPU for {budget:.0f} s")
    try:
        for side, timed in zip(emulated, replay.measure(subjects, budget), strict=True):
            side.replay = timed
    except TailcostError as error:
        request.say(str(error))


def _print_comparison(a: Side, b: Side, request: Request) -> None:
    """Compare two kernels, unless one failed a test: a chain that stops short only looks fast."""
    failed = any(side.own_tests.having("FAIL") or side.own_tests.crash for side in (a, b))
    if failed or not a.subject or not b.subject:
        return
    replays = [a.replay, b.replay] if a.replay and b.replay else []
    rules = Rules(request.threshold, no_replay=request.no_replay)
    try:
        tables.print_short_table(compare(a.subject, b.subject, replays, rules))
    except TailcostError as error:
        request.say(str(error))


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


def print_survey(kernels: Sequence[BootedKernel], request: Request) -> None:
    """Diff each kernel against the one before it in the same mode, and then summarise them all."""
    sides = {kernel: Side.of(kernel) for kernel in kernels}
    with_code = {kernel: side for kernel, side in sides.items() if side.graphs}
    _replay(list(with_code.values()), request)
    for mode in dict.fromkeys(kernel.mode for kernel in with_code):
        for a, b in itertools.pairwise(s for k, s in with_code.items() if k.mode == mode):
            cover_letter.print_diff(a, b)
            if len(kernels) == 2:
                _print_comparison(a, b, request)
    for side in with_code.values():
        side.save_replay()
    if any(side.has_figures or side.all(Failure) for side in sides.values()):
        output.line()
        summary.print_summary([side.subject for side in sides.values() if side.subject])
    _print_selftests(sides)
