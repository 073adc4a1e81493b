# SPDX-License-Identifier: GPL-2.0
"""The checks of a patch, on Debian's kernels: ways to boot, races, refusals and known crashes."""

import json
import threading
from functools import cache

import pytest

from support import records, test_progs, vmtest
from tailcost.suites import Suite
from vmtest.guests import checks, matrix
from vmtest.guests.boot import boot
from vmtest.guests.guest import Guest
from vmtest.guests.initramfs import Job
from vmtest.guests.qemu import Machine
from vmtest.kernels.resolve import resolve

MACHINE = Machine(kvm=False, icount=False, interactive=False, append="", timeout=300)


def suite_of(*boots):
    lines = (line for each in boots for line in each.results.splitlines())
    return Suite.of_records("", map(json.loads, lines))


@cache
def checked(version, title):
    (check,) = (each for each in checks.for_patch(kvm=False) if title in each.title)
    guest, job, machine = Guest(resolve(version), None), check.job(1), check.machine(MACHINE)
    return boot(guest, job, machine, stream=False, stop=threading.Event())


def unlike_the_latest(result):
    suite = suite_of(result)
    assert result.status == 0, result.problem or result.stdout.decode()
    assert suite.behaviours
    return {name: value for name, value in suite.behaviours.items() if value != suite.latest[name]}


@pytest.mark.parametrize("title", ["tailcall_refusals", "the JIT off", "two CPUs"])
def test_the_newest_kernel_does_what_the_tests_say_of_it(title):
    assert not unlike_the_latest(checked("v7.3", title))


@pytest.mark.slow
def test_older_kernels_have_other_rules():
    assert len(suite_of(checked("v7.3", "refusals")).behaviours) > 200
    old, newer = (unlike_the_latest(checked(version, "refusals")) for version in ("v5.10", "v6.12"))
    assert old["bytes of stack below a subprogram's tail call"] == "up to 224"
    assert newer["from a callback of bpf_loop(), a tail call in the same function"] == "accepted"
    assert not any("bytes of stack" in name or "XDP" in name for name in newer)


def test_every_race_runs():
    passed = suite_of(checked("v7.3", "two CPUs")).having("OK")
    names = ("slots", "loads", "closed_arrays", "grace_period")
    assert passed == [f"tailcall_races/{name}" for name in names]


@pytest.mark.slow
@pytest.mark.parametrize("way", checks.X86_WAYS, ids=lambda way: way.name)
def test_each_way_of_booting_takes_effect(way):
    result = checked("v6.12", way.title)
    assert (result.status, result.code) == (0, [way.jump, way.returns])


@pytest.mark.parametrize(
    ("version", "name", "is_sound"),
    [
        ("v6.12", "callback", False),
        ("v7.3", "callback", True),
        ("v5.10", "interpreter_frame", True),
        ("v6.12", "throw_under_fexit", False),
    ],
)
def test_the_known_crashes(version, name, is_sound):
    result = checked(version, name)
    assert suite_of(result).having("OK") == [f"tailcall_crashes/{name}"] * is_sound
    assert is_sound or result.crash.during == f"tailcall_crashes/{name}"


def test_a_crash_runs_only_by_name(tmp_path):
    done = vmtest("-k", "v6.12", "-o", tmp_path, "--", "./test_progs", "-t", "tailcall_crashes")
    assert "tailcall_crashes:SKIP" in done.stdout


def test_the_host_is_spared(tmp_path):
    """No subtest is selected, so nothing could crash even if a guard failed."""
    selection = "tailcall_crashes/none,tailcall_refusals/none"
    done = test_progs("-a", selection, "--results", tmp_path / "host.jsonl")
    assert done.stdout.count("only under vmtest.sh") >= 2
    assert not records(tmp_path, "behaviour")


def test_a_base_that_crashes_goes_on_with_the_other_tests():
    tests = "tailcall_cost/static/*/len01,tailcall_crashes/interpreter_frame,tailcall_limit/subprog"
    job = Job(["./test_progs", "-a", tests], judged=True)
    task = matrix.Task(Guest(resolve("v6.12"), None, "base"), job, MACHINE)
    first, second = matrix.boot_all([task], quiet=True)[task]
    assert first.crash.during == "tailcall_crashes/interpreter_frame"
    assert "tailcall_cost" in suite_of(first).statuses
    assert suite_of(second).having("OK") == ["tailcall_limit/subprog"]
