# SPDX-License-Identifier: GPL-2.0
"""The one rule for the files that the commands write: docs/commands.md."""

import json
import os
import shutil
import subprocess

import pytest

from support import DATA, ROOT, TEST_PROGS, example, records, run, test_progs

QUICK = ("-t", "tailcall_limit")
SAMPLE = DATA / "format-2/6.12.jsonl"
# By kind: a command that lacks only the file's name, what it writes, and its status on a refusal.
WRITERS = {
    "results": ([TEST_PROGS, *QUICK, "--results"], '{"type":"run"', 3),
    "summary": ([TEST_PROGS, *QUICK, "-J"], '{"success"', 3),
    "snapshot": ([TEST_PROGS, "--snapshot"], '{"type":"run"', 3),
    "report": ([ROOT / "tailcost", "report", DATA / "format-1/xdp.jsonl", "-o"], "<!DOCTYPE", 2),
}
every_writer = pytest.mark.parametrize("kind", WRITERS)


def write(kind, path, status=0):
    return run(*WRITERS[kind][0], path, status=status)


def in_shell(script, kind, folder):
    """The script has the command, less the file's name, as "$@"."""
    return run("sh", "-c", script, "sh", *WRITERS[kind][0], cwd=folder, status=None)


@pytest.fixture(scope="module")
def one_of_each(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    for kind in WRITERS:
        write(kind, folder / kind)
    shutil.copy(example("chain"), folder / "object")
    (folder / "page").write_text("<!DOCTYPE html>\n<title>My own page</title>")
    return folder


@every_writer
def test_only_a_file_of_the_same_kind_is_replaced(one_of_each, kind, tmp_path):
    for other in (path for path in one_of_each.iterdir() if path.name != kind):
        before = other.read_bytes()
        done = write(kind, other, status=WRITERS[kind][2])
        assert f"cannot write {other}: it exists, and is not" in done.stderr
        assert not done.stdout, "the refusal must come before the work"
        assert other.read_bytes() == before


@pytest.mark.parametrize("kind", ["results", "summary", "report"])
def test_an_earlier_file_is_replaced_through_a_link_and_stays_private(one_of_each, kind, tmp_path):
    saved = "\ufeff" + (one_of_each / kind).read_text().replace("\n", "\r\n")
    (tmp_path / "old").write_text(saved)
    (tmp_path / "old").chmod(0o600)
    (tmp_path / "link").symlink_to("old")
    write(kind, tmp_path / "link")
    assert (tmp_path / "old").read_text().lstrip().startswith(WRITERS[kind][1])
    assert (tmp_path / "old").stat().st_mode & 0o777 == 0o600
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "old"]


@every_writer
@pytest.mark.parametrize(
    "script", ['"$@" /dev/stdout >> log', 'ln -s /dev/fd/7 link; "$@" link 7>> log']
)
def test_a_log_is_added_to(kind, script, tmp_path):
    (tmp_path / "log").write_text("yesterday\n")
    assert in_shell(script, kind, tmp_path).returncode == 0
    text = (tmp_path / "log").read_text()
    assert text.startswith("yesterday\n")
    assert WRITERS[kind][1] in text


@every_writer
def test_a_descriptor_keeps_its_place(kind, tmp_path):
    in_shell('{ echo before >&5; "$@" /proc/self/fd/5; echo after >&5; } 5> log', kind, tmp_path)
    text = (tmp_path / "log").read_text()
    assert text.removeprefix("before\n").lstrip().startswith(WRITERS[kind][1])
    assert text.endswith("after\n")


@every_writer
def test_a_descriptor_that_was_opened_for_reading_is_refused(kind, tmp_path):
    (tmp_path / "input").write_text("mine")
    assert in_shell('"$@" /dev/stdin < input', kind, tmp_path).returncode == WRITERS[kind][2]
    assert (tmp_path / "input").read_text() == "mine"


def test_a_named_pipe_and_a_dangling_link(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("new")
    command = [TEST_PROGS, *QUICK, "--results", tmp_path / "pipe", "-J", tmp_path / "link"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL):
        assert records(tmp_path / "pipe", "end")
    assert json.loads((tmp_path / "new").read_text())["success"] == 1


def test_results_in_the_file_of_standard_output(tmp_path):
    assert in_shell('"$@" log > log', "results", tmp_path).returncode == 0
    assert '0 FAILED\n{"type":"run"' in (tmp_path / "log").read_text()


@pytest.mark.parametrize("selection", ["tailcall_object", "tailcall_fuzz", "tailcall_limit/absent"])
def test_a_run_that_measured_nothing_replaces_no_results(selection, tmp_path):
    earlier = shutil.copy(SAMPLE, tmp_path / "earlier")
    assert "measured nothing" in test_progs("-t", selection, "--results", earlier).stderr
    assert earlier.read_bytes() == SAMPLE.read_bytes()
    test_progs("-t", selection, "--results", tmp_path / "new")
    assert records(tmp_path / "new", "outcome")


def test_the_other_names_of_results_follow_the_rule(tmp_path):
    (tmp_path / "r.failed").write_text("my notes")
    assert "r.failed: it exists" in write("results", tmp_path / "r", status=3).stderr
    test_progs(*QUICK, env={"TAILCOST_RESULTS": tmp_path / "r.failed"}, status=3)
    assert (tmp_path / "r.failed").read_text() == "my notes"
    done = test_progs(*QUICK, "--results", tmp_path / "s", "-J", f"{tmp_path}/./s", status=3)
    assert "would both write" in done.stderr
