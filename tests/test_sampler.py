# SPDX-License-Identifier: GPL-2.0
"""The sampling loop, with loads and batches that are not BPF."""

from support import run

HELPERS = [f"helpers/{name}.c" for name in ("sampler", "pinning", "reference", "stats")]
WAKING_NS = 3e6


def test_a_core_that_slept_gets_work_before_it_is_timed(tmp_path):
    program = tmp_path / "waking"
    run("cc", "-D_GNU_SOURCE", "-I.", "tests/waking.c", *HELPERS, "-lm", "-o", program)

    assert float(run(program, "10000").stdout) >= WAKING_NS
    assert float(run(program, "0").stdout) < WAKING_NS
