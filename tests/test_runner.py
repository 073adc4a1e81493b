# SPDX-License-Identifier: GPL-2.0
"""test_progs as a runner: selection, output and exit statuses."""

import fnmatch
import json
import re
import signal
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import ROOT, TEST_PROGS, copy_of_the_tree, records, run, tailcost, test_progs, wait_for

MISBEHAVING = """#include <signal.h>
#include <test_progs.h>
void test_zz_crashes(void)
{
	if (test__start_subtest("inner"))
		raise(SIGSEGV);
}
void test_zz_mixed(void)
{
	if (test__start_subtest("passes"))
		printf("quiet words\\n");
	if (test__start_subtest("fails"))
		ASSERT_EQ(1, 2, "the \\"count\\"");
	if (test__start_subtest("skips"))
		test__skip();
}
"""


def subtests(done):
    return re.findall(r"^#\d+/\d+ +tailcall_limit/(\S+):OK$", done.stdout, re.MULTILINE)


@pytest.fixture(scope="module")
def misbehaving(tmp_path_factory):
    tree = copy_of_the_tree(tmp_path_factory.mktemp("misbehaving"))
    (tree / "prog_tests/zz.c").write_text(MISBEHAVING)
    run("make", "-s", "-j2", cwd=tree)
    return tree / "test_progs"


@pytest.fixture(scope="module")
def names():
    return test_progs("-l").stdout.split()


def test_list_and_count(names):
    assert {"tailcall_cost", "tailcall_cost_merged", "tailcall_limit"} <= set(names)
    assert int(test_progs("-c", status=None).stdout) == len(names)


@given(
    glob=st.lists(st.sampled_from(["*", "tailcall_", "cost", "_merged", "t", "limit"]), min_size=1)
)
def test_globs_agree_with_fnmatch(names, glob):
    pattern = "".join(glob)
    matching = fnmatch.filter(names, pattern)
    assert test_progs("-l", "-a", pattern, status=None).stdout.split() == matching
    others = [name for name in names if name not in matching]
    assert test_progs("-l", "-d", pattern, status=None).stdout.split() == others


@given(text=st.text(alphabet="0123456789,-/ x", min_size=1, max_size=12))
def test_any_number_list_is_taken_or_refused(text):
    done = test_progs("-l", f"--num={text}", status=None)
    assert done.returncode in {0, 2} or (done.returncode > 0 and "-n" in done.stderr)


def test_subtests_by_substring_and_deny_wins():
    done = test_progs("-t", "limit/33_calls,limit/stack", "-b", "limit/dynamic")
    assert subtests(done) == ["static/33_calls", "large_stack"]
    assert done.stdout.endswith("Summary: 1/2 PASSED, 0 SKIPPED, 0 FAILED\n")


def test_subtests_by_number(names):
    done = test_progs("-n", f"{names.index('tailcall_limit') + 1}/1,9-10")
    assert subtests(done) == ["static/33_calls", "callee_saved", "large_stack"]


def test_list_file_from_another_system(tmp_path):
    path = tmp_path / "my list"
    path.write_bytes(b"\xef\xbb\xbf# mine\r\n\r\n tailcall_limit/large_stack # why\r\n")
    assert subtests(test_progs("-a", f"@{path}")) == ["large_stack"]


def test_nothing_selected():
    test_progs("-t", "no_such_test", status=2)


@pytest.mark.parametrize("budget", ["abc", "-1", "nan", "1x", ""])
def test_bad_budget(budget):
    done = test_progs("-t", "tailcall_cost", f"--budget={budget}", status=None)
    assert done.returncode not in {0, 1}
    assert "--budget" in done.stderr


def test_without_privilege():
    done = run("setpriv", "--bounding-set=-all", "--inh-caps=-all", TEST_PROGS, status=3)
    assert "CAP_BPF" in done.stderr
    assert "vmtest.sh" in done.stderr


@pytest.mark.parametrize("workers", [[], ["-j2"]])
def test_failure_and_json_summary(misbehaving, tmp_path, workers):
    done = run(misbehaving, "-t", "zz_mixed,limit", "-J", tmp_path / "j", *workers, status=1)
    for line in ("zz_mixed/passes:OK", "zz_mixed/fails:FAIL", "zz_mixed/skips:SKIP", "limit:OK"):
        assert line in done.stdout
    assert "quiet words" not in done.stdout
    summary = json.loads((tmp_path / "j").read_text())
    assert (summary["failed"], summary["skipped"]) == (1, 1)
    assert 'the "count"' in summary["results"][0]["subtests"][0]["message"]


