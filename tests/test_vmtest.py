# SPDX-License-Identifier: GPL-2.0
"""vmtest.sh with other commands than the suite, and when things go wrong."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import ROOT, run, vmtest, wait_for
from vmtest.kernels.resolve import resolve
from vmtest.kernels.version import Version


@pytest.fixture(scope="module")
def image():
    return resolve("v5.10").image


@pytest.fixture
def guest(tmp_path):
    return lambda *words, **options: vmtest("-k", "v5.10", "-o", tmp_path, *words, **options)


def test_arguments_streams_and_status(guest):
    script = 'printf "[%s]" "$@"; echo wrong >&2; exit 7'
    words = ["a b", "", "$HOME;'\"", "--", "é\nx"]
    done = guest("--", "sh", "-c", script, "sh", *words, status=7)
    assert done.stdout == "".join(f"[{word}]" for word in words)
    assert "wrong\n" in done.stderr


def test_shell(guest):
    assert guest("-s", input="echo $((6 * 7))\nexit 3\n", status=3).stdout == "42\n"


def test_an_image_in_a_path_with_spaces_and_without_privilege(image, tmp_path):
    path = tmp_path / "my kernel, a copy"
    path.write_bytes(image.read_bytes())
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    done = run(*powerless, ROOT / "vmtest.sh", "-k", path, "--", "uname", "-r")
    assert done.stdout.startswith("5.10.")


def test_list():
    offered = [line.split()[0] for line in vmtest("--list").stdout.splitlines()]
    assert {"v5.10", "v6.1", "v6.12"} <= set(offered)


def test_a_warning_in_the_kernels_log_fails_the_run(guest):
    done = guest("--", "sh", "-c", "echo 'WARNING: CPU: 0 PID: 1 at x.c:1' > /dev/kmsg", status=1)
    assert "WARNING: CPU: 0" in done.stderr


def test_a_panic(guest):
    done = guest("--", "sh", "-c", "echo c > /proc/sysrq-trigger", status=125)
    assert "Kernel panic" in done.stderr
    assert "The console ends with" in done.stderr


def test_a_hang(guest):
    assert "--timeout" in guest("--timeout", "3", "--", "sleep", "999", status=125).stderr


def test_a_mode_that_did_not_take_effect(guest, tmp_path):
    done = guest("--retpoline", "on", "--append", "nospectre_v2", status=125)
    assert "--retpoline on did not take effect" in done.stderr
    assert not list(tmp_path.glob("*.jsonl"))


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("README.md", "is not a kernel"),
        ("docs", "is not a kernel tree"),
        ("v5.10.9999", "cannot find v5.10.9999"),
        ("v3.10", "4.19 or later"),
        ("banana", "is not a version"),
        (".@no-such-revision", "no such revision"),
    ],
)
def test_what_is_no_kernel(kernel, words):
    assert words in vmtest("-k", kernel, status=125).stderr


def test_an_image_that_was_cut_short(image, tmp_path):
    (tmp_path / "half").write_bytes(image.read_bytes()[: 1 << 20])
    assert "cut short" in vmtest("-k", tmp_path / "half", status=125).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_qemu_is_left(image, tmp_path, number):
    def qemus():
        return run("pgrep", "-f", f"^[^ ]*qemu-system.* marker={tmp_path}", status=None).stdout

    command = [ROOT / "vmtest.sh", "-k", image, f"--append=marker={tmp_path}", "--", "sleep", "999"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        wait_for(qemus)
        process.send_signal(number)
    wait_for(lambda: not qemus(), seconds=10)
    assert process.returncode


def test_two_runs_share_a_cold_cache_that_can_be_pruned(tmp_path):
    env = {"TAILCOST_CACHE": tmp_path / "my cache"}
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda k: vmtest("-k", k, "--", "true", env=env), ["5.10", "V5.10"]))
    assert sum("fetching" in done.stderr for done in runs) == 1
    assert "kernels/v5.10" in vmtest("--list-cache", env=env).stdout
    assert not vmtest("--prune-cache", "1", env=env).stdout
    vmtest("--prune-cache", env=env)
    assert not list(Path(env["TAILCOST_CACHE"], "kernels").iterdir())


@given(
    numbers=st.tuples(st.integers(0, 99), st.integers(0, 99), st.none() | st.integers(0, 999)),
    prefix=st.sampled_from(["", "v", "V", "linux-", " v"]),
)
def test_versions_as_people_type_them(numbers, prefix):
    version = Version.parse(prefix + ".".join(str(n) for n in numbers if n is not None))
    assert version == Version(*numbers)
    assert Version.parse(str(version)) == version
    assert version.accepts(Version(*numbers[:2], 1000)) == (numbers[2] is None)
