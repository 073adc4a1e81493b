# SPDX-License-Identifier: GPL-2.0
"""Packs busybox, the suite and the command into an initramfs."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

from tailcost import project
from tailcost.results.mitigations import Imitation
from vmtest import tools
from vmtest.arch import Arch
from vmtest.errors import VmtestError
from vmtest.guests import libraries
from vmtest.guests.guest import Guest
from vmtest.kernels import userland

FOLDERS = ("bin", "dev", "modules", "out", "proc", "sys", "tailcost", "tmp")
SUITE = "tailcost/test_progs"
DISPLACED_SUITE = "suite/test_progs"  # when --copy brings a test_progs of the user's own

Files = dict[str, Path]  # the host's files and folders, by their paths in the guest


@dataclass(frozen=True)
class Job:
    """What to do in every guest."""

    command: Sequence[str]
    files: Sequence[Path] = ()
    stdin: bytes = b""
    interactive: bool = False
    placed: Mapping[str, Path] = field(default_factory=dict)  # more files, by their paths there
    reports_code: bool = False  # first find which jump and return the JIT emits
    judged: bool = False  # a verdict follows, so its output goes only to its log
    may_crash: bool = False  # it crashes released kernels, every time
    lean: bool = False  # it runs only our usual tests, which need no module, device or iperf3

    @property
    def replaces_suite(self) -> bool:
        return any(_name(path) == "test_progs" for path in self.files)

    @property
    def runs_suite(self) -> bool:
        return any("test_progs" in word for word in self.command) and not self.replaces_suite

    @property
    def may_read_packets(self) -> bool:
        asked = any("--packets" in word for word in self.command) or b"--packets" in self.stdin
        return asked or (self.interactive and bool(self.files))

    def with_packets(self, capture: Path) -> Self:
        if Path(self.command[0]).name != "test_progs":
            raise VmtestError("--packets is for ./test_progs. For another command, use --copy.")
        command = [*self.command, "--packets", f"./{_name(capture)}"]
        return replace(self, command=command, files=[*self.files, capture])


def _name(path: Path) -> str:
    """Return a path's last name, even for "." or "a/..". A link keeps its own name."""
    return Path(os.path.normpath(path.absolute())).name


@cache
def programs(arch: Arch) -> Files:
    """Return the programs that every guest gets."""
    if arch.toolchain:
        return {SUITE: userland.suite(arch), "bin/busybox": userland.busybox(arch)}
    return {SUITE: project.binary("test_progs-static"), "bin/busybox": tools.require("busybox")}


def _copied(path: Path) -> Files:
    """List the files of one --copy. Links are followed, as their targets are not in the guest."""
    if not path.is_file() and not path.is_dir():
        raise VmtestError(f"cannot copy {path}: there is no such file or folder.")
    listing = tools.run(["find", "-L", path.absolute(), "-type", "f,d", "-printf", r"%P\0"])
    names = listing.split("\0")[:-1]
    return {str(Path("tailcost", _name(path), name)): path / name for name in names}


def _files(guest: Guest, job: Job) -> Files:
    arch = guest.kernel.arch
    files = dict(programs(arch))
    if not job.lean:
        files |= {f"modules/{each.name}": each for each in guest.kernel.modules}
        if not arch.toolchain and (iperf3 := shutil.which("iperf3")):
            files["bin/iperf3"] = Path(iperf3)
    if job.may_read_packets and not arch.toolchain:
        files[SUITE] = project.binary("test_progs-dynamic")  # the static one has no libpcap
    if job.replaces_suite:
        files[DISPLACED_SUITE] = files.pop(SUITE)
    for path in dict.fromkeys(job.files):
        if f"tailcost/{_name(path)}" in files:
            raise VmtestError(f"cannot copy {path}: its name is taken.")
        files |= _copied(path)
    return files


def _libraries(files: Files) -> list[Path]:
    executables = (path for path in files.values() if path.is_file() and os.access(path, os.X_OK))
    return list(dict.fromkeys(lib for path in executables for lib in libraries.needed_by(path)))


def _job_script(guest: Guest, job: Job, imitation: Imitation | None, shared: Sequence[Path]) -> str:
    variables = {
        "wanted_jump": guest.mode.jump if guest.mode else "",
        "reports_code": "yes" if job.reports_code else "",
        "interactive": "yes" if job.interactive else "",
        "suite": f"/{DISPLACED_SUITE if job.replaces_suite else SUITE}",
        # The guest has no ld.so.cache.
        "export LD_LIBRARY_PATH": ":".join(dict.fromkeys(str(path.parent) for path in shared)),
        "export TAILCOST_LABEL": guest.label,
        "export TAILCOST_ORIGIN": guest.kernel.origin,
        "export TAILCOST_IMITATES": str(imitation or ""),
    }
    lines = [f"{name}={shlex.quote(value)}\n" for name, value in variables.items()]
    return "".join(lines) + f"set -- {shlex.join(job.command)}\n"


def pack(guest: Guest, job: Job, imitation: Imitation | None, scratch: Path) -> Path:
    root, archive = scratch / "root", scratch / "initramfs"
    files = _files(guest, job) | {name.lstrip("/"): path for name, path in job.placed.items()}
    shared = _libraries(files)
    files |= {str(path.relative_to("/")): path for path in shared}

    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
    for name, path in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            (root / name).mkdir(exist_ok=True)
        else:
            (root / name).symlink_to(path.absolute())
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    (root / "job").write_bytes(os.fsencode(_job_script(guest, job, imitation, shared)))
    (root / "stdin").write_bytes(job.stdin)

    names = "".join(f"{path.relative_to(root)}\0" for path in sorted(root.rglob("*")))
    options = ["--create", "--format=newc", "--null", "--dereference", "--owner=0:0", "--quiet"]
    tools.run(["cpio", *options, "--force-local", "-O", archive], stdin=names, cwd=root)
    return archive
