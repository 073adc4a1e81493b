# SPDX-License-Identifier: GPL-2.0
"""tailcall_counters. A software event takes the same path as the PMU's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import figures, guest_results, library, median, outcomes
from support import records, test_progs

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


def test_each_hardware_event_is_counted_or_said_to_be_missing(tmp_path):
    output = test_progs("-a", TEST, "--budget", "0.5", "--results", tmp_path / "r").stdout
    statuses = outcomes(tmp_path / "r", TEST)
    assert tuple(statuses) == EVENTS[:3]
    for event, status in statuses.items():
        assert (cases(event) <= set(figures(tmp_path / "r", TEST))) == (status == "OK")
        assert (f"{TEST}/{event} skipped: " in output) == (status == "SKIP")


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
