# SPDX-License-Identifier: GPL-2.0
"""What the fast counter patch gains on this CPU, from the code that its kernels emitted."""

import csv
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from tailcost.errors import TailcostError
from tailcost.project import ROOT

KEPT = ROOT / "examples/fast-counter-results.tar.xz"
BUDGET = 30  # seconds

Rows = Mapping[str, Mapping[str, str]]  # those of tailcost compare --csv, by case


def gains(series: str, scratch: Path, budget: float = BUDGET) -> Rows:
    """Replay the kept results of a series' base and patched kernels, both with retpolines."""
    shutil.unpack_archive(KEPT, scratch)
    sides = [f"fast-counter-results/{series}-{side}-on.jsonl" for side in ("base", "patched")]
    command = [str(ROOT / "tailcost"), "compare", "--csv", f"--budget={budget}", *sides]
    done = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode not in {0, 1}:
        raise TailcostError(f"the kept results of {series} could not be compared.")
    rows = csv.DictReader(done.stdout.splitlines())
    return {row["case"]: row for row in rows if row["source"] == "replay"}
