# SPDX-License-Identifier: GPL-2.0
"""The suite in Debian's kernels."""

import re

import pytest

from support import records, rows, tailcost, vmtest
from tailcost.jit import x86
from tailcost.results.graph import Code
from vmtest.kernels.resolve import resolve

SERIES = ["5.10", "6.1", "6.12", "7.3"]
COST = ["--", "./test_progs", "-a", "tailcall_cost"]
ITS_FEATURE = 21 * 32 + 10  # X86_FEATURE_INDIRECT_THUNK_ITS, which no emulated CPU gets by itself


def cost_graphs(path):
    return records(path, "graph", test="tailcall_cost")


def jump_by_capstone(graph):
    functions = (program["functions"][0] for program in graph["programs"][1:3])
    hop, following = (Code(function["addr"], function["code"]) for function in functions)
    thunks = {int(thunk["addr"], 16): thunk["name"] for thunk in graph["thunks"]}
    previous = None
    for insn in x86.decode(hop):
        if insn.mnemonic == "jmp" and insn.target is None:
            return "lfence" if previous == "lfence" else "plain"
        if following.addr and insn.target in range(following.start, following.end):
            return "direct"
        if insn.mnemonic == "pause" or "indirect" in thunks.get(insn.target, ""):
            return "its" if "_its_" in thunks.get(insn.target, "") else "retpoline"
        previous = insn.mnemonic
    return None


def counts(path):
    return {r["case"]: r["values"] for r in records(path, "samples", source="insns")}


def check_capture(path, jump):
    static, dynamic = cost_graphs(path)
    assert (static["jump"], dynamic["jump"]) == ("direct", jump)
    assert (jump_by_capstone(static), jump_by_capstone(dynamic)) == ("direct", jump)
    assert records(path, "samples", source="replay", case="dynamic/per_call", jump=jump)


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize(("mode", "jump"), [("on", "retpoline"), ("off", "plain")])
def test_passes_and_names_the_jump(matrix, series, mode, jump):
    path = matrix.file(series, mode)
    assert {outcome["status"] for outcome in records(path, "outcome")} == {"OK"}
    assert not records(path, "samples", source="native")
    check_capture(path, jump)


def test_the_journal_and_the_kept_thunks_change_nothing_in_the_results(tmp_path):
    """A guest takes those two shortcuts only if its command is the suite itself."""
    found = []
    for wrapper in ([], ["env"]):
        folder = tmp_path / str(len(found))
        command = [*wrapper, "./test_progs", "-j2", "-a", "tailcall_cost,tailcall_limit"]
        vmtest("-k", "v6.12", "--retpoline=on", "--no-replay", "-o", folder, "--", *command)
        (path,) = folder.glob("*.jsonl")
        thunks = [[thunk["name"] for thunk in graph["thunks"]] for graph in cost_graphs(path)]
        outcomes = sorted((o["test"], o["subtest"] or "") for o in records(path, "outcome"))
        found.append((thunks, outcomes, counts(path), len(records(path, "end"))))
    assert found[0] == found[1]
    assert any("indirect_thunk" in name for name in found[0][0][1])


def test_the_hosts_jumps_agree_with_capstone(host):
    for capture in cost_graphs(host.results):
        assert capture["jump"] == jump_by_capstone(capture)


@pytest.mark.slow
def test_the_fifth_series(tmp_path):
    vmtest("-k", "v7.2", "--retpoline=on", "--accel=tcg", "-o", tmp_path)
    check_capture(tmp_path, "retpoline")


def test_lfence(tmp_path):
    vmtest("-k", "5.10", "-k", "V7.3", "--retpoline=lfence", "--accel=tcg", "-o", tmp_path, *COST)
    first, second = tmp_path.glob("*.jsonl")
    check_capture(first, "lfence")
    check_capture(second, "lfence")


def test_its(tmp_path):
    arguments = f"spectre_v2=off setcpuid={ITS_FEATURE}"
    vmtest("-k", "v7.3", "--append", arguments, "--accel=tcg", "-o", tmp_path, *COST)
    check_capture(tmp_path, "its")


@pytest.mark.parametrize(("series", "insns"), [("5.10", 11), ("6.1", 11), ("6.12", 17)])
def test_counts_are_exact(matrix, series, insns):
    found = counts(matrix.file(series, "on"))
    assert found["static/per_call"] == [insns]
    # From 6.12 the first program of a run takes a longer way through its prologue.
    for key in ("static", "dynamic"):
        lengths = [found[f"{key}/len{n:02}"][0] for n in range(1, 34)]
        assert lengths == [lengths[0] + n * found[f"{key}/per_call"][0] for n in range(33)]


@pytest.mark.slow
@pytest.mark.parametrize("series", ["5.10", "7.3"])
def test_a_second_boot_gives_the_same_counts_and_code(matrix, tmp_path, series):
    """This one starts from the packed image, and so has KASLR, unlike the first."""
    image = resolve(series).image
    vmtest("-k", image, "--retpoline=on", "--accel=tcg", "--no-replay", "-o", tmp_path)
    assert counts(tmp_path) == counts(matrix.file(series, "on"))
    assert tailcost("jit", matrix.file(series, "on"), tmp_path).stdout.count("no difference") == 2
    assert not records(tmp_path, "replay")


@pytest.mark.parametrize(
    ("sysctl", "jump", "words"),
    [
        ("kernel.kptr_restrict=2", "unknown", "kptr_restrict"),
        ("net.core.bpf_jit_enable=0", "interpreted", "interpreted"),
        ("net.core.bpf_jit_harden=2", "retpoline", "bpf_jit_harden"),
    ],
)
def test_code_that_cannot_be_had_gives_no_time(tmp_path, sysctl, jump, words):
    done = vmtest(
        "-k", "v6.1", "--cpu=generic", "--append", f"sysctl.{sysctl}", "-o", tmp_path, *COST
    )
    assert f"tailcall_cost/static/{jump}/len33:OK" in done.stdout
    assert re.search(f"not replayed: .*{words}", " ".join(done.stdout.split()))
    assert {row["source"] for row in rows(tailcost("show", "--csv", tmp_path).stdout)} == {"insns"}


def test_emulated_time_is_no_figure(tmp_path):
    """The command hides the suite's name, so QEMU runs without -icount."""
    vmtest("-k", "v6.1", "--accel=tcg", "-o", tmp_path, "--", "sh", "-c", "./test_p* -a *_cost")
    assert records(tmp_path, "run")[0]["clock"] == "emulated"
    assert {record["source"] for record in records(tmp_path, "samples")} == {"replay"}


def test_a_mode_that_cannot_be_checked_names_the_sysctl(tmp_path):
    hidden = ["--retpoline=on", "--append", "sysctl.kernel.kptr_restrict=2", "-o", tmp_path]
    assert "kptr_restrict" in vmtest("-k", "v6.1", *hidden, status=125).stderr


def test_a_panic_names_its_subtest_and_keeps_the_finished_tests(tmp_path):
    """The kernel is made to panic once a subtest of the second test has begun."""
    script = """./test_progs -a tailcall_cost,tailcall_hops -v | while read -r line; do
        case $line in *hops/stack/static:*) echo c > /proc/sysrq-trigger; esac; done"""
    done = vmtest(
        "-k", "v5.10", "--accel=tcg", "-o", tmp_path, "--", "sh", "-c", script, status=125
    )
    assert re.search(r"Kernel panic.* in tailcall_hops/\w+/\w+", done.stderr)
    assert counts(tmp_path)["static/per_call"] == [11]
    assert records(tmp_path, "outcome", test="tailcall_hops", subtest=None, status="FAIL")
