# SPDX-License-Identifier: GPL-2.0
"""Runs one guest under QEMU."""

import fcntl
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tailcost.results.mitigations import Imitation
from vmtest import tools
from vmtest.arch import X86_64, Arch
from vmtest.errors import VmtestError
from vmtest.guests import cpus, memory

KVM_CREATE_VM = 0xAE01
POLL_EVERY = 0.02  # seconds
TIMED_OUT = "the guest was still running"
PERFORMANCE_CORES = Path("/sys/devices/cpu_core/cpus")  # only on Intel's hybrid CPUs

# With a thread for each CPU, QEMU 7.2 crashes sound kernels that patch their own text.
ONE_THREAD = "tcg,thread=single"

KERNEL_ARGUMENTS = (
    "quiet",
    # With -no-reboot, a panic or an oops ends QEMU and does not hang it.
    "panic=-1",
    "oops=panic",
    "tailcost.disposable",  # lets test_progs run shapes that could crash the kernel
    "no_timer_check",  # on a busy host the timer is late, and an SMP kernel would panic at boot
    "cryptomgr.notests",  # slow under emulation
)
ICOUNT_ARGUMENTS = ("highres=off",)  # 7.3's scheduler would otherwise interrupt every long batch

# The kernel's console, and ttyS1 to ttyS3. See init.sh.
PORTS = ("console", "stdout", "stderr", "returned")


class StoppedError(Exception):
    """Another thread asked that all guests be stopped."""


class QemuFailedError(VmtestError):
    """QEMU itself ended with an error or was killed, which says nothing about the guest."""


class TimedOutError(VmtestError):
    def __init__(self, timeout: float, *, at_work: bool) -> None:
        super().__init__(f"{TIMED_OUT} after {timeout:g} s (--timeout)")
        self.at_work = at_work


class Pace:
    """Tells a guest that hangs from one that a busy machine or a short timeout has cut off."""

    def __init__(self, now: float) -> None:
        self.written, self.last, self.longest_pause = 0, now, 0.0

    def see(self, written: int, now: float) -> None:
        if written > self.written:
            self.longest_pause = max(self.longest_pause, now - self.last)
            self.written, self.last = written, now

    def is_at_work(self, now: float) -> bool:
        """Whether the guest has been silent for less than twice its longest pause so far.

        A fixed limit would not do, since the pauses grow with the machine's load.
        """
        return now - self.last < 2 * self.longest_pause


def kvm_problem() -> str | None:
    """Say why KVM cannot be used, or return None. /dev/kvm can exist and yet not work."""
    if not re.search(r"^flags.* (vmx|svm)\b", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
        return "this CPU has neither vmx nor svm"
    try:
        with Path("/dev/kvm").open("r+b", buffering=0) as kvm:
            os.close(fcntl.ioctl(kvm, KVM_CREATE_VM, 0))
    except OSError as error:
        return f"/dev/kvm: {error.strerror}"
    return None


def choose_cpu(performance_cores: Path = PERFORMANCE_CORES) -> int:
    """Pick one CPU for all timed boots, since the cores of a hybrid CPU differ in speed."""
    candidates = os.sched_getaffinity(0)
    if performance_cores.exists():
        spans = re.findall(r"(\d+)(?:-(\d+))?", performance_cores.read_text())
        fast = {cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)}
        candidates = candidates & fast or candidates
    # Prefer the CPU that we are on, as it is likely to be free: field 39 in proc_pid_stat(5).
    current = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[36])
    return current if current in candidates else max(candidates)


