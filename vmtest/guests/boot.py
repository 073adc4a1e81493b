# SPDX-License-Identifier: GPL-2.0
"""One boot, from packing the initramfs to judging what came back."""

import re
import tarfile
import threading
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from vmtest import tools
from vmtest.errors import EXIT_SKIP, VmtestError, say
from vmtest.guests import faults, initramfs
from vmtest.guests.guest import Guest
from vmtest.guests.qemu import Machine
from vmtest.scratch import temporary_folder

CONSOLE_LINES = 20
RESULTS_START = b'{"type":"run"'


@dataclass
class Boot:
    guest: Guest
    status: int = EXIT_SKIP
    problem: str = ""  # what went wrong, beyond the command's own failing
    stdout: bytes = b""
    stderr: bytes = b""
    kernel_log: str = ""
    files: dict[str, bytes] = field(default_factory=dict)  # that the command left in its folder

    @property
    def results(self) -> bytes:
        return b"".join(data for data in self.files.values() if data.startswith(RESULTS_START))


def _unpack(archive: Path) -> dict[str, bytes]:
    """Into memory, so no name in the archive is ever a path on the host."""
    try:
        with tarfile.open(archive, "r:gz") as tar:
            return {m.name: file.read() for m in tar if m.isfile() and (file := tar.extractfile(m))}
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise VmtestError("the guest stopped before its command had ended") from error


def _wrong_mode(guest: Guest, wanted: str, jump: str) -> str:
    release = guest.kernel.release
    problem = f"--retpoline {wanted} did not take effect: the JIT's jump is {jump or 'unknown'}."
    if wanted == "off" and jump == "retpoline":
        series = ".".join(re.findall(r"\d+", release)[:2])
        return (
            f"{problem}\n{release} was built with retpolines and cannot turn them off at boot.\n"
            f"Build it without them: ./vmtest.sh -k build:v{series} --retpoline off"
        )
    return f"{problem}\nThis kernel or CPU lacks that mode, or --append overrides it."


def _judge(boot: Boot, returned: dict[str, bytes]) -> None:
    def text(name: str) -> str:
        return returned.get(f"out/{name}", b"").decode(errors="replace").strip()

    boot.kernel_log = text("dmesg") + "\n"
    mode = boot.guest.mode
    if mode and text("jump") != mode.jump:
        boot.problem = _wrong_mode(boot.guest, mode.name, text("jump"))
        return
    boot.status = int(text("status"))
    fault, warning = faults.find(boot.kernel_log)
    if warning:
        say(f"{boot.guest.name} warned while booting, in code apart from BPF:\n{warning}")
    if fault:
        boot.problem = f"the kernel logged a fault, so nothing that it measured is kept:\n{fault}"
        boot.status = boot.status or 1
        return
    files = {Path(name): data for name, data in returned.items()}
    boot.files = {path.name: data for path, data in files.items() if path.parent.name == "tailcost"}


def boot(
    guest: Guest, job: initramfs.Job, machine: Machine, *, stream: bool, stop: threading.Event
) -> Boot:
    result = Boot(guest)
    with temporary_folder() as scratch:
        archive = initramfs.pack(guest, job, scratch)
        arguments = guest.mode.arguments if guest.mode else ""
        try:
            machine.run(guest.kernel.image, archive, arguments, stream=stream, stop=stop)
            _judge(result, _unpack(scratch / "returned"))
        except VmtestError as error:
            console = result.kernel_log = (scratch / "console").read_text(errors="replace")
            panic = re.search(r"Kernel panic.*", console)
            end = tools.tail(console, CONSOLE_LINES)
            result.problem = f"{panic[0] if panic else error}.\n" + (
                f"The console ends with:\n{end}" if end else "The console is empty."
            )
        result.stdout = (scratch / "stdout").read_bytes()
        result.stderr = (scratch / "stderr").read_bytes()
    return result
