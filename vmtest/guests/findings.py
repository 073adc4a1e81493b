# SPDX-License-Identifier: GPL-2.0
"""Turns the boots of a check into a Suite, for the verdict."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tailcost.suites import COMMAND, Suite
from vmtest.errors import EXIT_SKIP, say
from vmtest.guests import matrix
from vmtest.guests.boot import Boot
from vmtest.guests.checks import Check

JUMP, RETURN = "the indirect jump", "the return"


def _suite_of(check: Check, boots: Sequence[Boot], folder: Path) -> Suite:
    """Make a Suite of one kernel's boots for a check, and save the log if the check failed."""
    first = boots[0]
    records = [json.loads(line) for boot in boots for line in boot.results.splitlines()]
    crash = first.crash and matrix.with_seed(first.crash, first)
    if crash and crash.during == COMMAND:
        crash = replace(crash, during="")  # it warned while it booted
    suite = Suite.of_records(check.title, records).ended(first.status, crash)
    if first.status == EXIT_SKIP and first.problem and not crash:
        suite = Suite(check.title, obstacle=first.problem.partition("\n")[0])
    if first.status and not check.known_bad:
        log = matrix.save_log(first, folder, check.title)
        say(f"the output and the kernel's log are in {log}")

    wanted = {name: value for name, value in ((JUMP, check.jump), (RETURN, check.returns)) if value}
    # Leave out a jump or return that test_progs cannot decode, or it would count as a change.
    emitted = {k: v for k, v in zip(wanted, first.code, strict=False) if v != "unknown"}
    return replace(
        suite,
        behaviours={**suite.behaviours, **emitted},
        latest={**suite.latest, **wanted},
        is_check=True,
        way=check.name,
        way_took_effect=emitted.get(JUMP) == wanted.get(JUMP)
        and (emitted.get(RETURN) == "plain") == (wanted.get(RETURN) == "plain"),
        known_bad=check.known_bad,
        runs_timed_code=False,
    )


def add_checks(
    outcomes: Sequence[matrix.Boots], done: Mapping[matrix.Task, Sequence[Boot]], folder: Path
) -> None:
    """Add to each guest's outcome how its checks went, and which code they ran."""
    for outcome in outcomes:
        for task, boots in done.items():
            if task.check and task.guest is outcome.guest:
                outcome.executed.update(*(boot.executed for boot in boots))
                if task.check.tests:
                    outcome.checks.append(_suite_of(task.check, boots, folder))
