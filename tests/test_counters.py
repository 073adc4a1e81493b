# SPDX-License-Identifier: GPL-2.0
"""tailcall_counters. A software event takes the same path as the PMU's."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import broken_build, figures, guest_results, library, median, outcomes
from support import records, test_progs, vmtest

TEST = "tailcall_counters"
EVENTS = ("cycles", "instructions", "branch-misses", "task-clock")


def cases(event):
    keys, summaries = ("static", "dynamic"), ("per_call", "per_call_4")
    return {f"{key}/{summary}/{event}" for key in keys for summary in summaries}


def test_the_task_clock_agrees_with_the_wall_clock(tmp_path):
    options = ["--counters", "task-clock", "--budget", "1", "--results", tmp_path / "r"]
    test_progs("-a", f"{TEST},tailcall_cost", *options)
    found = figures(tmp_path / "r", TEST)
    assert set(found) == cases("task-clock")
    counted = found["dynamic/per_call/task-clock"]
    timed = figures(tmp_path / "r", "tailcall_cost")["dynamic/per_call"]
    assert (counted["unit"], counted["jump"]) == (timed["unit"], timed["jump"])
    # Wide enough for any noise, and too narrow for a wrong divisor.
    assert 1 / 3 < median(counted) / median(timed) < 3


def test_each_hardware_event_is_counted_if_the_kernel_lists_it(tmp_path):
    test_progs("-a", TEST, "--budget", "0.5", "--results", tmp_path / "r")
    statuses = outcomes(tmp_path / "r", TEST)
    assert tuple(statuses) == EVENTS[:3]
    listed = {path.name for path in Path("/sys/bus/event_source/devices").glob("cpu*/events/*")}
    for event, status in statuses.items():
        counted = cases(event) <= set(figures(tmp_path / "r", TEST))
        skips = [s["reason"] for s in records(tmp_path / "r", "skip", test=f"{TEST}/{event}")]
        if event.replace("cycles", "cpu-cycles") not in listed:
            assert (status, counted) == ("SKIP", False)
            assert "finds no PMU" in skips[0]
        elif skips != ["the counter does not move"]:  # a hypervisor's doing
            assert (status, counted) == ("OK", True)


@pytest.mark.slow
def test_an_error_of_the_suites_own_is_no_skip(tmp_path):
    """In a guest, which is sure to have freplace and probes."""
    subtests = {TEST: "task-clock", "tailcall_dispatch": "freplace"}
    subtests["tailcall_traffic"] = "2x300/veth_poll"
    selection = ",".join(f"{test}/{subtest}" for test, subtest in subtests.items())
    command = ["./test_progs", "-a", selection, "--counters", "task-clock"]
    vmtest("-k", "v6.12", "--copy", broken_build(), "-o", tmp_path, "--", *command, status=1)
    for test, subtest in subtests.items():
        assert outcomes(tmp_path, test) == {subtest: "FAIL"}


def test_the_sysctl_that_denies_counters_is_named(tmp_path):
    """On Debian's kernels, level 3 asks for CAP_SYS_ADMIN."""
    script = f"""echo 3 > /proc/sys/kernel/perf_event_paranoid
        ./setpriv --bounding-set=-sys_admin ./test_progs -a {TEST} --counters task-clock"""
    setpriv = ["--copy", "/usr/bin/setpriv"]
    output = vmtest("-k", "v6.1", *setpriv, "-o", tmp_path, "--", "sh", "-c", script).stdout
    assert "kernel.perf_event_paranoid is 3: set it to 1, or run with CAP_SYS_ADMIN" in output


@given(st.lists(st.sampled_from(["cpu_core", "cpu_atom", "cpu_lowpower"]), max_size=24))
def test_each_core_of_a_hybrid_cpu_gets_its_own_pmu(tmp_path_factory, cores):
    devices = tmp_path_factory.mktemp("devices")
    types = {"cpu_core": 4, "cpu_atom": 10, "cpu_lowpower": 11}
    for pmu in set(cores):
        mask = "".join("1" if core == pmu else "0" for core in cores)
        spans = [sorted({ones.start(), ones.end() - 1}) for ones in re.finditer("1+", mask)]
        (devices / pmu).mkdir()
        (devices / pmu / "type").write_text(f"{types[pmu]}\n")
        (devices / pmu / "cpus").write_text(",".join("-".join(map(str, s)) for s in spans) + "\n")
    found = [library().counter__hybrid_pmu(bytes(devices), cpu) for cpu in range(len(cores) + 1)]
    assert found == [*(types[core] for core in cores), 0]


def test_an_emulator_has_no_pmu_and_reports_no_time():
    assert outcomes(guest_results(), TEST) == {"cycles": "SKIP", "task-clock": "OK"}
    assert "no PMU" in records(guest_results(), "skip", test=f"{TEST}/cycles")[0]["reason"]
    assert not figures(guest_results(), TEST)


@pytest.mark.parametrize("events", ["", "cache-misses", "cycles,"])
def test_an_unknown_event_is_refused(events):
    assert "--counters" in test_progs("--counters", events, status=3).stderr


@given(st.lists(st.sampled_from(EVENTS) | st.sampled_from(["", "cycle", "cycless"]), min_size=1))
def test_lists_of_events(names):
    known = set(names) <= set(EVENTS)
    expected = sum(1 << EVENTS.index(name) for name in set(names)) if known else 0
    assert library().counter__parse_list(",".join(names).encode()) == expected
