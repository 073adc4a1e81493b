# SPDX-License-Identifier: GPL-2.0
"""tailcall_spread, and the statistics behind it."""

import ctypes
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import broken_build, figures, guest_results, library, median, notes, outcomes
from support import records, run, test_progs

TEST = "tailcall_spread"
RUNS = 2000
SERIES = [
    f"{key}/{what}"
    for key in ("static", "dynamic")
    for what in ("clock", "len01", "len04", "len16", "len33")
] + ["slow_1_in_50"]
STATISTICS = ("median", "p90", "p99", "stddev", "mean")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    path = tmp_path_factory.mktemp("spread") / "results.jsonl"
    test_progs("-a", TEST, "--budget", "1", "--results", path)
    return path


def test_every_series_has_every_statistic_in_order(results):
    found = figures(results, TEST)
    assert set(found) == {f"{s}/{what}" for s in SERIES for what in STATISTICS} | {"clock/step"}
    for series in SERIES:
        columns = [found[f"{series}/{what}"]["values"] for what in ("median", "p90", "p99")]
        assert all(0 < a <= b <= c for a, b, c in zip(*columns, strict=True))


def test_the_clock_is_stated_and_has_no_jump(results):
    found = figures(results, TEST)
    (step,) = found["clock/step"]["values"]
    assert f"steps of {step} ns" in notes(results, TEST)
    assert found["static/len33/p99"]["resolution"] == step
    assert found["static/clock/median"]["jump"] is None
    assert found["static/len33/median"]["jump"] not in (None, "unknown")


def test_a_histogram_holds_every_run_and_agrees_with_the_means(results):
    for series in SERIES:
        (histogram,) = records(results, "histogram", case=series)
        edges, counts = histogram["edges"], histogram["counts"]
        means = figures(results, TEST)[f"{series}/mean"]["values"]
        assert sum(counts) == RUNS * len(means)
        least = sum(edge * count for edge, count in zip(edges[:-1], counts, strict=True))
        most = sum(edge * count for edge, count in zip(edges[1:], counts, strict=True))
        assert least - 1 <= RUNS * sum(means) <= most


def test_the_tail_shows_what_batch_means_hide(results):
    found = {what: figures(results, TEST)[f"slow_1_in_50/{what}"] for what in STATISTICS}
    quartiles = statistics.quantiles(found["mean"]["values"])
    assert median(found["stddev"]) > 3 * (quartiles[2] - quartiles[0])

    (histogram,) = records(results, "histogram", case="slow_1_in_50")
    bins = zip(histogram["edges"], histogram["counts"], strict=False)
    slow = sum(count for edge, count in bins if edge > median(found["p99"]) / 3)
    assert slow / sum(histogram["counts"]) == pytest.approx(1 / 50, rel=0.2)


def test_a_short_chain_or_a_missing_tail_fails():
    output = run(broken_build(), "-a", TEST, "--budget", "0.1", status=1).stdout
    assert "broken chain: static/len33" in output
    assert "FAIL:p99 shows the slow runs" in output
    assert "static/len33  " not in output


def test_an_emulator_checks_and_reports_no_time():
    assert set(outcomes(guest_results(), TEST).values()) == {"OK"}
    assert not figures(guest_results(), TEST)
    assert not records(guest_results(), "histogram")


def call(name, values):
    function = getattr(library(), name)
    function.restype = ctypes.c_double
    return function((ctypes.c_double * len(values))(*values), ctypes.c_size_t(len(values)))


@given(st.lists(st.integers(0, 2**32 - 1), min_size=2))
def test_moments(values):
    assert call("distribution__mean", values) == pytest.approx(statistics.fmean(values))
    assert call("distribution__stddev", values) == pytest.approx(statistics.stdev(values))


@given(st.sampled_from([0.3, 1, 8, 10, 10.02, 41.67, 69.84]), st.integers(0, 1000), st.randoms())
def test_the_step_of_a_clock_is_found(step, first, rng):
    ticks = [first + n // 8 for n in range(400)]
    readings = sorted(int(tick * step + rng.random()) for tick in ticks)
    assert call("distribution__step", readings) == max(1, round(step))


class Histogram(ctypes.Structure):
    _fields_ = (("precision", ctypes.c_uint), ("counts", ctypes.c_ulonglong * 256))


@given(st.integers(0, 3), st.integers(0, 32).flatmap(lambda bits: st.integers(0, 2**bits - 1)))
def test_a_value_lands_between_its_edges(precision, value):
    histogram, edge = Histogram(precision), library().histogram__edge
    edge.restype = ctypes.c_ulonglong
    library().histogram__add(ctypes.byref(histogram), ctypes.c_uint(value), ctypes.c_ulonglong(3))
    index = list(histogram.counts).index(3)
    low, high = (edge(ctypes.byref(histogram), ctypes.c_size_t(i)) for i in (index, index + 1))
    assert low <= value < high
    assert high - low <= max(1, low >> precision)
