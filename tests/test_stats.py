# SPDX-License-Identifier: GPL-2.0
"""The statistics, in C and in Python, on made-up samples."""

import ctypes

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from support import run
from tailcost import stats
from tailcost.compare.changes import Change, judge
from tailcost.results.figures import Row

SAMPLES = st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=300)


class Estimate(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_double) for name in ("median", "low", "high")),
        ("bounded", ctypes.c_bool),
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("stats") / "stats.so"
    run("cc", "-shared", "-fPIC", "helpers/stats.c", "-o", path)
    library = ctypes.CDLL(path)
    library.stats__estimate.restype = Estimate
    library.stats__quantile.restype = ctypes.c_double
    return library


@given(values=SAMPLES, q=st.floats(0, 1))
def test_c_agrees_with_python_and_scipy(library, values, q):
    array = (ctypes.c_double * len(values))(*sorted(values)), ctypes.c_size_t(len(values))
    ours, theirs = library.stats__estimate(*array), stats.of_loads(values)
    assert ours.median == pytest.approx(theirs.value, abs=1e-6)
    assert ((ours.low, ours.high) if ours.bounded else None) == theirs.interval
    if ours.bounded:
        assert theirs.interval == tuple(scipy.stats.quantile_test(values).confidence_interval())
    quantile = library.stats__quantile(*array, ctypes.c_double(q))
    assert quantile == pytest.approx(np.quantile(values, q), abs=1e-6)


def test_intervals_cover_the_truth():
    rng = np.random.default_rng(1)
    loads = [stats.of_loads(rng.lognormal(0, 1, 30)).interval for _ in range(400)]
    runs = [stats.of_runs(list(rng.normal(1, 1, 5))).interval for _ in range(400)]
    for intervals in (loads, runs):
        assert 370 <= sum(low <= 1 <= high for low, high in intervals) <= 395


def test_welch_agrees_with_scipy():
    a, b = [10.0, 11, 10.5, 9.8], [12.0, 14, 11]
    ours, theirs = stats.unpaired(a, b), scipy.stats.ttest_ind(b, a, equal_var=False)
    assert (ours.p, *ours.interval) == pytest.approx((theirs.pvalue, *theirs.confidence_interval()))


def test_a_difference_of_one_clock_step_is_no_proof():
    assert stats.unpaired([10.0] * 3, [11.0] * 3, resolution=1).p > stats.ALPHA


def test_holm():
    assert stats.significant([0.04, 0.01, 0.02]) == [True, True, True]
    assert stats.significant([0.04, 0.01, 0.03]) == [False, True, False]


def verdicts(rng, factor):
    """Four rows of 150 loads, with drift that the sides share and skewed noise that they do not."""
    changes = []
    for case in "abcd":
        drift = rng.uniform(9, 11, 150)
        a, b = (list(drift * side * rng.lognormal(0, 0.06, 150)) for side in (1, factor))
        changes.append(Change(Row("t", case, "tc", "replay", "ns"), stats.paired(a, b), ""))
    judge(changes, threshold=5)
    return {change.verdict for change in changes}


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (1.1, "slower"), (0.9, "faster")])
def test_verdicts(factor, verdict):
    rng = np.random.default_rng(2)
    assert sum(verdicts(rng, factor) == {verdict} for _ in range(20)) >= 19


def test_a_paired_interval_holds_under_drift():
    rng = np.random.default_rng(3)
    held = 0
    for _ in range(400):
        drift = rng.choice([10, 20], 25)
        low, high = stats.paired(
            *(list(drift + d + rng.normal(0, 0.3, 25)) for d in (0, 1))
        ).interval
        held += low <= 1 <= high
        assert high - low < 1
    assert held >= 375


@given(
    rises=st.lists(st.floats(0, 30), min_size=8, max_size=33),
    half=st.floats(0, 2),
)
def test_c_and_python_find_the_same_step(library, rises, half):
    curve = np.cumsum([0, *rises]).tolist()
    array = (Estimate * len(curve))(*(Estimate(v, v - half, v + half, True) for v in curve))
    theirs = stats.find_step([stats.Estimate(v, (v - half, v + half)) for v in curve])
    assert (library.stats__find_step(array, ctypes.c_size_t(len(curve))) or None) == theirs


@pytest.mark.parametrize(
    ("rises", "half", "step"),
    [
        ([1] * 7 + [20] + [8] * 25, 0.5, 8),
        ([1] * 7 + [20] + [8] * 25, 10, None),
        ([1] * 7 + [16, 1, 30] + [8] * 23, 0.5, 8),
        ([1] * 7 + [11, 1, 30] + [8] * 23, 0.5, None),
        ([8] * 33, 0.5, None),
        ([1] * 7 + [8] * 26, 0.5, None),
        ([1] * 7 + [20, -18] + [1] * 24, 0.5, None),
    ],
    ids=[
        "a step",
        "too noisy to tell",
        "two steps",
        "the first is in doubt",
        "a line",
        "a bend",
        "an outlier",
    ],
)
def test_steps(rises, half, step):
    curve = [stats.Estimate(v, (v - half, v + half)) for v in np.cumsum([0, *rises]).tolist()]
    assert stats.find_step(curve) == step
