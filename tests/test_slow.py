# SPDX-License-Identifier: GPL-2.0
"""Whole kernel builds: the worked example, two commits, a bisection, and the newest tree."""

import re
import shutil
from pathlib import Path

import pytest

import kernel_edits
from support import ROOT, edit, records, run, vmtest
from vmtest.kernels.resolve import resolve
from vmtest.kernels.source import JIT

pytestmark = pytest.mark.slow
LONG = {"timeout": 3600}


@pytest.mark.parametrize("series", ["5.10", "6.1"])
def test_the_wide_counter_is_faster(series, tmp_path):
    """As measured on AMD's Zen 4 and Zen 5. Another CPU may not stall on the narrow store."""
    patch = ROOT / f"examples/wide-counter-{series}.patch"
    done = vmtest("-k", series, "--patch", patch, "-o", tmp_path, **LONG)
    assert re.search(r"static/per_call .*\] +faster", done.stdout)


def test_the_fast_counter_is_sound_and_slows_nothing(tmp_path):
    patch = ROOT / "examples/fast-counter-6.12.patch"
    done = vmtest("-k", "v6.12", "--patch", patch, "--selftests", "-v", "-o", tmp_path, **LONG)
    assert re.search(r"(?m)^ *static/per_call .*\] +faster", done.stdout)
    assert re.search(r"calls/per_call .* same code", done.stdout)


def test_a_harmless_patch(tmp_path):
    diff = kernel_edits.as_diff(resolve("build:v5.10").read(JIT), kernel_edits.HARMLESS)
    (tmp_path / "my.diff").write_text(diff)
    done = vmtest("-k", "v5.10", "--patch", tmp_path / "my.diff", "-o", tmp_path, **LONG)
    assert re.findall(r"(\w+) key, .*: no difference", done.stdout) == ["static", "dynamic"]


def test_the_newest_tree_builds_and_passes(tmp_path):
    options = ["--config=traffic", "--retpoline=on,off", "-o", tmp_path]
    tests = ["./test_progs", "-t", "cost,limit,traffic/20x1"]
    vmtest("-k", "build:v7.3", *options, "--", *tests, **LONG)
    assert {outcome["status"] for outcome in records(tmp_path, "outcome")} == {"OK"}
    assert {c["jump"] for c in records(tmp_path, "graph", test="tailcall_cost")} == {
        "direct",
        "retpoline",
        "plain",
    }


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Ten commits on 5.10, tagged c1 to c10. c5 does not compile, and c8 is slow."""
    tree = tmp_path_factory.mktemp("history") / "linux"
    shutil.copytree(resolve("build:v5.10").path, tree, symlinks=True)

    def git(*arguments, **options):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "gc.auto=0")
        return run("git", *identity, *arguments, cwd=tree, **options)

    git("init", "-q")
    git("add", "--force", "--all")
    changes = {5: kernel_edits.NO_COMPILE, 6: kernel_edits.NO_COMPILE[::-1], 8: kernel_edits.SLOW}
    for number in range(11):
        edit(tree / JIT, *changes.get(number, kernel_edits.HARMLESS))
        git("commit", "-qam", f"commit {number}")
        git("tag", f"c{number}")
    git.tree = tree
    return git


def test_two_commits(history, tmp_path):
    done = vmtest(
        "-k", f"{history.tree}@c7", "-k", f"{history.tree}@c8", "-v", "-o", tmp_path, **LONG
    )
    assert re.search(r"\+ +pause", done.stdout)
    assert re.search(r"static/per_call .*\] +slower", done.stdout)
    for tag in ("c7", "c8"):
        assert history("rev-parse", "--short=12", tag).stdout.strip() in done.stdout


def test_git_bisect_finds_the_slow_commit(history, tmp_path):
    vmtest("-k", f"{history.tree}@c0", "-o", tmp_path, **LONG)
    history("bisect", "start", "c10", "c0")
    command = (ROOT / "vmtest.sh", "-k", Path(), "--baseline", tmp_path)
    output = history("bisect", "run", *command, **LONG).stdout
    assert history("rev-parse", "c8").stdout.strip() + " is the first bad commit" in output
    assert re.search(r"# skip: .* commit 5", history("bisect", "log").stdout)
    assert not history("status", "--porcelain", "--ignored").stdout
