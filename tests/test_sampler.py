# SPDX-License-Identifier: GPL-2.0
"""The sampling loop, with loads and batches that are not BPF."""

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
