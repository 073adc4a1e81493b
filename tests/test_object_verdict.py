# SPDX-License-Identifier: GPL-2.0
"""tailcall_object's verdict in C, and compare's in Python, must be the same."""

import ctypes
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import new_folder
from support import run
from tailcost import stats
from tailcost.compare.changes import Change, Rules, judge
from tailcost.results.figures import Row
from test_stats import Estimate

NOISE = [-0.04, -0.03, -0.02, -0.01, 0, 0.01, 0.02, 0.03, 0.04]
# A's time in ns, B's less A's in each load, and the verdict.
CASES = [
    (100, [10 + n for n in NOISE], "slower"),
    (100, [-10 + n for n in NOISE], "faster"),
    (100, [4 + n for n in NOISE], "same"),
    (100, [400 * n for n in NOISE], "unsure"),  # no change, but a wide interval
    (100, [10 + 400 * n for n in NOISE], "unsure"),  # the interval holds zero
    (100, [50] * 5, "unsure"),  # too few loads
    (1, [0.25 + n for n in NOISE], "same"),  # a quarter more, but under a cycle
    (1, [0.5 + n for n in NOISE], "slower"),
    (-0.5, [0.1 + n for n in NOISE], "same"),  # a run that takes less than the stub
]


@pytest.fixture(scope="module")
def library():
    path = new_folder() / "verdict.so"
    run("cc", "-shared", "-fPIC", "helpers/stats.c", "helpers/object/verdict.c", "-o", path)
    library = ctypes.CDLL(path)
    library.stats__estimate.restype = Estimate
    library.verdict__on_time.restype = library.verdict__on_count.restype = ctypes.c_char_p
    return library


def in_c(library, base, shifts):
    array = (ctypes.c_double * len(shifts))(*sorted(shifts))
    change = library.stats__estimate(array, ctypes.c_size_t(len(shifts)))
    return library.verdict__on_time(change, ctypes.c_double(base)).decode()


def in_python(base, shifts):
    difference = stats.paired([base] * len(shifts), [base + shift for shift in shifts])
    row = Row("tailcall_object", "total", "tc", "replay", "ns")
    change = Change(row, difference, "", scale=stats.scale_of_difference(base, 1, None))
    judge([change], Rules().threshold)
    return change.verdict


@pytest.mark.parametrize(("base", "shifts", "verdict"), CASES)
def test_both_judges_give_the_tables_verdict(library, base, shifts, verdict):
    assert in_c(library, base, shifts) == in_python(base, shifts) == verdict


@given(st.integers(1, 300), st.lists(st.integers(-40, 40), min_size=1, max_size=40))
def test_they_agree_on_any_samples(library, base, steps):
    shifts = [(step + statistics.median(steps) + 1 / 64) / 4 for step in steps]
    assert in_c(library, base, shifts) == in_python(base, shifts)


def test_a_count_is_never_slower_or_faster(library):
    verdicts = [library.verdict__on_count(ctypes.c_double(change)) for change in (-90, 0, 1)]
    assert verdicts == [b"fewer", b"same", b"more"]
