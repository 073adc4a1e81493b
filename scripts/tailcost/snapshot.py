# SPDX-License-Identifier: GPL-2.0
"""Runs test_progs --snapshot, which reads this machine's loaded programs."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from tailcost import project, results
from tailcost.errors import TailcostError

TEST = "snapshot"  # what its records have in place of a test's name


def take(selectors: Sequence[str], options: Sequence[str] = ()) -> results.Run:
    """The records come through a pipe, so that no file is left if we are killed."""
    binary = str(project.binary("test_progs-static"))
    # Not /dev/stdout, which a system without udev may lack.
    command = [binary, "--snapshot=/proc/self/fd/1", *options, "--", *selectors]
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        message = done.stderr.decode(errors="replace").partition(": ")[2].strip()
        raise TailcostError(message or "the snapshot failed.")
    if len(done.stdout) > results.MAX_SIZE:
        raise TailcostError("too many programs are loaded for one snapshot. Name some.")
    return results.read_file(Path("the snapshot"), done.stdout)[0]
