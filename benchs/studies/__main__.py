# SPDX-License-Identifier: GPL-2.0
"""Takes the measurements, one after another. Arguments: a mark for the old kernels, and those."""

import csv
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from studies import causes, page
from tailcost import replay, results
from tailcost.errors import TailcostError
from tailcost.project import ROOT
from tailcost.results import steadiness, subject
from tailcost.results.subject import Subject
from vmtest.errors import VmtestError

DEBIAN = ("v5.10", "v6.1", "v6.12", "v7.2", "v7.3")
ON_THE_HOST = ("tailcall_cost_merged", "tailcall_dispatch")
THROUGHPUT = "tailcall_traffic/*/throughput"
FAST_COUNTER = "examples/fast-counter-6.12.patch"
REPLAY_BUDGET = 40  # seconds
ATTEMPTS = 5
TEST_PROGS = Path(os.environ.get("TAILCOST_OUTPUT") or ROOT) / "test_progs"


def _vmtest(*arguments: str | Path, check: bool = True) -> str:
    """Run vmtest.sh emulated even where there is KVM, so that one replay times all kernels."""
    command = [ROOT / "vmtest.sh", "--accel=tcg", *arguments]
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=check).stdout


def _worked_example(series: str, scratch: Path) -> tuple[str, str]:
    """Return an example's command and its output up to the bare hop's times, for any verdict."""
    arguments = ["-k", f"v{series}", "--patch", f"examples/wide-counter-{series}.patch"]
    if not (output := _vmtest(*arguments, "-o", scratch / series, check=False).strip()):
        raise VmtestError(f"the example for {series} gave no output.")
    shown = re.split(r"\n\n(?=tailcall_(?:cost_merged|hops) \(\w+\): ns)", output)[0]
    return " ".join(["./vmtest.sh", *arguments]), shown


def _fast_counter(folder: Path) -> page.Rows:
    """Build 6.12 with and without the patch, and return the replayed rows of their comparison."""
    _vmtest("-k", "v6.12", "--patch", FAST_COUNTER, "-o", folder, check=False)
    sides = [path for side in ("base", "patched") for path in folder.glob(f"*-{side}.jsonl")]
    command = [str(ROOT / "tailcost"), "compare", "--csv", f"--budget={REPLAY_BUDGET / 2}"]
    done = subprocess.run([*command, *sides], stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode not in {0, 1}:
        raise TailcostError(f"the kernels with and without {FAST_COUNTER} could not be compared.")
    rows = csv.DictReader(done.stdout.splitlines())
    return {row["case"]: row for row in rows if row["source"] == "replay"}


def _replayed(folder: Path) -> list[Subject]:
    subjects = subject.group(results.read([folder]))
    for each in replay.measure(subjects, REPLAY_BUDGET):
        each.subject.runs[-1].records += each.records()
    return subjects


def _natively(test: str, path: Path) -> list[Subject]:
    subprocess.run([TEST_PROGS, "-a", test, "--budget=20", "--results", path], check=True)
    return subject.group(results.read([path]))


def _unmarked(measure: Callable[[], list[Subject]]) -> list[Subject]:
    """Measure until no figure is marked as doubtful, since the page is there to be quoted."""
    for _ in range(ATTEMPTS):
        subjects = measure()
        if not (doubts := steadiness.within(*(run for each in subjects for run in each.runs))):
            return subjects
    raise TailcostError(f"{doubts[0]} Nothing was written.")


def _on_the_host(scratch: Path) -> Subject:
    """Leave out a marked throughput: a sample takes seconds, and cannot wait for its own core."""
    runs = [_unmarked(partial(_natively, test, scratch / test))[0].runs[0] for test in ON_THE_HOST]
    throughput = _natively(THROUGHPUT, scratch / "throughput")[0].runs[0]
    return Subject("host", runs if steadiness.within(throughput) else [*runs, throughput])


def main(mark: str, *old_kernels: str) -> None:
    with tempfile.TemporaryDirectory(prefix="studies-") as name:
        scratch = Path(name)
        host = _on_the_host(scratch)  # first, since a busy machine fails here
        kernels = [word for spec in (*old_kernels, *DEBIAN) for word in ("-k", spec)]
        _vmtest(*kernels, "--retpoline=on,off", "--no-replay", "-o", scratch / "guests")
        debians = [word for spec in DEBIAN for word in ("-k", spec)]
        counted = [
            "./test_progs",
            "-a",
            "tailcall_cost,tailcall_hops/typical/*,tailcall_hops/subprog/*",
        ]
        _vmtest("--arch=arm64", *debians, "-o", scratch / "arm64", "--", *counted)
        patches = dict([_worked_example("5.10", scratch)])

        measured = page.Measured(
            guests=_unmarked(lambda: _replayed(scratch / "guests")),
            arm64=subject.group(results.read([scratch / "arm64"])),
            host=host,
            patches=patches,
            causes=causes.measure(scratch),
            gains=_fast_counter(scratch / "fast-counter"),
        )
    for name in measured.pages:
        (ROOT / "docs" / name).write_text(page.text(name, measured, mark))
    page.picture(measured.guests, ROOT / "docs/kernels.png")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (TailcostError, subprocess.CalledProcessError) as error:
        sys.exit(f"results: {error}")
