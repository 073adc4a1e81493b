# SPDX-License-Identifier: GPL-2.0
"""Boots a base again after a crash, for the tests that it did not get to.

If a patch fixes a crash, its base crashes. The base must still run its other tests, and be timed.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from tailcost.suites import COMMAND
from vmtest.guests.boot import Boot
from vmtest.guests.initramfs import Job
from vmtest.guests.qemu import TIMED_OUT


def _finished_tests(boot: Boot) -> list[str]:
    """Name the tests that ran to their end. The last outcome is of the one that crashed."""
    records = map(json.loads, boot.results.splitlines())
    tests = [each["test"] for each in records if each["type"] == "outcome" and not each["subtest"]]
    return tests[:-1]


def after_crash(job: Job, boots: Sequence[Boot], *, thorough: bool) -> Job | None:
    """Return the job less what has run or crashed, or None if there is nothing to go on with.

    If thorough is set, a test's first crash costs only the subtest, and its second that subtest's
    group, such as static/*. Otherwise, and after a hang, the whole test is left out.
    """
    if boots[-1].guest.role != "base" or job.command[0] != "./test_progs" or job.may_crash:
        return None
    left_out: list[str] = []
    crashed_in: list[str] = []
    for boot in boots:
        crash = boot.crash
        if not crash or crash.at_work or crash.during in {"", COMMAND}:
            return None
        test, _, subtest = crash.during.partition("/")
        if test in left_out:
            return None
        steps = [crash.during, f"{test}/{subtest.partition('/')[0]}*"]
        steps = steps if thorough and subtest and TIMED_OUT not in crash.what else []
        left_out += [*_finished_tests(boot), [*steps[crashed_in.count(test) :], test][0]]
        crashed_in.append(test)
    return replace(job, command=[*job.command, "-d", ",".join(left_out)])
