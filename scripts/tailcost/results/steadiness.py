# SPDX-License-Identifier: GPL-2.0
"""What the reference loop says of the machine's speed."""

import statistics
from collections.abc import Iterable

from tailcost.results import Run
from tailcost.results.fields import Source
from tailcost.results.records import Reference

UNSTEADY = 1.15  # as in helpers/steadiness.c
SHARED = 1.3  # as REFERENCE_SHARED in helpers/reference.h


def times(run: Run, source: Source) -> list[float]:
    return [time for each in run.all(Reference) if each.source == source for time in each.values]


def _spread(values: list[float]) -> str:
    """Empty if they are close enough."""
    if not values or max(values) <= min(values) * UNSTEADY:
        return ""
    return f"{max(values) / min(values) - 1:.0%}"


def _with_least(run: Run, source: Source) -> list[float]:
    """A machine that was slow throughout looks steady, but for its best moments."""
    own = times(run, source)
    leasts = (each.least for each in run.all(Reference) if each.source == source)
    return own + [least for least in leasts if 0 < least * SHARED < max(own)]


def within(run: Run) -> list[str]:
    sources: tuple[Source, ...] = ("native", "replay")
    return [
        f"the machine was unsteady: a fixed loop's time changed by {spread} beside the {source} "
        "figures, which may be off by as much."
        for source in sources
        if (spread := _spread(_with_least(run, source)))
    ]


def within_any(runs: Iterable[Run]) -> list[str]:
    """One remark stands for them all."""
    return [text for run in runs for text in within(run)][:1]


def between(runs: Iterable[Run]) -> list[str]:
    speeds = [statistics.median(own) for run in runs if (own := times(run, "native"))]
    if spread := _spread(speeds):
        return [f"the runs saw the machine at different speeds: a fixed loop differs by {spread}."]
    return []
