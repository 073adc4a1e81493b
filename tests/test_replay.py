# SPDX-License-Identifier: GPL-2.0
"""tailcost replay, with sound code and with code that it must not trust."""

import itertools
import math
import os
import re
import subprocess

import numpy as np
import pytest
from msgspec.structs import replace

from captures import with_code, without_code
from support import (
    DATA,
    ROOT,
    SAMPLE,
    records,
    rows,
    run,
    sample,
    tailcost,
    write_records,
)
from tailcost import project, replay, results
from tailcost.compare import sampling
from tailcost.compare.changes import Rules
from tailcost.replay import caveats, plan, runner
from tailcost.replay.timed import Timed
from tailcost.replay.vet import BrokenError
from tailcost.results import figures, subject
from tailcost.results.graph import Delta, Entry


def replayed(*paths, **options):
    return tailcost("replay", "--csv", "--budget=0.1", *paths, **options)


def test_every_length_of_both_keys(host):
    found = rows(replayed(host.results, DATA / "format-1/5.10.jsonl").stdout)
    assert sum(row["test"] == "tailcall_cost" for row in found) == 2 * 2 * 36
    assert {(row["source"], row["unit"]) for row in found} == {("replay", "ns")}
    assert all(float(row["low"]) <= float(row["value"]) <= float(row["high"]) for row in found)


def test_xdp():
    assert {row["prog_type"] for row in rows(replayed(DATA / "format-1/xdp.jsonl").stdout)} == {
        "xdp"
    }


def test_a_stand_in_is_named(tmp_path):
    found = sample()
    for thunk in (thunk for record in found for thunk in record.get("thunks", [])):
        thunk["code"] = ""
    done = replayed(write_records(tmp_path / "r", found))
    assert "__x86_indirect_thunk_rcx could not be read, so a stand-in" in done.stderr
    assert "dynamic/per_call" in done.stdout
    assert "stand-in" not in replayed(SAMPLE).stderr


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("0f05", "holds a system call"),
        ("cd80", "holds a system call"),
        ("06", "do not decode"),
        ("eb01b80f050000", "middle of an instruction"),
        ("e900000040", "jumps outside its images"),
        ("ebfe", "does not end"),
        ("0f0b", "faults"),
        ("31c950c3", "faults"),
        ("b801000000c9c3", "did not get to the last program"),
        ("e800000040", "calls a helper"),
        ("6548ff042500100000", "per-CPU"),
        ("488b0d00100000", "kernel variable"),
        ("48be00000000008880ff48ff06", "kernel data"),
        ("0f30", "only in the kernel"),
    ],
)
def test_bad_code_gives_no_figure(tmp_path, code, words):
    done = replayed(with_code(tmp_path / "r", code), status=2)
    assert words in done.stderr
    assert {row["case"].split("/")[0] for row in rows(done.stdout)} == {"dynamic"}


def test_no_code(tmp_path):
    done = replayed(without_code(tmp_path / "r"), status=2)
    assert "withheld" in done.stderr
    assert not done.stdout


def test_the_sandbox_stops_what_the_checks_would_miss():
    ready, _ = plan.prepare(results.read_file(SAMPLE)[0].graphs[0])
    getpid = bytes.fromhex("b8270000000f05b821000000c3")
    last = ready.pieces[33].code
    last[:] = b"\x90" * 32 + getpid  # A tail call enters past the prologue.
    with pytest.raises(BrokenError, match="tried a system call"):
        runner.try_out(ready)


