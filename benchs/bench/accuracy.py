# SPDX-License-Identifier: GPL-2.0
"""How far the figures and the verdicts can be trusted."""

import dataclasses
import itertools
import json
import shutil
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import msgspec

from bench.measure import TEST_PROGS, VMTEST, Result, medians, timed
from tailcost import compare, replay, results
from tailcost.results import subject
from tailcost.results.figures import KEYS
from tailcost.results.records import Capture, Code, Record
from tailcost.results.subject import Subject

TRIALS = 20
TURNS = 7
TWIN_TRIALS = 12
TWIN_BUDGET = 7  # seconds, as tailcall_cost gives its two chains
CALLS = 33

# A 5.10 hop pushes the counter from rax, then loads the map and the key. A direct jump uses
# neither, so their 15 bytes make room for a delay in the counter's way, ahead of the push.
PUSH, LOAD_MAP, ROOM = bytes.fromhex("50"), bytes.fromhex("48be"), 15
OR, IMUL = "4809c0", "486bc001"  # or %rax,%rax and imul $1,%rax,%rax: 1 and 3 cycles
DELAYS = (OR, 2 * OR, *(IMUL + n * OR for n in range(4)), 2 * IMUL, 2 * IMUL + OR, 3 * IMUL)


def _by_bpftool(binary: Path, packet: Path) -> list[float]:
    """The repeat count is sized from a first pass, so that the second fills the budget."""
    bpftool = shutil.which("bpftool") or "/usr/sbin/bpftool"
    command = [str(binary), "-v", "-t", "twins/bpftool"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout
        printed = (line.split()[1] for line in holder.stdout if line.startswith(b"id "))
        ids = list(itertools.islice(printed, 2 * (CALLS + 1)))

        def durations(repeat: int) -> list[int]:
            arguments = ["data_in", str(packet), "repeat", str(repeat)]
            runs = ([bpftool, "-j", "prog", "run", "id", each.decode(), *arguments] for each in ids)
            return [json.loads(subprocess.check_output(run))["duration"] for run in runs]

        times = durations(int(TWIN_BUDGET * 1e9 / sum(durations(10_000))))
        holder.communicate()
    return [(times[start + CALLS] - times[start]) / CALLS for start in (0, CALLS + 1)]


def twins(scratch: Path) -> Iterator[Result]:
    timed("make", "-j2", f"O={scratch}", "EXTRA_TESTS=benchs/bench/twins.c")
    binary, packet, path = scratch / "test_progs", scratch / "packet", scratch / "twins.jsonl"
    packet.write_bytes(bytes(64))
    ours, theirs = [], []
    for _ in range(TWIN_TRIALS):
        timed(binary, "-t", "twins/sampler", "--budget", TWIN_BUDGET, "--results", path)
        ours.append(100 * (medians(path)["b"] / medians(path)["a"] - 1))
        a, b = _by_bpftool(binary, packet)
        theirs.append(100 * (b / a - 1))
    spread, other = statistics.stdev(ours), statistics.stdev(theirs)
    yield Result("two identical chains: deviation", spread, "%", at_most=2)
    yield Result("  by bpftool prog run", other, "%")
    yield Result("  ours against that", spread / other, "x", at_most=0.333)


def _subject(path: Path) -> Subject:
    return subject.group(results.read([path]))[0]


def fidelity(scratch: Path) -> Iterator[Result]:
    """The host's own JIT output, in the kernel and replayed, in turn."""
    path = scratch / "host.jsonl"
    cases = [f"{key}/{name}" for name in replay.SUMMARIES for key in KEYS]
    pairs: dict[str, list[tuple[float, float]]] = {case: [] for case in cases}
    for _ in range(TURNS):
        timed(TEST_PROGS, "-a", "tailcall_cost", "--budget", 4, "--results", path)
        native = medians(path)
        (replayed,) = replay.measure([_subject(path)], 2)
        for samples in (samples for samples in replayed.samples if samples.case in cases):
            pairs[samples.case].append((native[samples.case], statistics.median(samples.values)))
    for case, times in pairs.items():
        error = 100 * statistics.median(theirs / ours - 1 for ours, theirs in times)
        what = f"replay of {case}, {'above' if error > 0 else 'below'} native by"
        yield Result(what, abs(error), "%", at_most=15 if case.endswith("per_call") else None)
        yield Result("  native", statistics.median(ours for ours, _ in times), "ns")


def _nops(size: int) -> bytes:
    """Long ones, since a nop for each byte would itself be a slowdown."""
    return b"".join(b"\x66" * (min(4, size - at) - 1) + b"\x90" for at in range(0, size, 4))


def _slowed(base: Subject, delay: str) -> Subject:
    def changed(image: Code) -> Code:
        code = bytes.fromhex(image.code)
        if (at := code.find(PUSH + LOAD_MAP)) >= 0:
            padded = bytes.fromhex(delay) + _nops(ROOM - len(delay) // 2) + PUSH
            code = code[:at] + padded + code[at + len(padded) :]
        return msgspec.structs.replace(image, code=code.hex())

    records: list[Record] = [
        msgspec.structs.replace(each, images=list(map(changed, each.images)))
        if isinstance(each, Capture) and each.key == "static"
        else each
        for each in base.runs[0].records
    ]
    return Subject(delay, [dataclasses.replace(base.runs[0], records=records)])


def _changes(a: Subject, b: Subject) -> dict[str, compare.Change]:
    """As tailcost compare does it."""
    replays = replay.measure([a, b], replay.COMPARISON_BUDGET, replay.SUMMARY_LENGTHS)
    found = compare.compare(a, b, replays, compare.Rules()).changes
    return {change.row.case: change for change in found if change.row.source == "replay"}


def verdicts(scratch: Path) -> Iterator[Result]:
    """Two boots of one kernel; then one of them against the delay that comes nearest to 10%."""
    for folder in "ab":
        timed(*VMTEST, "-k", "v5.10", "--no-replay", "-o", scratch / folder)
    a, b = _subject(scratch / "a"), _subject(scratch / "b")
    trials = [_changes(a, b).values() for _ in range(TRIALS)]
    alarms = sum(any(c.verdict in {"faster", "slower"} for c in each) for each in trials)
    yield Result("a kernel against itself: false alarms", alarms, f"of {TRIALS}", at_most=1)

    def slowdown(delay: str) -> compare.Change:
        return _changes(a, _slowed(b, delay))["static/per_call"]

    delay = min(DELAYS, key=lambda delay: abs((slowdown(delay).percent or 0) - 10))
    changes = [slowdown(delay) for _ in range(TRIALS)]
    caught = sum(change.verdict == "slower" for change in changes)
    yield Result("a real slowdown: caught", caught, f"of {TRIALS}", at_least=18)
    yield Result("  its size", statistics.median(change.percent or 0 for change in changes), "%")
