# SPDX-License-Identifier: GPL-2.0
"""--selftests: runs the tree's own tail call tests in a boot of their own, and reads the output."""

import os
import re
import shlex
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tailcost.suites import Crash, Status, Suite
from vmtest import tools
from vmtest.errors import EXIT_SKIP, say
from vmtest.guests import faults, initramfs, matrix
from vmtest.guests.boot import Boot, boot
from vmtest.guests.guest import Guest
from vmtest.guests.qemu import TIMED_OUT, Machine
from vmtest.kernels.kernel import Selftests
from vmtest.kernels.selftests import JIT_TEST

TAILCALLS, TEST_BPF = "tailcalls", "test_bpf"

# The guest prints these around each suite's output.
START, END = "tailcost: start of", "tailcost: end of"

SUBTEST = re.compile(rf"#\d+/\d+ +((?:tailcalls|{JIT_TEST})/.+):(OK|FAIL|SKIP)$", re.MULTILINE)
WHOLE_TEST = re.compile(r"^#\d+ +tailcalls:(OK|FAIL|SKIP)\b", re.MULTILINE)
# The module prints a line in three pieces, and another message may come between them.
MODULE_TEST = re.compile(
    r"test_bpf: #\d+ ([^\n]+?) (?:jited:|$)(?:(?!test_bpf: ).)*?\b(PASS|FAIL)$",
    re.MULTILINE | re.DOTALL,
)
MODULE_SUMMARY = re.compile(r"test_tail_calls: Summary: (\d+) PASSED, (\d+) FAILED")


def _crashed(suite: Suite, crash: Crash) -> Suite:
    """Place a crash after the last subtest that ended. Upstream's runner names none sooner."""
    last = next(reversed(list(suite.statuses)), "").partition("/")[2]
    during = f"{suite.name}, after {last}" if last else suite.name
    return replace(suite, crash=replace(crash, during=during), obstacle="")


def _unfinished(suite: Suite, output: str) -> Suite:
    why = f"it ended early: {tools.tail(output, 1) or 'no output'}"
    return _crashed(suite, Crash(why)) if suite.statuses else replace(suite, obstacle=why)


def read_tailcalls(output: str) -> Suite:
    """Read what upstream's test_progs -v printed."""
    statuses: dict[str, Status] = dict(SUBTEST.findall(output))
    whole = WHOLE_TEST.search(output)
    if whole and whole[1] == "FAIL" and "FAIL" not in statuses.values():
        statuses[TAILCALLS] = "FAIL"
    suite = Suite(TAILCALLS, statuses, foreign=True)
    return suite if whole else _unfinished(suite, output)


def read_test_bpf(output: str) -> Suite:
    """Read test_bpf's lines in the kernel's log, followed by what insmod printed."""
    statuses: dict[str, Status] = {
        f"{TEST_BPF}/{name}": "OK" if word == "PASS" else "FAIL"
        for name, word in MODULE_TEST.findall(output)
    }
    suite = Suite(TEST_BPF, statuses, foreign=True)
    summary = MODULE_SUMMARY.search(output)
    if not summary:
        return _unfinished(suite, output)
    if (len(suite.having("OK")), len(suite.having("FAIL"))) != tuple(map(int, summary.groups())):
        return replace(suite, obstacle=f"its lines do not add up to its summary: {summary[0]}")
    return suite


READERS = {TEST_BPF: read_test_bpf, TAILCALLS: read_tailcalls}


def read_suites(names: Sequence[str], result: Boot) -> list[Suite]:
    """A crash belongs to the suite whose output shows it, or else to the last that started."""
    output = result.stdout.decode(errors="replace")
    suites: list[Suite] = []
    crash = result.crash
    started = [name for name in names if f"{START} {name}\n" in output]
    for name in names:
        if name not in started:
            why = result.problem.partition("\n")[0] or "the guest did not start it"
            suites.append(Suite(name, obstacle=why, foreign=True))
            continue
        text = output.partition(f"{START} {name}\n")[2].partition(f"{END} {name}\n")[0]
        suite = READERS[name](text)
        if crash and (name == started[-1] or faults.find(text).fatal):
            suite, crash = _crashed(suite, crash), None
        elif result.problem and not result.crash and name == started[-1]:  # QEMU itself failed
            suite = replace(suite, crash=None, obstacle=result.problem.partition("\n")[0])
        suites.append(suite)
    return suites


def _commands(selftests: Selftests) -> dict[str, str]:
    """Return the shell command that runs each suite in the guest."""
    commands = {}
    if selftests.module:
        commands[TEST_BPF] = (
            f"insmod {selftests.module.name} test_suite=test_tail_calls 2> /tmp/insmod; "
            "dmesg | sed -n '/test_bpf: /,$p'; cat /tmp/insmod"
        )
    if selftests.runner:
        # With -v each subtest's line is printed at once, and so survives a panic.
        folder = shlex.quote(selftests.runner.name)
        commands[TAILCALLS] = f"cd {folder} && ./test_progs -v -a {TAILCALLS},{JIT_TEST}"
    return commands


def _job(selftests: Selftests) -> initramfs.Job:
    # Setting the port's mode waits until it has sent everything.
    steps = [
        f"echo {START} {name}; stty raw <&1; ({command}) 2>&1; echo; echo {END} {name}"
        for name, command in _commands(selftests).items()
    ]
    files = [path for path in (selftests.module, selftests.runner) if path]
    return initramfs.Job(["sh", "-c", "\n".join(steps)], files)


def run_all(
    outcomes: Sequence[matrix.Boots], machine: Machine, folder: Path
) -> dict[Guest, list[Suite]]:
    """Run the selftests in every guest: side by side, since nothing is timed or counted."""
    machine = replace(machine, icount=False, interactive=False, pinned_to=None)
    if any(each.guest.base for each in outcomes):
        machine = replace(machine, kvm=False)  # for a trace of the patch's lines
    stop = threading.Event()

    def run(before: matrix.Boots) -> list[Suite]:
        selftests = before.guest.kernel.selftests
        assert selftests
        names = list(_commands(selftests))
        if before.crash and TIMED_OUT in before.crash.what:  # it would cost a second timeout
            suites = [Suite(name, obstacle="the kernel had hung before") for name in names]
        else:
            result = boot(before.guest, _job(selftests), machine, stream=False, stop=stop)
            suites = read_suites(names, result)
            before.executed |= result.executed
            log = matrix.save_log(result, folder, "selftests")
            if exit_status(suites):
                say(f"the selftests' output on {before.guest.name} is in {log}")
        if not selftests.runner:
            suites.append(Suite(TAILCALLS, obstacle=selftests.problem, foreign=True))
        return suites

    say("running the tree's own tail call tests")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        try:
            return dict(
                zip((each.guest for each in outcomes), pool.map(run, outcomes), strict=True)
            )
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def exit_status(suites: Sequence[Suite]) -> int:
    """Return the exit status for suites that have no base to be judged against."""
    if any((s.crash and not s.crash.at_work) or s.having("FAIL") for s in suites):
        return 1
    passed = all(s.having("OK") and not s.obstacle and not s.crash for s in suites)
    return 0 if passed else EXIT_SKIP
