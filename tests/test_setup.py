# SPDX-License-Identifier: GPL-2.0
"""What make setup asks for on a machine that has nothing, and what says so afterwards."""

import os

import pytest

from support import TEST_PROGS, copy_of_the_tree, offered_clangs, run

RECORDER = '#!/bin/sh\necho "$(basename "$0") $*" >> "$RECORD"\n'


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """With recorders in place of the programs that would change this machine."""
    tree = copy_of_the_tree(tmp_path_factory.mktemp("setup"))
    (tree / "bin").mkdir()
    (tree / "vmtest.sh").unlink()
    for name in ("bin/apt-get", "scripts/venv.sh", "vmtest.sh"):
        (tree / name).write_text(RECORDER)
        (tree / name).chmod(0o755)
    (tree / "bin/dpkg-query").symlink_to("/bin/false")
    (tree / "test_progs").symlink_to(TEST_PROGS)
    return tree


@pytest.fixture
def asked(tree, tmp_path):
    def make(*goals, launcher=()):
        env = {"PATH": f"{tree}/bin:{os.environ['PATH']}", "RECORD": tmp_path / "record"}
        env |= {"TAILCOST_OUTPUT": ""}
        (tmp_path / "record").write_text("")
        # Of the goals, only setup and run are carried out, and those compile nothing.
        done = [f"--old-file={goal}" for goal in goals if goal not in {"setup", "run"}]
        quick = ["MAKE=true", "FIRST_TESTS=tailcall_limit"]
        run(*launcher, "make", *done, *quick, *goals, cwd=tree, env=env)
        return set((tmp_path / "record").read_text().split())

    return make


def test_a_run_on_the_host_needs_only_the_compilers(asked):
    words = asked("setup", "run")
    assert {"gcc", "clang", "bpftool", "libbpf-dev"} <= words
    assert not {"qemu-system-x86", "python3", "venv.sh", "chromium", "flex", "vmtest.sh"} & words


def test_a_run_in_a_guest_adds_qemu_and_python(asked):
    words = asked("setup", "run", launcher=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    assert {"qemu-system-x86", "scripts/requirements.txt", "vmtest.sh"} <= words
    assert not {"chromium", "flex", "tests/requirements.txt"} & words


@pytest.mark.parametrize("goals", ["", "check", "run check", "lint", "bench", "results", "install"])
def test_any_other_goal_gets_everything(asked, goals):
    wanted = {"qemu-system-x86", "libpcap-dev", "iperf3", "flex", "pahole", "chromium", "graphviz"}
    assert wanted | {"tests/requirements.txt"} <= asked("setup", *goals.split())


def test_only_the_checks_get_the_tools_for_arm64(asked):
    added = asked("setup", "check") - asked("setup")
    assert added == {"qemu-system-arm", "gcc-aarch64-linux-gnu"}


def test_the_slow_checks_get_their_own_packages(asked):
    added = asked("setup", "check-slow") - asked("setup", "check")
    clangs = offered_clangs()
    assert added == {"mmdebstrap", "genext2fs", "llvm-dev", clangs[0], clangs[-1]}


@pytest.mark.parametrize(
    ("command", "status", "advice"),
    [
        (["make", "check"], 2, "run 'make setup check'"),
        (["make", "SKELS=", "lint"], 2, "run 'make setup lint'"),
        (["make", "bench", "MAKE=true"], 2, "Run 'make setup'"),
        (["./tailcost", "--version"], 2, "Run 'make setup'"),
        (["vmtest/vmtest.sh", "--list"], 125, "Run 'make setup'"),
    ],
)
def test_a_later_command_names_the_setup_that_it_needs(tree, command, status, advice):
    assert advice in run(*command, cwd=tree, status=status).stderr
