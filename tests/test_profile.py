# SPDX-License-Identifier: GPL-2.0
"""tailcost profile, on chains that run on this machine, and on its recordings."""

import signal
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from experiments import figures
from fleet_playbook import playbook
from profiles import SAMPLES, TAILCOST, WORK, built, by_name, drive, driver, live, read, shares
from support import (
    SAMPLE,
    TEST_PROGS,
    records,
    rows,
    run,
    tailcost,
    test_progs,
    wait_for,
    write_records,
)
from tailcost.profile import text
from tailcost.profile.usage import Time, share_interval


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "node.jsonl"
    command = [TEST_PROGS, "--snapshot", path, "--seconds=2", "@"]
    drive("loop", built("chains", "HELPER_CALLS=4"), *command)
    return path


def edited(recording, path, edit):
    found = records(recording)
    edit(*(next(r for r in found if r["type"] == kind) for kind in ("run", "graph", "profile")))
    return write_records(path, found)


def test_shares_under_real_traffic_agree_with_tailcall_object(tmp_path):
    file = built("chains", "WORK=300")
    test_progs(
        "-t",
        "tailcall_object",
        "--object",
        file,
        "--entry=first",
        "--budget=1",
        "--results",
        tmp_path / "r",
    )
    timed = {
        case.rpartition("/")[2]: statistics.median(figure["values"])
        for case, figure in figures(tmp_path / "r", "tailcall_object").items()
        if "/stage" in case
    }
    profile = live("veth", file, "--seconds=3", "in")
    assert list(by_name(profile)) == list(timed) == list(WORK)
    expected = {name: ns / sum(timed.values()) for name, ns in timed.items()}
    assert shares(profile) == pytest.approx(expected, abs=0.05)


def test_a_tracing_chain_has_the_shares_of_its_work():
    file = built("chains", 'SECTION="raw_tp/sys_enter"', "DYNAMIC", "WORK=300")
    profile = live("attach", file, "--seconds=2", "@")
    assert shares(profile) == pytest.approx(WORK, abs=0.05)
    assert profile["chains"][0]["indirect_seconds"] > 0


def test_helpers_lines_and_depths(recording):
    profile = read(recording)
    programs = by_name(profile)
    assert programs["third"]["helper_seconds"] > 0.1 * programs["third"]["cpu_seconds"]
    assert programs["second"]["helper_seconds"] < 0.02 * programs["second"]["cpu_seconds"]
    line = programs["second"]["lines"][0]["line"]
    assert "the hottest line" in (SAMPLES / "chains.c").read_text().splitlines()[line - 1]
    assert [list(each["depths"]) for each in programs.values()] == [["0"], ["1"], ["2"], []]
    assert profile["chains"][0]["deepest"] == 3
    words = " ".join(tailcost("profile", "--lines", recording).stdout.split())
    assert f"second chains.c:{line}" in words
    assert "at least 3 of the 33" in words


@pytest.mark.parametrize("key", ["STATIC", "DYNAMIC"])
def test_a_chain_without_work_is_mostly_tail_calls(key, recording):
    def part(profile):
        return profile["chains"][0]["tail_call_seconds"] / profile["chains"][0]["cpu_seconds"]

    # A repeated run of an XDP program would spend the second waiting for RCU.
    file = built("chains", 'SECTION="tc"', "WORK=0", key)
    assert part(live("loop", file, "--seconds=1", "@")) > 0.35
    assert part(read(recording)) < 0.1


@pytest.mark.parametrize(
    ("part", "words"), [(0, "under 10%"), (9.9, "under 10%"), (44, "40% to 50%"), (100, "to 100%")]
)
def test_the_share_of_the_tail_calls_is_given_as_a_band(part, words):
    assert words in text.on_tail_calls(Time(samples=1000, total=100, tail_calls=part))


def test_an_idle_chain_is_said_to_be_idle():
    done = drive("idle", built("chains"), TAILCOST, "profile", "--seconds", "0.2s", "@")
    assert done.stdout.startswith("Every chain was idle.")


@pytest.mark.parametrize("section", ["perf_event", "raw_tp/sched_switch"])
def test_what_a_timer_cannot_see_is_not_shown_as_zero(section, tmp_path):
    command = [TEST_PROGS, "--snapshot", tmp_path / "r", "--seconds=0.1", "@"]
    drive("idle", built("chains", f'SECTION="{section}"'), *command)
    timer = edited(tmp_path / "r", tmp_path / "t", lambda _r, _g, p: p.update(sees_irqs_off=False))
    for program in read(timer)["programs"]:
        assert program["cpu_seconds"] is None
        assert "interrupts off" in program["unseen"]
    assert "Not seen: first" in tailcost("profile", timer).stdout


def test_a_program_that_replaces_another_gets_its_own_samples(tmp_path):
    drive("swap", built("chains"), TEST_PROGS, "--snapshot", tmp_path / "r", "--seconds=4", "@")
    profile = read(tmp_path / "r")
    programs, notes = by_name(profile), " ".join(profile["notes"])
    assert "stages[3] had changed from last" in notes
    assert "Unloaded meanwhile: last" in notes
    # At any time one of the two runs, with once or eight times the work of "first".
    last, spare, first = (programs[name]["cpu_seconds"] for name in ("last", "spare", "first"))
    assert min(last, spare) > 0
    # A busy machine leaves "first" some fifty samples. Charging "spare" to "last" would give 5.
    assert 0.5 < (last + spare / 8) / first < 2


