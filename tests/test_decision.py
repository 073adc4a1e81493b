# SPDX-License-Identifier: GPL-2.0
"""The one judge, as a table."""

import pytest

from tailcost import stats
from tailcost.compare.changes import Change
from tailcost.compare.decision import Evidence, State, decide, worst
from tailcost.results.figures import Row
from tailcost.suites import COMMAND, Crash, Suite

OK, REGRESSED, UNDECIDED = State.OK, State.REGRESSED, State.UNDECIDED


def suite(*tests, **fields):
    statuses = dict(test.split("=") if "=" in test else (test, "OK") for test in tests)
    return Suite("tests", statuses, **fields)


def row(verdict, source="replay", case="per_call"):
    return Change(Row("t", case, "tc", source, "ns"), stats.Difference(10, 12), "", verdict)


SOUND = suite("limit", "limit/stack")
FAILS = suite("limit=FAIL", "limit/stack=FAIL")
PANICS = suite("cost", crash=Crash("Kernel panic - not syncing", "limit/stack"))
NO_BOOT = suite(crash=Crash("Kernel panic - no init"))
SAME = [row("same")]

TESTS = {
    "sound": (SOUND, SOUND, OK, ""),
    "fails": (SOUND, FAILS, REGRESSED, "limit/stack failed"),
    "fails, in a test that the baseline lacks": (suite("cost"), FAILS, REGRESSED, "failed"),
    "fails on both": (FAILS, FAILS, UNDECIDED, "limit/stack failed on both"),
    "mends the base": (FAILS, SOUND, OK, ""),
    "panics": (SOUND, PANICS, REGRESSED, "in limit/stack: Kernel panic - not syncing"),
    "hangs": (SOUND, suite(crash=Crash("still running", "limit")), REGRESSED, "still running"),
    "is only slow": (SOUND, suite(crash=Crash("", "limit", at_work=True)), UNDECIDED, "--timeout"),
    "panics where the base fails": (FAILS, PANICS, UNDECIDED, "Kernel panic"),
    "both panic": (PANICS, PANICS, UNDECIDED, "both kernels"),
    "only the base panics": (PANICS, SOUND, UNDECIDED, "the base crashed"),
    "does not boot": (SOUND, NO_BOOT, UNDECIDED, "no init"),
    "panics, and the base did not boot": (NO_BOOT, PANICS, UNDECIDED, "panic"),
    "cannot be run": (SOUND, suite(obstacle="x.c:1: error"), UNDECIDED, "x.c:1: error"),
    "nothing ran": (SOUND, suite(), UNDECIDED, "nothing"),
    "only skips": (suite("limit=SKIP"), suite("limit=SKIP"), UNDECIDED, "nothing"),
    "newly skips": (SOUND, suite("limit", "limit/stack=SKIP"), REGRESSED, "now cannot run"),
    "behaves otherwise": (
        suite("fuzz", behaviours={"an empty slot": "is free"}),
        suite("fuzz", behaviours={"an empty slot": "counts"}),
        REGRESSED,
        'an empty slot: "counts", where the base has "is free"',
    ),
    "a foreign test fails on both": (
        *[suite("a/1", "a/2=FAIL", foreign=True)] * 2,
        OK,
        "",
    ),
    "a foreign test newly fails": (
        suite("a/1", "a/2=FAIL", foreign=True),
        suite("a/1=FAIL", "a/2=FAIL", foreign=True),
        REGRESSED,
        "a/1 failed",
    ),
    "a command fails": (suite(COMMAND), suite(f"{COMMAND}=FAIL"), REGRESSED, "command failed"),
    "a command fails on both": (*[suite(f"{COMMAND}=FAIL")] * 2, UNDECIDED, "on both"),
}


@pytest.mark.parametrize(("base", "ours", "state", "words"), TESTS.values(), ids=TESTS)
def test_tests(base, ours, state, words):
    decision = decide(Evidence([(base, ours)], SAME))
    assert decision.state is state
    assert words in "; ".join(decision.reasons)
    assert bool(decision.reasons) == decision.broken == (state is not OK)


TIMES = {
    "faster": ({"changes": [row("faster")]}, OK),
    "slower": ({"changes": [row("faster", case="other"), row("slower")]}, REGRESSED),
    "slower, and another unsure": (
        {"changes": [row("unsure", case="x"), row("slower")]},
        REGRESSED,
    ),
    "all unsure": ({"changes": [row("unsure")]}, UNDECIDED),
    "one unsure": ({"changes": [row("unsure", case="other"), *SAME]}, UNDECIDED),
    "one boot under KVM": ({"changes": [row("unsure", "native")]}, UNDECIDED),
    "settled by the other source": ({"changes": [row("unsure", "native"), *SAME]}, OK),
    "no row": ({}, UNDECIDED),
    "replay failed": ({"changes": [row("same", "insns")], "untimed": ["it faults"]}, UNDECIDED),
    "one graph was refused": ({"changes": SAME, "untimed": ["it calls a helper"]}, UNDECIDED),
    "more instructions, as fast": ({"changes": [row("more", "insns"), *SAME]}, OK),
    "more instructions, replay failed": ({"changes": [row("slower", "insns")]}, UNDECIDED),
    "more instructions, no replay asked": (
        {"changes": [row("slower", "insns")], "counts_decide": True},
        REGRESSED,
    ),
    "a command that measures nothing": ({"needs_times": False}, OK),
}


@pytest.mark.parametrize(("fields", "state"), TIMES.values(), ids=TIMES)
def test_times(fields, state):
    decision = decide(Evidence([(SOUND, SOUND)], **fields))
    assert decision.state is state
    assert bool(decision.reasons) == (state is not OK)


def test_a_failure_comes_first_and_alone():
    decision = decide(Evidence([(SOUND, FAILS)], [row("faster"), row("slower", case="x")]))
    assert (decision.reasons, decision.broken) == (["limit/stack failed"], True)


def test_releases_may_behave_unlike_a_baseline():
    base, ours, *_ = TESTS["behaves otherwise"]
    decision = decide(Evidence([(base, ours)], SAME, same_tree=False))
    assert decision.state is OK
    assert "an empty slot" in decision.remarks[0]


def test_the_gravest_mode_decides():
    ok, regressed, undecided = (
        decide(Evidence([(SOUND, ours)], SAME)) for ours in (SOUND, FAILS, NO_BOOT)
    )
    assert worst([ok, undecided, regressed]).state.value == 1
    assert worst([ok, undecided]).state.value == 125
    assert worst([ok, ok]).state.value == 0