def test_verbose_shows_a_passing_test(misbehaving):
    assert "quiet words" in run(misbehaving, "-v", "-t", "zz_mixed/passes").stdout


def test_a_crash_names_the_test(misbehaving):
    done = run(misbehaving, "-t", "zz_crashes", status=None)
    assert done.returncode
    assert "zz_crashes/inner" in done.stdout + done.stderr


def test_a_failed_run_keeps_earlier_results(misbehaving, tmp_path):
    path = tmp_path / "r.jsonl"
    run(misbehaving, "-t", "limit", "--results", path)
    before = path.read_bytes()
    run(misbehaving, "-t", "zz_mixed", "--results", path, status=1)
    assert path.read_bytes() == before
    assert records(tmp_path / "r.jsonl.failed", "outcome", status="FAIL")


def test_an_interrupted_run_keeps_earlier_results(tmp_path):
    path = tmp_path / "r.jsonl"
    earlier = '{"type":"run","tool":"tailcost"}\n'
    path.write_text(earlier)
    command = [TEST_PROGS, "-v", "-t", "tailcall_cost", "--budget", "60", "--results", path]
    with (tmp_path / "out").open("w") as out, subprocess.Popen(command, stdout=out) as process:
        wait_for(
            lambda: "bpf-prog" in run("ls", "-l", f"/proc/{process.pid}/fd", status=None).stdout
        )
        process.send_signal(signal.SIGINT)
    assert process.returncode
    assert path.read_text() == earlier


@pytest.mark.parametrize("command", [TEST_PROGS, ROOT / "vmtest.sh", ROOT / "tailcost"])
def test_help_and_version(command):
    assert "examples:" in run(command, "--help").stdout.lower()
    assert (ROOT / "VERSION").read_text().strip() in run(command, "--version").stdout


def test_a_run_that_fails_always_writes_the_failed_file(misbehaving, tmp_path):
    run(misbehaving, "-t", "zz_mixed", "--results", tmp_path / "r", status=1)
    assert records(tmp_path / "r.failed", "outcome", status="FAIL")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_the_finished_tests(tmp_path, number):
    command = [TEST_PROGS, "-j1", "-a", "tailcall_limit,tailcall_cost", "--budget=60"]
    with subprocess.Popen(
        [*command, "--results", tmp_path / "r"], stdout=subprocess.PIPE
    ) as process:
        assert b"tailcall_limit" in process.stdout.readline()
        process.send_signal(number)
    assert process.returncode == -number
    assert {record["test"] for record in records(tmp_path / "r", "outcome")} == {"tailcall_limit"}
    assert "was cut off" in tailcost("show", tmp_path / "r").stderr


def test_a_crash_keeps_the_finished_tests(misbehaving, tmp_path):
    run(misbehaving, "-t", "limit,zz_crashes", "--results", tmp_path / "r", status=-signal.SIGSEGV)
    assert records(tmp_path / "r", "outcome", test="tailcall_limit", subtest=None, status="OK")
    assert records(tmp_path / "r", "outcome", subtest="inner", status="FAIL")


def test_a_closed_pipe_loses_nothing(tmp_path):
    script = '"$0" -a tailcall_cost,tailcall_limit --budget 0.1 --results "$1" | true'
    (tmp_path / ".r.partial").write_text("left by a run that was killed")
    run("sh", "-c", script, TEST_PROGS, tmp_path / "r")
    assert records(tmp_path / "r", "outcome", test="tailcall_limit", subtest=None)
    assert records(tmp_path / "r", "end")
    assert [path.name for path in tmp_path.iterdir()] == ["r"]


def test_upstreams_other_options(misbehaving):
    assert "All error logs" in run(misbehaving, "-t", "zz_mixed", "-w", "60", status=1).stdout
    done = run(misbehaving, "-t", "zz_mixed", "--no-error-summary", status=1)
    assert "All error logs" not in done.stdout


@pytest.mark.parametrize(
    ("command", "status"), [([TEST_PROGS, "-t", "limit"], 3), ([ROOT / "vmtest.sh", "--list"], 125)]
)
def test_a_closed_stdout(command, status):
    done = run("sh", "-c", '"$@" >&-', "sh", *command, status=status)
    assert "standard output is closed" in done.stderr
