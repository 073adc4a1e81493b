# SPDX-License-Identifier: GPL-2.0
"""The cache removes what is damaged or abandoned, and nothing of the user's."""

import os
import signal
import sys

import pytest

from support import ROOT, run, vmtest
from vmtest import scratch
from vmtest.arch import X86_64
from vmtest.errors import VmtestError
from vmtest.kernels import cache, kconfig
from vmtest.kernels.build import Workspace


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILCOST_CACHE", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)


def fill(entry):
    (entry / "origin").write_text("here")


def users_folder(path):
    path.mkdir(parents=True)
    (path / "notes").write_text("mine")
    return path / "notes"


def test_pruning_spares_what_the_cache_did_not_make(tmp_path):
    names = ("kernels/v6.1", "builds/0123456789ab", "sources/linux", "apt/.x.partial", "elsewhere")
    mine = [users_folder(tmp_path / name) for name in names]
    (tmp_path / "kernels/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "kernels/bzImage").touch()
    with pytest.raises(VmtestError, match="did not make it"):
        cache.entry("kernels", "v6.1", fill)
    cache.entry("kernels", "v5.10", fill)
    (cache.entry("kernels", "v5.4", fill) / cache.MARKER).unlink()  # as earlier versions left it
    with cache.workspace("builds", "ours"):
        pass

    removed = vmtest("--prune-cache").stdout.split()[1::2]
    assert removed == ["kernels/v5.10", "kernels/v5.4", "builds/ours"]
    assert all(path.exists() for path in mine)
    assert sorted(os.listdir(tmp_path / "kernels")) == ["bzImage", "link", "v6.1"]  # noqa: PTH208


@pytest.mark.parametrize("name", ["origin", cache.MARKER])
@pytest.mark.parametrize("damage", [b"", b"\xff\xfe", b"hers"])
def test_a_damaged_entry_is_filled_again(name, damage):
    entry = cache.entry("kernels", "one", fill)
    cache.entry("kernels", "one", pytest.fail)
    (entry / name).write_bytes(damage)
    (entry / "old").touch()
    cache.entry("kernels", "one", fill)
    assert (entry / "origin").read_text() == "here"
    assert not (entry / "old").exists()


KILLED = """
import os
from vmtest import scratch
from vmtest.kernels import cache
with scratch.temporary_folder():
    cache.entry("sources", "killed", lambda entry: os.kill(os.getpid(), 9))
"""


def test_a_later_run_removes_what_a_killed_one_left(tmp_path):
    def leftovers():
        return {*tmp_path.glob("vmtest-*"), *tmp_path.glob("sources/.*")}

    mine = users_folder(tmp_path / "vmtest-mine")
    env = {"PYTHONPATH": f"{ROOT}:{ROOT}/scripts"}
    run(sys.executable, "-c", KILLED, env=env, status=-signal.SIGKILL)
    assert len(leftovers()) == 3

    def fill_while_another_run_starts(entry):
        with scratch.temporary_folder() as live:
            vmtest("--list-cache")
            assert leftovers() == {mine.parent, live, entry}

    cache.entry("sources", "live", fill_while_another_run_starts)
    assert leftovers() == {mine.parent}


def test_a_config_that_lost_an_option_is_made_again(tmp_path):
    """Any build while pahole is missing takes BTF out of the .config."""
    workspace, wanted = Workspace(tmp_path, X86_64, ()), {"CONFIG_DEBUG_INFO_BTF": "y"}
    dot_config, log = workspace.objects / ".config", tmp_path / "log"
    for folder in (workspace.tree, workspace.objects):
        folder.mkdir()
    (workspace.tree / "Makefile").write_text(
        "tinyconfig:\n\techo CONFIG_TINY=y > $(O)/.config\nolddefconfig:\n"
    )

    def times_configured():
        workspace.configure(wanted, wanted, "6.12", log)
        assert kconfig.load(dot_config) == {"CONFIG_TINY": "y"} | wanted
        return log.read_text().count("CONFIG_TINY")

    assert (times_configured(), times_configured()) == (1, 1)
    dot_config.write_text("CONFIG_TINY=y\n")
    assert times_configured() == 2
