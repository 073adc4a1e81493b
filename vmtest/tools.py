# SPDX-License-Identifier: GPL-2.0
"""Runs the host's programs, and leaves none of them behind."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from vmtest.errors import VmtestError

Command = Sequence[str | Path]

# The Debian package of each program, where the two names differ.
PACKAGES = {
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu",
    "apt-cache": "apt",
    "apt-get": "apt",
    "busybox": "busybox-static",
    "dpkg-deb": "dpkg",
    "objcopy": "binutils",
    "prlimit": "util-linux",
    "qemu-system-aarch64": "qemu-system-arm",
    "qemu-system-x86_64": "qemu-system-x86",
    "setpriv": "util-linux",
    "taskset": "util-linux",
    "xz": "xz-utils",
}


def require(name: str) -> Path:
    """Find a program, or name the package that has it."""
    path = shutil.which(name)
    if not path:
        package = PACKAGES.get(name, name)
        if "aarch64" in name:  # make setup leaves these out, so that x86 users need not have them
            raise VmtestError(f"{name} is missing. Install it: sudo apt-get install {package}")
        raise VmtestError(f"{name} is missing: install the package {package}, or run 'make setup'.")
    return Path(path)


@contextmanager
def spawn(
    command: Command, *, foreground: bool = False, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start a program that ends with the block, or with this process however that dies."""
    argv = [require("setpriv"), "--pdeathsig", "KILL", require(str(command[0])), *command[1:]]
    with subprocess.Popen(argv, process_group=None if foreground else 0, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                # SIGTERM lets make delete a half-written target, and QEMU restore the terminal.
                (os.kill if foreground else os.killpg)(process.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(3)
                process.kill()


def attempt(
    command: Command, *, stdin: str = "", cwd: Path | None = None, env: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    """Run a program, whatever its exit status. The C locale keeps its messages parsable."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with spawn(
        command,
        foreground=False,
        cwd=cwd,
        env={**os.environ, "LC_ALL": "C", **env},
        errors="surrogateescape",
        **pipes,
    ) as process:
        out, err = process.communicate(stdin)
    return subprocess.CompletedProcess(command, process.returncode, out, err)


def run(
    command: Command, *, stdin: str = "", cwd: Path | None = None, env: Mapping[str, str] = {}
) -> str:
    """Run a program and return its output. Raise an error if it fails."""
    done = attempt(command, stdin=stdin, cwd=cwd, env=env)
    if done.returncode:
        raise VmtestError(f"{command[0]} failed:\n{tail(done.stderr or done.stdout, 5)}")
    return done.stdout


def tail(text: str, lines: int) -> str:
    return "\n".join(text.strip().splitlines()[-lines:])
