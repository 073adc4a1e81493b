# SPDX-License-Identifier: GPL-2.0
"""tailcall_hops, and the rulesets in nanoseconds."""

import re

import pytest

from support import records, rows, tailcost, test_progs, vmtest
from tailcost import results

TEST = "tailcall_hops"
SHAPES = ("stack", "regs", "typical", "subprog", "nested")
HOPS = [f"{shape}/{key}" for shape in SHAPES for key in ("static", "dynamic")]
CASES = {f"{hop}/{name}" for hop in (*HOPS, "calls") for name in ("per_call", "per_call_4")}


def test_every_hop_is_timed_on_the_host(tmp_path):
    done = test_progs("-t", TEST, "--budget=0.1", "--results", tmp_path / "r")
    assert done.stdout.endswith("1/11 PASSED, 0 SKIPPED, 0 FAILED\n")
    assert {r["case"] for r in records(tmp_path / "r", "samples", source="native")} >= CASES


@pytest.mark.parametrize("series", ["5.10", "7.3"])
def test_guests_count_and_replay_them_by_default(matrix, series):
    found = rows(tailcost("show", "--csv", matrix.file(series, "on")).stdout)
    rulesets = {
        f"{s}/{form}" for s in ("20x1", "2x300") for form in ("chain", "merged", "per_call")
    }
    for source in ("insns", "replay"):
        assert {row["case"] for row in found if row["source"] == source} >= CASES | rulesets


@pytest.mark.parametrize(
    ("graph", "present", "absent"),
    [
        ("stack/static", ["sub rsp, 0xd0"], ["push rbx"]),
        ("regs/static", ["push rbx", "push r13", "push r14", "push r15"], ["sub rsp"]),
        ("typical/dynamic", ["sub rsp, 0xd0", "push r15", "byte ["], []),
        ("subprog/static", ["call function1", "jmp next.tail_entry"], []),
        ("nested/static", ["jmp next.tail_entry"], ["call function1"]),
        ("calls", ["call function4"], ["tail_entry"]),
    ],
)
def test_the_compiler_kept_each_shape(matrix, graph, present, absent):
    code = tailcost("jit", "--graph", graph, matrix.file("6.12", "on")).stdout
    assert [text for text in present + absent if text in code] == present


@pytest.mark.parametrize("series", ["5.10", "6.12"])
@pytest.mark.parametrize("mode", ["on", "off"])
def test_each_site_has_its_graphs_jump(matrix, series, mode):
    for graph in results.read_file(matrix.file(series, mode))[0].graphs:
        calls = sum(len(array.slots) for array in graph.arrays)
        assert [site.jump for site in graph.sites] == [graph.jump] * calls


def test_source_lines_come_with_each_function(matrix):
    (graph,) = records(matrix.file("6.12", "on"), "graph", variant="subprog", key="static")
    main, called = graph["programs"][1]["functions"]
    assert (main["name"], called["name"]) == ("subprog_static_1", "subprog_static_1_call")
    assert re.fullmatch(r"(\./)*progs/tailcall_hops.c", called["lines"][0][1])


def test_with_the_jit_off_nothing_unsafe_runs(tmp_path):
    """On 6.12 and 7.3 an interpreted tail call into a larger frame panics."""
    tests = ["./test_progs", "-b", "traffic/throughput,traffic/2x300,traffic/veth_poll,fuzz"]
    jit_off = ["--append", "sysctl.net.core.bpf_jit_enable=0", "--accel=tcg", "-o", tmp_path]
    vmtest("-k", "v6.12", *jit_off, "--", *tests)
    skips = {r["test"]: r["reason"] for r in records(tmp_path, "skip")}
    for name in ("limit/large_stack", "hops/stack/static", "hops/typical/dynamic"):
        assert "can panic the kernel" in skips[f"tailcall_{name}"]
    for name in ("limit/subprog", "hops/subprog", "hops/nested"):
        assert "needs Linux 5.10 and the JIT" in skips[f"tailcall_{name}"]
    assert records(tmp_path, "outcome", subtest="regs/static", status="OK")