def test_without_breakpoints_the_rest_is_kept(recording, tmp_path):
    profile = live("loop", built("chains"), "--misses", "--seconds=0.5", "@")
    assert not profile["misses"]
    assert profile["chains"][0]["cpu_seconds"]
    assert bool(profile["sites"]) != any("No misses were counted" in n for n in profile["notes"])


def test_nothing_is_left_when_it_is_killed():
    def ours():
        return "tailcost_depth" in run("bpftool", "prog").stdout + run("bpftool", "map").stdout

    command = [driver(), "idle", built("chains"), TAILCOST, "profile", "--seconds=100", "@"]
    with subprocess.Popen(command) as process:
        wait_for(ours)
        child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        run("kill", f"-{signal.SIGKILL}", child.strip())
    wait_for(lambda: not ours(), seconds=10)


def test_nodes_are_added_up_by_program(recording, tmp_path):
    def renumber(facts, graph, _profile):
        facts["label"] = "other"
        for program in graph["programs"]:
            program["id"] += 1000

    (tmp_path / "a.jsonl").write_bytes(recording.read_bytes())
    edited(recording, tmp_path / "b.jsonl", renumber)
    one, both = by_name(read(recording)), by_name(read(tmp_path, recording))
    assert list(both) == list(one)
    for name, program in both.items():
        assert program["cpu_seconds"] == pytest.approx(2 * one[name]["cpu_seconds"], abs=1e-5)
        assert one[name]["share_low"] < program["share_low"] < program["share"]
        assert program["id"] is None


def test_the_playbook_collects_profiles(tmp_path):
    host = {
        "ansible_connection": "local",
        "ansible_become": False,
        "ansible_python_interpreter": sys.executable,
        "tailcost_folder": str(tmp_path / "on the host"),
        "tailcost_profile_arguments": ["--seconds", 0.1],
    }
    playbook(tmp_path, {"here": host}, name="profile.yml")
    [fetched] = tmp_path.glob("results/profiles/*/here.jsonl")
    assert records(fetched, "run", label="here")
    assert read(fetched.parent)["profiles"] == 1


def test_names_stay_text(recording, tmp_path):
    def rename(_facts, graph, _profile):
        for program in graph["programs"]:
            program["name"] = "=cmd\x1b[2J<b>" + program["name"]

    path = edited(recording, tmp_path / "r.jsonl", rename)
    assert "\x1b" not in tailcost("profile", "--lines", path).stdout
    found = rows(tailcost("profile", "--csv", path).stdout)
    assert [row["program"] for row in found] == [rf"'=cmd\x1b[2J<b>{name}" for name in WORK]


def test_the_report_draws_shares_and_misses(recording, tmp_path):
    def add_miss(_facts, graph, profile):
        site = graph["sites"][0]
        graph["programs"][site["program"]]["name"] = "<b>mine"
        miss = {"map": graph["arrays"][0]["id"], "key": 7, "why": "empty", "count": 1234}
        watch = {name: site[name] for name in ("program", "function", "insn")}
        watch |= {"seconds": 2, "let_go": False, "unread": 0, "sees": ["empty"]}
        profile.update(no_misses="", watches=[watch | {"misses": [miss | {"at_most": ""}]}])

    tailcost("report", "-o", tmp_path / "page", edited(recording, tmp_path / "r.jsonl", add_miss))
    top, _, body = (tmp_path / "page").read_text().partition("</header>")
    assert "1,234 tail calls missed" in top
    drawn = body.partition('<section id="profile"')[2].partition("<svg")[2].partition("</svg>")[0]
    share = read(recording)["programs"][0]["share"]
    for words in ("&lt;b&gt;mine", f"{share:.0%} of the time", "stages[7]", "1,234 missed"):
        assert words in drawn


def test_with_no_tail_calls_it_says_so(recording, tmp_path):
    def empty(_facts, graph, profile):
        graph.update(programs=[], arrays=[], sites=[])
        profile.update(programs=[], samples=[], depths=[])

    done = tailcost("profile", edited(recording, tmp_path / "r.jsonl", empty))
    assert done.stdout == "No loaded program makes tail calls.\n"


def test_bad_input(recording, tmp_path):
    torn = edited(
        recording, tmp_path / "torn.jsonl", lambda _r, _g, p: p["programs"].append(p["programs"][0])
    )
    for arguments, words in {
        ("no_such_program",): "Interfaces: lo",
        ("--seconds=0",): "up to 3600 seconds",
        (tmp_path / "absent.jsonl",): "No such file",
        (SAMPLE,): "there is no profile in",
        (recording, "--misses"): "is a recording",
        (torn,): "not the programs that it is of",
    }.items():
        assert words in tailcost("profile", *arguments, status=2).stderr
    for arguments in (
        ["--seconds=1"],
        ["--snapshot=x", "--misses"],
        ["--snapshot=x", "--seconds=x"],
    ):
        assert "--seconds" in test_progs(*arguments, status=3, cwd=tmp_path).stderr
    without = ["setpriv", "--bounding-set=-sys_admin", TAILCOST, "profile"]
    assert "CAP_SYS_ADMIN" in drive("idle", built("chains"), *without, status=2).stderr


@given(st.integers(0, 10**6), st.integers(1, 10**6))
def test_a_shares_interval_is_wilsons(part, rest):
    expected = binomtest(part, part + rest).proportion_ci(method="wilson")
    assert share_interval(part, part + rest) == pytest.approx(expected, abs=1e-4)
