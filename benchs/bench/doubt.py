# SPDX-License-Identifier: GPL-2.0
"""Whether the figures that are marked as doubtful are the ones that are off."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from bench.measure import TEST_PROGS, Result, timed
from tailcost import results
from tailcost.results import subject
from tailcost.results.figures import Figure

RUNS = 20
NEAR, FAR = 0.05, 0.15  # of the common answer

# The difference between two long runs, which is too small to be held against itself.
TINY = "2x300/per_call"


def _reach(figure: Figure) -> float:
    return max(abs(bound - figure.value) for bound in figure.interval or (figure.value,))


def doubt(scratch: Path) -> Iterator[Result]:
    """Run the first two tests many times. A row's common answer is its median over the runs."""
    by_case: dict[str, list[Figure]] = defaultdict(list)
    for _ in range(RUNS):
        timed(TEST_PROGS, "-t", "tailcall_cost", "--results", scratch / "host")
        for figure in subject.group(results.read([scratch / "host"]))[0].figures:
            if figure.headline:
                by_case[figure.row.case].append(figure)

    common = {case: statistics.median(f.value for f in own) for case, own in by_case.items()}
    errors = [
        (abs(figure.value / common[case] - 1), figure)
        for case, own in by_case.items()
        for figure in own
        if case != TINY
    ]
    near = [bool(figure.caveat) for error, figure in errors if error <= NEAR]
    yield Result(
        f"{len(near)} figures within 5%: marked", 100 * statistics.fmean(near), "%", at_most=10
    )
    far = [figure for error, figure in errors if error >= FAR]
    unmarked = [figure for figure in far if not figure.caveat]
    yield Result(f"{len(far)} figures 15% off: not marked", len(unmarked), "", at_most=0)
    for figure in unmarked:
        case = figure.row.case
        yield Result(f"  {case}, which is usually {common[case]:.2f} ns", figure.value, "ns")

    held = [
        abs(figure.value - common[case]) <= _reach(figure)
        for case, own in by_case.items()
        for figure in own
    ]
    yield Result("intervals that hold the common answer", 100 * statistics.fmean(held), "%")
    share = statistics.median(100 * _reach(f) / f.value for f in by_case["20x1/per_call"])
    yield Result("20x1/per_call: plus or minus", share, "%", at_most=2)
    reach = statistics.median(map(_reach, by_case[TINY]))
    yield Result(f"{TINY}: plus or minus", reach, "ns", at_most=5)
