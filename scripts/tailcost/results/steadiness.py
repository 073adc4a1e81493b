# SPDX-License-Identifier: GPL-2.0
"""What the reference loop says of the machine's speed, and the marks that follow from it."""

import statistics
from collections.abc import Iterable
from typing import TYPE_CHECKING

from tailcost.results.records import Reference, Samples

if TYPE_CHECKING:
    from tailcost.results import Run

UNSTEADY = 1.15  # as in helpers/steadiness.c
SHARED = 1.4  # as REFERENCE_SHARED in helpers/reference.h

# The caveats of helpers/steadiness.h.
SLOW_MACHINE, SLOW_LOADS = "slow machine", "slow loads"
EXPLANATIONS = {
    SLOW_MACHINE: "a fixed loop was slow beside most samples of the rows with this mark, as it is "
    "when a core is shared. They may be too high. Measure them again.",
    SLOW_LOADS: "most loads of the rows with this mark landed where their code is slow. "
    "Raise --budget.",
}


def is_shared(time: float, least: float) -> bool:
    """Whether the loop took so long that another thread must have had part of the core."""
    return 0 < least * SHARED < time


def explain(samples: Iterable[Samples]) -> list[str]:
    """Return a remark for each of these marks that some of the samples have."""
    found = {each.caveat.partition(";")[0] for each in samples}
    return [f"{mark}: {text}" for mark, text in EXPLANATIONS.items() if mark in found]


def within(*runs: "Run") -> list[str]:
    return explain(samples for run in runs for samples in run.all(Samples))


def between(runs: Iterable["Run"]) -> list[str]:
    """Return a remark if the runs' native figures saw the machine at different speeds."""
    loops = ([each for each in run.all(Reference) if each.source == "native"] for run in runs)
    speeds = [statistics.median(t for each in own for t in each.values) for own in loops if own]
    if not speeds or max(speeds) <= min(speeds) * UNSTEADY:
        return []
    spread = max(speeds) / min(speeds) - 1
    return [f"the runs saw the machine at different speeds: a fixed loop differs by {spread:.0%}."]
