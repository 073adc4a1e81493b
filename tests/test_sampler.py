# SPDX-License-Identifier: GPL-2.0
"""The sampling loop, with loads and batches that are not BPF."""

import pytest

from support import run

HELPERS = [f"helpers/{name}.c" for name in ("sampler", "pinning", "reference", "stats")]
HELPERS += ["helpers/arch/x86_cpu.c", "helpers/arch/generic_cpu.c"]
MOST_WORK_NS = 3e6


def test_a_core_that_was_idle_gets_work_before_it_is_timed(tmp_path):
    program = tmp_path / "waking"
    run("cc", "-D_GNU_SOURCE", "-I.", "tests/waking.c", *HELPERS, "-lm", "-o", program)

    def work_after(load_ns=0, sleep_us=0):
        return float(run(program, load_ns, sleep_us).stdout)

    assert work_after(sleep_us=10_000) >= MOST_WORK_NS
    assert work_after(load_ns=10_000_000) >= MOST_WORK_NS
    assert work_after(load_ns=3_000_000) >= 1_000_000
    assert work_after() < 1_000_000


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    """Runs tests/loads.c, and returns what it prints."""
    program = tmp_path_factory.mktemp("loads") / "loads"
    sources = [path.replace("helpers/reference", "tests/steady_machine") for path in HELPERS]
    run("cc", "-D_GNU_SOURCE", "-I.", "tests/loads.c", *sources, "-o", program)

    def sample(budget, overtime=0, slow_of_10=0, precise_at=10**6, spare=0):
        done = run(program, budget, overtime, slow_of_10, precise_at, spare)
        printed = map(float, done.stdout.split())
        return dict(zip(("tried", "slow", "kept", "median", "seconds"), printed, strict=True))

    return sample


def test_slow_loads_are_counted_and_left_out_even_if_they_are_most(loads):
    found = loads(budget=1e-9, overtime=60, slow_of_10=8)
    assert found | {"seconds": 0} == {
        "tried": 50,
        "slow": 40,
        "kept": 10,
        "median": 130,
        "seconds": 0,
    }


def test_without_overtime_the_next_best_loads_make_up_the_number(loads):
    found = loads(budget=1e-9, slow_of_10=8)
    assert (found["tried"], found["slow"], found["kept"]) == (10, 8, 10)


def test_a_precise_figure_ends_after_a_quarter_of_its_budget(loads):
    assert 1 <= loads(budget=4, precise_at=1)["seconds"] < 4
    assert loads(budget=0.3)["seconds"] >= 0.3


def test_spare_time_is_used_only_until_the_figure_is_precise(loads):
    assert loads(budget=1e-9, spare=60, precise_at=25)["tried"] == 25
    assert loads(budget=1e-9, spare=60, precise_at=1)["tried"] == 10
    assert 0.2 <= loads(budget=1e-9, spare=0.2, overtime=60)["seconds"] < 60
