# SPDX-License-Identifier: GPL-2.0
"""What the benchmarks share: timing a command, and holding a figure against its target."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tailcost import results
from tailcost.errors import TailcostError
from tailcost.project import ROOT
from tailcost.results.records import Samples

TEST_PROGS = Path(os.environ.get("TAILCOST_OUTPUT") or ROOT) / "test_progs"
VMTEST = (ROOT / "vmtest.sh", "--accel=tcg")
TAILCOST = ROOT / "tailcost"


@dataclass(frozen=True)
class Result:
    what: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        figure = f"{self.what:58}{self.value:7.3g} {self.unit}"
        if self.at_most is not None:
            aim, met = f"{self.at_most:g} or less", self.value <= self.at_most
        elif self.at_least is not None:
            aim, met = f"{self.at_least:g} or more", self.value >= self.at_least
        else:
            return figure
        return f"{figure:77} {'met' if met else 'MISSED'}: {aim}"


@dataclass(frozen=True)
class Usage:
    seconds: float
    megabytes: float


def timed(*command: object, cwd: Path = ROOT, statuses: tuple[int, ...] = (0,)) -> Usage:
    """Run a command, and return its time and its peak memory.

    GNU time starts it, since a child of this process would inherit this one's size.
    """
    with tempfile.NamedTemporaryFile("r") as size:
        start = time.monotonic()
        done = subprocess.run(
            ["time", "--quiet", "--format=%M", f"--output={size.name}", *map(str, command)],
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.monotonic() - start
        if done.returncode not in statuses:
            raise TailcostError(f"{command[0]} failed:\n{(done.stdout + done.stderr)[-2000:]}")
        return Usage(seconds, int(size.read()) * 1024 / 1e6)


def medians(path: Path) -> dict[str, float]:
    """Return the median of each case, in the last run of a results file."""
    return {s.case: statistics.median(s.values) for s in results.read_file(path)[-1].all(Samples)}
