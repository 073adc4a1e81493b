# SPDX-License-Identifier: GPL-2.0
"""How well tailcall_object tells the stages apart, and how long it takes."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from bench.measure import TEST_PROGS, Result, medians, timed
from tailcost.project import ROOT
from vmtest import tools

TURNS = 3
SLOW_STAGE = "stages/stage03/stage_2"


def stages(scratch: Path) -> Iterator[Result]:
    """A delay in the third of four stages, against the same delay in a program that is alone."""
    file, path = scratch / "stages.bpf.o", scratch / "results"
    include = f"/usr/include/{tools.run(['cc', '-print-multiarch']).strip()}"
    source = ROOT / "tests/data/objects/stages.c"
    timed("clang", "-g", "-O2", "--target=bpf", "-idirafter", include, "-c", source, "-o", file)
    command = TEST_PROGS, "-t", "tailcall_object", "--object", file, "--results", path

    def measure(*settings: str) -> dict[str, float]:
        timed(*command, "--budget=1", *(f"--set={setting}" for setting in settings))
        return medians(path)

    for name, rewrite in (
        ("a delay", []),
        ("  in a chain that rewrites its packet", ["rewrite=0"]),
    ):
        errors, moves = [], []
        for _ in range(TURNS):
            plain, slow = measure(*rewrite), measure("slow=2", *rewrite)
            alone, alone_slow = (measure("length=1", f"slow={n}", *rewrite) for n in (-1, 0))
            delay = alone_slow["stages/total"] - alone["stages/total"]
            errors.append(100 * abs((slow[SLOW_STAGE] - plain[SLOW_STAGE]) / delay - 1))
            others = (case for case in plain if "/stage" in case and case != SLOW_STAGE)
            moves.append(max(100 * abs(slow[case] - plain[case]) / delay for case in others))
        yield Result(f"{name}: its stage is off by", statistics.median(errors), "%", at_most=10)
        yield Result("  another stage moves by", statistics.median(moves), "% of the delay")
    yield Result("20 stages", timed(*command, "--set=length=20").seconds, "s", at_most=15)