@dataclass(frozen=True)
class Machine:
    kvm: bool
    icount: bool
    interactive: bool
    append: str
    timeout: float
    pinned_to: int | None = None  # the host's CPU that QEMU runs on
    imitation: Imitation | None = None  # never under KVM, where the guest sees the real CPU
    memory: int | None = None  # in MiB, if the user gave a size
    memory_for_maps: int = 0
    arch: Arch = X86_64
    nr_cpus: int = 1
    tracing: Sequence[str] = ()  # from tracing.qemu_options()

    def command(self, image: Path, initramfs: Path, arguments: str) -> list[str | Path]:
        """Return QEMU's command line. It writes each serial port to a file in its own folder."""
        cmdline = [
            f"console={self.arch.console}",
            *KERNEL_ARGUMENTS,
            *self.arch.kernel_arguments,
            *((*self.arch.icount_arguments, *ICOUNT_ARGUMENTS) if self.icount else ()),
            *cpus.boot_options(self.imitation),
            # These come last, since a kernel takes the last of two settings.
            arguments,
            self.append,
        ]
        command: list[str | Path] = [self.arch.qemu, "-nodefaults", "-no-user-config"]
        size = self.memory or memory.for_guest(initramfs, self.memory_for_maps)
        command += ["-display", "none", "-no-reboot", "-m", str(size)]
        if self.pinned_to is not None:
            command = ["taskset", "--cpu-list", str(self.pinned_to), *command]
        command += (
            ["-accel", "kvm", "-cpu", "host"]
            if self.kvm
            else ["-accel", ONE_THREAD, "-cpu", self.arch.cpu or cpus.qemu_model(self.imitation)]
        )
        if not self.kvm and not self.interactive and self.nr_cpus == 1:
            # A fifth of an emulated boot goes on ACPI's tables. A shell needs them for poweroff,
            # and Debian's kernels to find a second CPU.
            command += ["-machine", "acpi=off"]
        if self.nr_cpus > 1:
            # A kernel without ACPI finds only one CPU in each socket.
            command += ["-smp", f"{self.nr_cpus},sockets={self.nr_cpus}"]
        command += self.tracing
        if self.icount:
            command += ["-icount", "shift=0,sleep=off"]
        for port in PORTS:
            terminal = self.interactive and port == "stdout"
            backend = "stdio,signal=off" if terminal else f"file,path={port}"
            command += ["-chardev", f"{backend},id={port}"]
        command += self.arch.board
        cmdline_text = " ".join(filter(None, cmdline))
        return [*command, "-kernel", image, "-initrd", initramfs.name, "-append", cmdline_text]

    def run(
        self, image: Path, initramfs: Path, arguments: str, *, stream: bool, stop: threading.Event
    ) -> None:
        """Run QEMU until the guest stops. The ports' files are left beside the initramfs."""
        folder = initramfs.parent
        for port in PORTS:
            (folder / port).touch()
        deadline = time.monotonic() + self.timeout
        pace = Pace(time.monotonic())
        with ExitStack() as stack:
            sinks = {"stdout": sys.stdout.buffer, "stderr": sys.stderr.buffer} if stream else {}
            streams = [
                (stack.enter_context((folder / p).open("rb")), sink) for p, sink in sinks.items()
            ]
            qemu = stack.enter_context(
                tools.spawn(
                    self.command(image, initramfs, arguments),
                    foreground=self.interactive,
                    cwd=folder,
                    stdin=None if self.interactive else subprocess.DEVNULL,
                    stderr=stack.enter_context((folder / "qemu").open("w")),
                )
            )
            while qemu.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    qemu.wait(POLL_EVERY)
                for port_file, sink in streams:
                    sink.write(port_file.read())
                    sink.flush()
                if stop.is_set():
                    raise StoppedError
                now = time.monotonic()
                pace.see(sum((folder / port).stat().st_size for port in PORTS), now)
                if qemu.returncode is None and not self.interactive and now > deadline:
                    raise TimedOutError(self.timeout, at_work=pace.is_at_work(now))
        if qemu.returncode:
            messages = tools.tail((folder / "qemu").read_text(errors="replace"), 3)
            raise QemuFailedError(f"QEMU failed: {messages or f'status {qemu.returncode}'}")
