# SPDX-License-Identifier: GPL-2.0
"""Where the project's own files are, in a checkout or after `make install`."""

import fcntl
import os
import subprocess
from functools import cache
from pathlib import Path

from tailcost.errors import TailcostError

ROOT = Path(__file__).resolve().parents[2]
VERSION = (ROOT / "VERSION").read_text().strip()


@cache
def binary(name: str) -> Path:
    """Return the path of a file that the Makefile builds. In a checkout, build it first."""
    output = os.environ.get("TAILCOST_OUTPUT")
    path = ROOT / (output or "build") / name
    makefile = ROOT / "Makefile"
    if makefile.exists() and os.access(path.parent if path.exists() else ROOT, os.W_OK):
        target = [f"O={output}", str(path)] if output else [f"build/{name}"]
        with makefile.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            make = subprocess.run(
                ["make", "-s", f"-j{os.cpu_count()}", "-C", ROOT, *target],
                env=os.environ | {"MAKEFLAGS": ""},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
        if make.returncode:
            raise TailcostError(f"cannot build {name}:\n{make.stdout.strip()}")
    if not path.exists():
        raise TailcostError(f"{path} is missing. Run 'make tools' in {ROOT}.")
    return path


def command() -> str:
    """Return what the user types to run tailcost: from its checkout, or else from $PATH."""
    return "./tailcost" if Path.cwd() == ROOT else "tailcost"
