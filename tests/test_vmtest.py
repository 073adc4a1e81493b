# SPDX-License-Identifier: GPL-2.0
"""vmtest.sh with other commands than the suite, and when things go wrong."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import ROOT, run, vmtest, wait_for
from vmtest.arch import X86_64
from vmtest.guests import faults, qemu
from vmtest.kernels import debian
from vmtest.kernels.image import extract_vmlinux
from vmtest.kernels.resolve import print_offers, resolve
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


def test_the_list_shows_the_newest_of_a_series(monkeypatch, capsys):
    offers = [debian.Offer(Version(6, 1, patch), "bookworm", (), "", X86_64) for patch in (20, 3)]
    monkeypatch.setattr(debian, "offers", lambda *_: offers)
    print_offers(X86_64)
    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["v6.1", "6.1.20", "6.1.20"]


def test_too_many_boots(guest):
    assert "from 1 to 999" in guest("--boots", "9" * 30, status=2).stderr


CANCELS_A_THREAD = """
#include <pthread.h>
#include <unistd.h>
int answer(void);
static void *wait_forever(void *arg) { for (;;) pause(); }
int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, wait_forever, NULL);
	pthread_cancel(thread);
	pthread_join(thread, NULL);
	return answer();
}
"""


def test_a_folder_with_a_program_brings_its_libraries(guest, tmp_path):
    """Also the one that glibc opens by itself to cancel a thread."""
    folder, library = tmp_path / "my tools", tmp_path / "my lib/libanswer.so"
    for path in (folder / "empty", library.parent):
        path.mkdir(parents=True)
    (tmp_path / "data").write_text("linked\n")
    (folder / "link").symlink_to("../data")
    run("cc", "-shared", "-o", library, "-xc", "-", input="int answer(void) { return 42; }")
    flags = [f"-L{library.parent}", "-lanswer", "-Wl,-rpath,$ORIGIN/../my lib"]
    run("cc", "-pthread", "-o", folder / "tool", "-xc", "-", *flags, input=CANCELS_A_THREAD)

    command = ["--copy", folder, "--", "sh", "-c", "cd my* && ls && cat link && ./tool"]
    assert guest(*command, status=42).stdout.split() == ["empty", "link", "tool", "linked"]
    library.unlink()
    assert "needs libanswer.so" in guest(*command, status=125).stderr


def test_a_warning_at_boot_that_is_apart_from_bpf_is_only_named(guest):
    """This option makes the kernel warn of each early mapping."""
    done = guest("--append", "early_ioremap_debug", "--", "true")
    assert re.search(r"warned while booting.*\n.*WARNING: .*early_ioremap", done.stderr)
    assert ("since KVM does not work here: " in done.stderr) == bool(qemu.kvm_problem())


@pytest.mark.parametrize(
    ("first_line", "caller", "fatal"),
    [
        ("WARNING: CPU: 0 PID: 0 at arch/x86/kernel/fpu/xstate.c:1", "setup_arch", False),
        ("WARNING: CPU: 0 PID: 0 at arch/x86/kernel/alternative.c:1", "start_kernel", True),
        ("WARNING: CPU: 0 PID: 1 at mm/vmalloc.c:1", "bpf_prog_pack_alloc", True),
        ("BUG: sleeping function called from invalid context", "setup_arch", True),
        ("BUG kmalloc-64 (Not tainted): Poison overwritten", "check_object", True),
    ],
)
def test_which_faults_at_boot_count(first_line, caller, fatal):
    lines = [first_line, "Not tainted 6.9.0-bpf-next", f" {caller}+0x1/0x9", "---[ end trace ]---"]
    log = "".join(f"[    0.1] {line}\n" for line in [*lines, "Run /init as init process"])
    assert faults.find(log) == ((first_line, "") if fatal else ("", first_line))
    assert faults.find(log + "[    2.0] WARNING: later\n").fatal


def test_a_timed_guest_is_pinned_to_a_performance_core(image, tmp_path):
    cores = tmp_path / "cpus"
    assert qemu.choose_cpu(cores) in os.sched_getaffinity(0)
    for cpu in sorted(os.sched_getaffinity(0))[:2]:
        cores.write_text(f"{cpu},9000-9003\n")
        assert qemu.choose_cpu(cores) == cpu

    machine = qemu.Machine(False, False, False, "", 9, pinned_to=cpu)
    with subprocess.Popen([*machine.command(image, cores, ""), "-S"], cwd=tmp_path) as process:
        try:
            wait_for(lambda: "qemu" in Path(f"/proc/{process.pid}/comm").read_text())
            assert os.sched_getaffinity(process.pid) == {cpu}
        finally:
            process.kill()


def test_a_warning_in_the_kernels_log_fails_the_run(guest):
    done = guest("--", "sh", "-c", "echo 'WARNING: CPU: 0 PID: 1 at x.c:1' > /dev/kmsg", status=1)
    assert "WARNING: CPU: 0" in done.stderr


def test_a_panic(guest):
    done = guest("--", "sh", "-c", "echo c > /proc/sysrq-trigger", status=125)
    assert "Kernel panic" in done.stderr
    assert "The console ends with" in done.stderr


def test_a_hang(guest):
    assert "--timeout" in guest("--timeout", "3", "--", "sleep", "999", status=125).stderr


@pytest.mark.parametrize(
    ("writes", "at_work"), [([], False), ([3, 4], False), ([3, 6, 9], True), ([8], True)]
)
def test_a_guest_is_at_work_while_it_keeps_its_pace(writes, at_work):
    pace = qemu.Pace(now=0)
    for second in range(1, 11):
        pace.see(sum(at <= second for at in writes), second)
    assert pace.is_at_work(now=10) == at_work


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
        ("~no-such-user/linux", "is not a version"),
        ("~no-such-user/linux@HEAD", "is not a version"),
        (".@no-such-revision", "no such revision"),
    ],
)
def test_what_is_no_kernel(kernel, words):
    assert words in vmtest("-k", kernel, status=125).stderr


@pytest.mark.parametrize("series", ["v5.10", "v6.12"])  # packed with lz4, and with zstd
def test_debians_kernels_are_unpacked_for_emulation(series, tmp_path):
    whole = resolve(series).image
    extract_vmlinux(whole, tmp_path / "vmlinux")
    assert (tmp_path / "vmlinux").read_bytes().startswith(b"\x7fELF")
    (tmp_path / "half").write_bytes(whole.read_bytes()[:5_000_000])
    extract_vmlinux(tmp_path / "half", tmp_path / "none")
    assert not (tmp_path / "none").exists()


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


@pytest.mark.slow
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
