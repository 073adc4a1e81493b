# SPDX-License-Identifier: GPL-2.0
"""Estimates, and tests of a difference. docs/method.md gives the reasons."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy  # loads a submodule on first use: stats takes a second, and only comparisons need it
from numpy.typing import NDArray

ALPHA = 0.05
RESAMPLES = 999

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
    """How many of n sorted samples lie outside the median's interval on each side, or -1."""
    at_most = scipy.special.bdtr(np.arange(n), n, 0.5)
    return int(np.count_nonzero(at_most < ALPHA / 2)) - 1


def _students_t(freedom: float) -> float:
    return float(scipy.special.stdtrit(freedom, 1 - ALPHA / 2))


def _at_least(interval: Interval, centre: float, resolution: float) -> Interval:
    return min(interval[0], centre - resolution), max(interval[1], centre + resolution)


def of_loads(values: Values, resolution: float = 0) -> Estimate:
    """The median, with an interval that assumes no distribution, as in helpers/stats.c."""
    ordered, rank = sorted(values), _interval_rank(len(values))
    median = statistics.median(ordered)
    if rank < 0:
        return Estimate(median, None)
    return Estimate(median, _at_least((ordered[rank], ordered[-1 - rank]), median, resolution))


def of_runs(medians: Values, resolution: float = 0) -> Estimate:
    """The mean of two or more runs, with Student's interval."""
    mean, n = statistics.fmean(medians), len(medians)
    half = _students_t(n - 1) * statistics.stdev(medians) / math.sqrt(n)
    return Estimate(mean, _at_least((mean - half, mean + half), mean, resolution))


def _shift(a: NDArray[np.float64], b: NDArray[np.float64], axis: int) -> NDArray[np.float64]:
    return np.asarray(np.median(b, axis=axis) - np.median(a, axis=axis))


def paired(a: Values, b: Values) -> Difference:
    """For sides that took turns in every load: Wilcoxon's test, and a bootstrap of the medians."""
    medians = statistics.median(a), statistics.median(b)
    if list(a) == list(b):
        return Difference(*medians, (0, 0))
    low, high = scipy.stats.bootstrap(
        (a, b), _shift, paired=True, n_resamples=RESAMPLES, method="percentile", rng=0
    ).confidence_interval
    return Difference(*medians, (float(low), float(high)), float(scipy.stats.wilcoxon(a, b).pvalue))


def unpaired(a: Values, b: Values, resolution: float = 0) -> Difference:
    """For two or more runs a side: Welch's test. Runs that agree exactly still have a step."""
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
    """Holm's method: the chance of any false alarm among the rows stays below ALPHA."""
    passed = [False] * len(p_values)
    for rank, row in enumerate(np.argsort(p_values)):
        if p_values[row] > ALPHA / (len(p_values) - rank):
            break
        passed[row] = True
    return passed
