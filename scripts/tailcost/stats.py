# SPDX-License-Identifier: GPL-2.0
"""Estimates, and tests of a difference. docs/method.md gives the reasons."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy  # loads a submodule on first use: stats takes a second, and only comparisons need it

ALPHA = 0.05
LEAST_STEP = 3  # ns
STEP_MARGIN = 3  # points on each side, to show the slopes

SMALL_PART = 0.1  # of a run: a difference below this is held against the whole run
# A run shorter than this many ns is judged as if it took that long. The default threshold of it is
# about a cycle, so that one cycle is no regression.
SHORTEST_RUN = 6

Values = Sequence[float]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval | None  # at 95%; None if the samples are too few


@dataclass(frozen=True)
class Difference:
    a: float
    b: float
    interval: Interval | None = None  # of b - a
    p: float = 1.0


@cache
def _interval_rank(n: int) -> int:
    """Count the sorted samples outside the median's interval on each side; -1 if n is too few."""
    at_most = scipy.special.bdtr(np.arange(n), n, 0.5)
    return int(np.count_nonzero(at_most < ALPHA / 2)) - 1


def _students_t(freedom: float) -> float:
    return float(scipy.special.stdtrit(freedom, 1 - ALPHA / 2))


def _at_least(interval: Interval, centre: float, resolution: float) -> Interval:
    """Widen an interval to at least one step of the clock on each side of its centre."""
    return min(interval[0], centre - resolution), max(interval[1], centre + resolution)


def of_loads(values: Values, resolution: float = 0) -> Estimate:
    """Return the median, with an interval that assumes no distribution, as helpers/stats.c does."""
    ordered, rank = sorted(values), _interval_rank(len(values))
    median = statistics.median(ordered)
    if rank < 0:
        return Estimate(median, None)
    return Estimate(median, _at_least((ordered[rank], ordered[-1 - rank]), median, resolution))


def of_runs(medians: Values, resolution: float = 0) -> Estimate:
    """Return the mean of two or more runs' medians, with Student's interval."""
    mean, n = statistics.fmean(medians), len(medians)
    half = _students_t(n - 1) * statistics.stdev(medians) / math.sqrt(n)
    return Estimate(mean, _at_least((mean - half, mean + half), mean, resolution))


def scale_of_difference(value: float, divisor: int, whole: float | None) -> float:
    """Return what a threshold is a share of, for a figure that is (a run - another) / divisor.

    That is usually the figure itself. One that is a small part of the whole run is no more precise
    than that run, and is held against it. Give no whole run for a point on a curve.
    """
    if whole is not None and abs(value) < SMALL_PART * whole / divisor:
        return whole / divisor
    return max(abs(value), SHORTEST_RUN / divisor)


def find_step(curve: Sequence[Estimate]) -> int | None:
    """Find the first length at which a chain's cost steps up, as stats__find_step() does in C.

    Return None if the intervals leave in doubt which is the first: a rerun might name another.
    """

    def slope(start: int, end: int) -> float:
        return (curve[end].value - curve[start].value) / (end - start)

    def is_step(at: int, rise: float) -> bool:
        least = max(3 * slope(0, at - 1), 1.25 * slope(at, len(curve) - 1))
        return rise > LEAST_STEP and rise >= least

    for at in range(STEP_MARGIN, len(curve) - STEP_MARGIN):
        below, above = curve[at - 1].interval, curve[at].interval
        if not below or not above:
            return None
        stands_out = min(slope(at - 2, at - 1), slope(at, at + 1)) < -slope(at - 1, at) / 4
        if not stands_out and is_step(at, above[1] - below[0]):
            return at if is_step(at, above[0] - below[1]) else None
    return None


def paired(a: Values, b: Values) -> Difference:
    """Compare samples that were taken in pairs, by the sign test on their differences.

    B is given as A plus the median difference, so that drift which both saw does not show as a
    change.
    """
    shifts = [new - old for old, new in zip(a, b, strict=True)]
    shift, base = of_loads(shifts), statistics.median(a)
    rises, falls = sum(each > 0 for each in shifts), sum(each < 0 for each in shifts)
    p = 2 * float(scipy.special.bdtr(min(rises, falls), rises + falls, 0.5))
    return Difference(base, base + shift.value, shift.interval, min(p, 1))


def unpaired(a: Values, b: Values, resolution: float = 0) -> Difference:
    """Compare two or more runs of each side, by Welch's test.

    Runs that agree exactly are given a spread of half the clock's resolution.
    """
    means = statistics.fmean(a), statistics.fmean(b)
    step = max(resolution, 1e-9 * max(map(abs, means)), 1e-12)
    spreads = [max(statistics.stdev(side), step / 2) for side in (a, b)]
    test = scipy.stats.ttest_ind_from_stats(
        means[0], spreads[0], len(a), means[1], spreads[1], len(b), equal_var=False
    )
    errors = spreads[0] ** 2 / len(a), spreads[1] ** 2 / len(b)
    freedom = sum(errors) ** 2 / (errors[0] ** 2 / (len(a) - 1) + errors[1] ** 2 / (len(b) - 1))
    half = _students_t(freedom) * math.sqrt(sum(errors))
    shift = means[1] - means[0]
    return Difference(*means, (shift - half, shift + half), float(test.pvalue))


def significant(p_values: Values) -> list[bool]:
    """Say which p-values pass Holm's method, which keeps the chance of any false alarm at ALPHA."""
    passed = [False] * len(p_values)
    for rank, row in enumerate(np.argsort(p_values)):
        if p_values[row] > ALPHA / (len(p_values) - rank):
            break
        passed[row] = True
    return passed
