# SPDX-License-Identifier: GPL-2.0
"""The cost, merged and limit tests on this machine's kernel, and proof that they can fail."""

import os
import re
import signal
import subprocess

import pytest

from support import TEST_PROGS, copy_of_the_tree, edit, records, run, test_progs

SANITIZERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def test_one_subtest_for_each_key_and_length(host):
    found = re.findall(r"tailcall_cost/(\w+)/\w+/len(\d\d):OK", host.stdout)
    assert found == [(key, f"{n:02}") for key in ("static", "dynamic") for n in range(34)]
    assert host.stdout.endswith(" 0 SKIPPED, 0 FAILED\n")


def test_summary_is_readable(host):
    assert os.uname().release in host.stdout
    assert "hot-cache" in host.stdout
    for case in ("static/per_call", "dynamic/per_call_4", "20x1/chain", "20x1/merged"):
        assert re.search(rf"{case} .* ns \[", host.stdout)


def test_summaries_follow_from_the_lengths(host):
    def values(case):
        return records(host.results, "samples", case=case)[0]["values"]

    for case, length in (("per_call", 33), ("per_call_4", 4)):
        loads = zip(values(f"static/len{length:02}"), values("static/len00"), strict=True)
        expected = [(long - short) / length for long, short in loads]
        assert values(f"static/{case}") == pytest.approx(expected, abs=1e-4)


def test_results_hold_the_facts_and_the_code(host):
    (facts,) = records(host.results, "run")
    assert (facts["kernel"], facts["clock"]) == (os.uname().release, "real")
    assert "spectre_v2" in facts["mitigations"]
    assert "bpf_jit_enable" in facts["sysctls"]
    assert [len(g["programs"]) for g in records(host.results, "graph", test="tailcall_cost")] == [
        34,
        34,
    ]
    assert all(value > 0 for each in records(host.results, "reference") for value in each["values"])
    assert len(records(host.results, "reference")) == len(records(host.results, "graph"))


def test_xdp_on_request(tmp_path):
    path = tmp_path / "r.jsonl"
    test_progs("-t", "tailcall_cost/static", "--prog-type=xdp", "--budget=0.1", "--results", path)
    assert {record["prog_type"] for record in records(path, "samples")} == {"xdp"}


def test_xdp_is_timed_finely_and_nothing_stays_attached(host):
    assert {r["resolution"] for r in records(host.results, "samples", prog_type="xdp")} == {0}
    assert any(v % 1 for v in records(host.results, "samples", case="20x1/chain")[0]["values"])
    assert "xdp" not in run("ip", "link", "show", "lo").stdout


@pytest.mark.parametrize("dropped", ["-sys_admin", "-sys_admin,-perfmon"])
def test_with_fewer_capabilities(tmp_path, dropped):
    options = [
        "-a",
        "tailcall_cost/static*,*merged/20x1",
        "--budget=0.1",
        "--results",
        tmp_path / "r",
    ]
    status = 1 if "perfmon" in dropped else 0  # the rulesets compare pointers
    done = run("setpriv", f"--bounding-set={dropped}", TEST_PROGS, *options, status=None)
    assert done.returncode in {0, status}
    assert ("Without CAP_PERFMON" in done.stdout) == ("perfmon" in dropped)
    assert records(tmp_path / "r", "run")[0]["perfmon"] == ("perfmon" not in dropped)
    assert len(records(tmp_path / "r", "graph")[0]["arrays"][0]["slots"]) == 33


def test_a_jump_that_this_kernel_does_not_emit():
    done = test_progs("-a", "tailcall_cost/*interpreted*")
    assert "emits no interpreted jump" in done.stdout
    assert "./vmtest.sh -k" in done.stdout


def test_interrupted_batches_are_dropped_and_counted(tmp_path):
    path = tmp_path / "r.jsonl"
    command = [TEST_PROGS, "-a", "tailcall_cost/static*", "--budget=2", "--results", path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            process.send_signal(signal.SIGCONT)
            run("sleep", "0.005")
    assert process.returncode == 0
    assert sum(record["dropped"] for record in records(path, "samples")) > 0


def test_xdp_batches_get_through_on_a_busy_cpu(tmp_path):
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) as rival:
        try:
            run(
                *pinned,
                TEST_PROGS,
                "-t",
                "merged/20x1",
                "--budget=0.1",
                "--results",
                tmp_path / "r",
            )
        finally:
            rival.kill()
    assert records(tmp_path / "r", "samples", case="20x1/per_call")


@pytest.fixture(scope="module")
def sabotaged(tmp_path_factory):
    tree = copy_of_the_tree(tmp_path_factory.mktemp("sabotaged"))
    edit(tree / "progs/tailcall_hop.h", "&slots, slot)", "&slots, (slot) == 17 ? 0x7f : (slot))")
    whole = "ruleset_drops(ctx, 0, 300) || ruleset_drops(ctx, 300, 300)"
    edit(tree / "progs/tailcall_ruleset.h", whole, whole.replace("300, 300", "299, 300"))
    run("make", "-s", "-j2", cwd=tree)
    return tree / "test_progs"


def test_a_chain_with_a_hole_is_caught(sabotaged, tmp_path):
    path = tmp_path / "r.jsonl"
    done = run(sabotaged, "-a", "tailcall_cost", "--budget=0.1", "--results", path, status=1)
    assert "it should make 17 tail calls, and made 16" in done.stdout
    assert not [r for r in records(path, "samples") if r["case"].startswith("static")]


def test_a_missing_rule_is_caught(sabotaged, tmp_path):
    path = tmp_path / "r.jsonl"
    done = run(sabotaged, "-t", "merged/2x300", "--budget=0.1", "--results", path, status=1)
    assert "tailcall_cost_merged/2x300:FAIL" in done.stdout
    assert not records(path, "samples")


@pytest.mark.slow
def test_under_sanitizers(tmp_path):
    run("make", "-j2", f"O={tmp_path}", f"EXTRA_CFLAGS={SANITIZERS}", "all", tmp_path / "replay")
    path = tmp_path / "r.jsonl"
    # The throughput takes most of a minute, and runs the same code as the other transfers.
    options = ["-j2", "--budget=0.2", "-b", "traffic/throughput", "-J", tmp_path / "j"]
    done = run(tmp_path / "test_progs", *options, "--results", path)
    assert done.stdout.endswith(" 0 FAILED\n")
    env = {"TAILCOST_OUTPUT": tmp_path, "EXTRA_CFLAGS": SANITIZERS}
    assert "static" in run("./tailcost", "replay", "--budget=0.1", path, env=env).stdout
