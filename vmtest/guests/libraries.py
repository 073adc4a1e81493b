# SPDX-License-Identifier: GPL-2.0
"""Finds the shared libraries that one of the host's programs needs in a guest."""

import os
import re
from functools import cache
from pathlib import Path

from vmtest import tools
from vmtest.errors import VmtestError

FOUND = re.compile(r"^\t(?:\S+ => )?(.*/.*) \(0x", re.MULTILINE)
MISSING = re.compile(r"^\t(\S+) => not found", re.MULTILINE)

# glibc opens it only once a thread exits or is cancelled, as in iperf3 from 3.16 on.
UNWINDER = "libgcc_s.so.1"


@cache
def needed_by(program: Path) -> tuple[Path, ...]:
    """With the loader. A static program, a script or any other file needs none."""
    listing = tools.attempt(["ldd", program.resolve()]).stdout
    if missing := MISSING.findall(listing):
        raise VmtestError(
            f"{program} needs {', '.join(missing)}, which is not found here.\n"
            "Install it, or name its folder in LD_LIBRARY_PATH."
        )
    found = [Path(os.path.normpath(Path(path).absolute())) for path in FOUND.findall(listing)]
    unwinders = [path.with_name(UNWINDER) for path in found if path.name.startswith("libc.so")]
    return (*found, *filter(Path.exists, unwinders))