def test_each_sample_is_a_process(tmp_path):
    trace = tmp_path / "starts"
    runner_path = project.binary("replay")
    (tmp_path / "replay").write_text(f'#!/bin/sh\necho "$1" >> {trace}\nexec {runner_path} "$@"\n')
    (tmp_path / "replay").chmod(0o755)
    ready, _ = plan.prepare(results.read_file(SAMPLE)[0].graphs[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(project, "binary", lambda name: tmp_path / name)
        processes = runner.sample([ready], 0.05)
    assert len(trace.read_text().split()) == len(processes) >= runner.MIN_PROCESSES
    assert all(process.reference > 0 for process in processes)


def share_the_core(patch, shared):
    """Real processes, of which the first few report a shared core and ten times the time."""
    real, started = runner.sample, itertools.count()
    least = runner.Least(1000, 1000)

    def reported(process):
        factor = 10 if next(started) < shared else 1
        times = [factor * each for each in process.by_plan]
        return runner.Process(times, factor * least.jumps, least, 0)

    patch.setattr(runner, "sample", lambda plans, *_: list(map(reported, real(plans, 0))))


@pytest.mark.parametrize("shared", [0, 9, 30])
def test_a_comparison_waits_for_its_own_core_and_drops_the_rest(monkeypatch, shared):
    share_the_core(monkeypatch, shared)
    sides = [
        subject.group(results.read([DATA / f"format-1/{v}.jsonl"]))[0] for v in ("5.10", "6.12")
    ]
    old, new = replay.prepare(sides, lambda graph: graph.key == "static")
    sampling.until_decided([(old, new)], Rules(threshold=1e6), 60, [0])
    for side in (old, new):
        (started,) = {len(timed.references) for timed in side.graphs.values()}
        assert started >= shared + runner.MIN_PROCESSES
        assert {len(samples.values) for samples in side.samples} == {started - shared}
        assert "slow machine" not in {samples.caveat for samples in side.samples}


def test_a_core_that_stays_shared_is_remarked_on(monkeypatch):
    share_the_core(monkeypatch, math.inf)
    (only,) = replay.measure(subject.group(results.read([SAMPLE])), 1e-6, [0])
    assert {len(samples.values) for samples in only.samples} == {runner.MIN_PROCESSES}
    assert any(remark.startswith("slow machine: ") for remark in only.remarks)
    assert {s.case: s.caveat for s in only.samples}["static/per_call"] == "slow machine"


def test_code_that_two_kernels_share_is_timed_once(tmp_path):
    facts, *rest = sample()
    other = write_records(tmp_path / "r", [facts | {"kernel": "6.13.0"}, *rest])
    files = [SAMPLE, other, DATA / "format-1/5.10.jsonl"]
    found = replay.measure(subject.group(results.read(files)), 0.1, [0])
    first, second, third = ({s.case: s.values for s in each.samples} for each in found)
    assert first == second
    assert first["static/per_call"] != third["static/per_call"]


def test_further_processes_for_a_summary_leave_the_curve_whole():
    (only,) = replay.prepare(subject.group(results.read([SAMPLE])), lambda g: g.key == "static")
    replay.sample([only], 1e-6)
    (timed, *_) = only.graphs.values()
    first = len(timed.references)
    replay.sample([only], 1e-6, lengths=())
    taken = {timed.graph.case_of(what).name: len(own) for what, own in timed.values.items()}
    assert taken.pop("static/per_call") == taken.pop("static/per_call_4") > first
    assert list(taken.values()) == [first] * 34
    assert len(figures.of_curves([only.as_run()])) == 34


def test_slow_loads_of_a_long_ruleset_are_left_out():
    """Each form takes 130 ns or far more, and most loads of the merged one are slow."""
    (graph, *_) = results.read_file(SAMPLE)[0].graphs
    entries = [Entry(variant=form, program=0, result=0) for form in ("chain", "merged")]
    delta = Delta(metric="per_call", a=0, b=1, divisor=1)
    timed = Timed(replace(graph, entries=entries, deltas=[delta], fast_loads_only=True), None)
    timed.add([0, 1], np.array([[132, 131, 270, 133, 132], [200, 130, 240, 280, 130]]), 1)
    assert timed.values[delta] == {0: 2}
    assert (timed.nr_slow, timed.nr_loads) == (3, 5)


@pytest.mark.parametrize(("with_a_fast_load", "mark"), [(2, "slow loads"), (8, "")])
def test_a_form_that_is_slow_in_most_processes_is_marked_and_gets_no_verdict(
    with_a_fast_load, mark
):
    (run,) = results.read_file(SAMPLE)
    entries = [Entry(variant=form, program=0, result=0) for form in ("chain", "merged")]
    delta = Delta(metric="per_call", a=0, b=1, divisor=1)
    graph = replace(run.graphs[0], entries=entries, deltas=[delta], fast_loads_only=True)
    timed = Timed(graph, None)
    for process in range(12):
        timed.add([0, 1], np.array([[132 if process < with_a_fast_load else 245], [130]]), 1)
    assert [timed.mark(what, runner.UNKNOWN) for what in (*entries, delta)] == [mark, "", mark]
    assert caveats.forbids_verdict(mark) == bool(mark)


def test_a_rival_on_the_same_cpu_is_noticed():
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    command = [ROOT / "tailcost", "replay", "--budget=1", SAMPLE]
    with subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) as rival:
        try:
            said = run(*pinned, *command).stderr
        finally:
            rival.kill()
    assert re.search(r"the machine was busy: .* preempted [1-9]", said)


def as_host_run(tmp_path, spectre_v2, per_call, **facts):
    """The code of a guest, as if from a host that timed its dynamic call itself."""
    first, *rest = records(DATA / "format-1/xdp.jsonl")
    first |= {"clock": "real", "mitigations": {"spectre_v2": spectre_v2}} | facts
    (native,) = (r for r in rest if r.get("case") == "dynamic/per_call")
    native |= {"source": "native", "unit": "ns", "values": [per_call] * 9}
    return write_records(tmp_path / "r", [first, *rest])


@pytest.mark.parametrize(
    ("mode", "blind"),
    [
        ("IBRS; IBPB: conditional", True),
        ("Enhanced / Automatic IBRS", False),
        ("Retpolines", False),
    ],
)
def test_the_row_says_that_replay_is_blind_to_ibrs(tmp_path, mode, blind):
    output = tailcost("replay", "--budget=0.1", as_host_run(tmp_path, f"Mitigation: {mode}", 22))
    assert bool(re.search(r"dynamic +plain .*blind to IBRS", output.stdout)) == blind
    assert not re.search(r"static .*IBRS", output.stdout)


def test_a_replay_far_from_the_files_own_time_says_so(tmp_path, host):
    (here,) = records(host.results, "run")
    same_cpu = {name: here[name] for name in ("cpu", "cpu_family", "cpu_model", "hypervisor")}
    for cpu, said in ((same_cpu, True), ({"cpu": "Another"}, False)):
        done = tailcost("replay", "--budget=0.1", as_host_run(tmp_path, "Vulnerable", 500, **cpu))
        assert bool(re.search(r"dynamic +plain .*native: 500.00", done.stdout)) == said
        assert ("differs widely" in done.stderr) == said
