# SPDX-License-Identifier: GPL-2.0
"""The reference loops, on a clock that plays another thread of the core."""

import ctypes
import itertools

import pytest

from support import run

CLOCK = """
#include <time.h>
unsigned long long (*clock_of_test)(void);
int scripted_clock(clockid_t id, struct timespec *now)
{
    *now = (struct timespec){ .tv_nsec = clock_of_test() };
    return 0;
}
"""
Clock = ctypes.CFUNCTYPE(ctypes.c_ulonglong)
ALONE = (2000, 1300)  # the ns of the jumps and of the nops, as on an EPYC of family 25, model 17
STALLED = (3100, 1300)
BUSY = (3300, 2600)


@pytest.mark.parametrize(
    ("best", "now", "slowdown"),
    [(ALONE, ALONE, 1), (ALONE, STALLED, 1.55), (ALONE, BUSY, 2), (STALLED, BUSY, 2)],
    ids=["alone", "beside a stalled thread", "beside a busy one", "beside one that never sleeps"],
)
def test_a_shared_core_shows_in_one_loop_or_the_other(tmp_path, best, now, slowdown):
    clock, path = tmp_path / "clock.c", tmp_path / "reference.so"
    clock.write_text(CLOCK)
    sources = ["helpers/reference.c", "helpers/arch/x86_cpu.c", "helpers/arch/generic_cpu.c"]
    run("cc", "-shared", "-fPIC", "-Dclock_gettime=scripted_clock", *sources, clock, "-o", path)
    library = ctypes.CDLL(path)
    library.reference__time.restype = ctypes.c_double
    library.reference__is_shared.restype = ctypes.c_bool

    moments = itertools.chain([now] * 50, [best], itertools.repeat(now))
    ticks = (tick for moment in moments for took in moment for tick in (0, took))
    scripted = Clock(lambda: next(ticks))
    ctypes.c_void_p.in_dll(library, "clock_of_test").value = ctypes.cast(
        scripted, ctypes.c_void_p
    ).value

    time = library.reference__time()
    assert time == pytest.approx(best[0] * slowdown)
    assert library.reference__is_shared(ctypes.c_double(time)) == (slowdown > 1)
