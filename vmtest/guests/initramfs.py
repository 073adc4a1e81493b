# SPDX-License-Identifier: GPL-2.0
"""Packs busybox, the suite and the command into an initramfs."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tailcost import project
from vmtest import tools
from vmtest.errors import VmtestError
from vmtest.guests.guest import Guest

FOLDERS = ("bin", "dev", "modules", "out", "proc", "sys", "tailcost", "tmp")


@dataclass(frozen=True)
class Job:
    """What to do in every guest."""

    command: Sequence[str]
    files: Sequence[Path] = ()
    stdin: bytes = b""
    interactive: bool = False

    @property
    def runs_suite(self) -> bool:
        return any("test_progs" in word for word in self.command)


def _with_libraries(program: Path) -> dict[str, Path]:
    libraries = re.findall(r"(/\S+) \(0x", tools.attempt(["ldd", program]).stdout)
    return {f"bin/{program.name}": program} | {path.lstrip("/"): Path(path) for path in libraries}


@cache
def programs() -> dict[str, Path]:
    """The host's files that every guest gets, by their paths in it."""
    files = {"tailcost/test_progs": project.binary("test_progs-static")}
    files |= _with_libraries(tools.require("busybox"))
    if iperf3 := shutil.which("iperf3"):
        files |= _with_libraries(Path(iperf3))
    return files


def _job_script(guest: Guest, job: Job) -> str:
    variables = {
        "wanted_jump": guest.mode.jump if guest.mode else "",
        "interactive": "yes" if job.interactive else "",
        "export TAILCOST_LABEL": guest.label,
        "export TAILCOST_ORIGIN": guest.kernel.origin,
    }
    lines = [f"{name}={shlex.quote(value)}\n" for name, value in variables.items()]
    return "".join(lines) + f"set -- {shlex.join(job.command)}\n"


def pack(guest: Guest, job: Job, scratch: Path) -> Path:
    root, archive = scratch / "root", scratch / "initramfs"
    files = programs() | {f"modules/{module.name}": module for module in guest.kernel.modules}
    for path in job.files:
        if not path.is_file() or f"tailcost/{path.name}" in files:
            raise VmtestError(f"cannot copy {path}: it is no file, or its name is taken.")
        files[f"tailcost/{path.name}"] = path

    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
    for name, path in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(path.absolute())
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    (root / "job").write_bytes(os.fsencode(_job_script(guest, job)))
    (root / "stdin").write_bytes(job.stdin)

    names = "".join(f"{path.relative_to(root)}\0" for path in sorted(root.rglob("*")))
    options = ["--create", "--format=newc", "--null", "--dereference", "--owner=0:0", "--quiet"]
    tools.run(["cpio", *options, "--force-local", "-O", archive], stdin=names, cwd=root)
    return archive
