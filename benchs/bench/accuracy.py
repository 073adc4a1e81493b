# SPDX-License-Identifier: GPL-2.0
"""How far the figures and the verdicts can be trusted."""

import dataclasses
import itertools
import json
import platform
import shutil
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bench.measure import TEST_PROGS, VMTEST, Result, medians, timed
from tailcost import replay, results
from tailcost.compare import sampling
from tailcost.compare.changes import Change, Rules, compare
from tailcost.replay import caveats
from tailcost.results import steadiness, subject
from tailcost.results.case import COST_TEST
from tailcost.results.fields import Record
from tailcost.results.graph import Graph, Program
from tailcost.results.subject import Subject

TRIALS = 20
TURNS = 5
TWIN_TRIALS = 12
TWIN_BUDGET = 7  # seconds, as tailcall_cost gives its two chains
CALLS = 33

# A 5.10 hop pushes the counter from rax, then loads the map and the key. A direct jump uses
# neither, so their 15 bytes make room for a delay in the counter's way, ahead of the push.
PUSH, LOAD_MAP, ROOM = bytes.fromhex("50"), bytes.fromhex("48be"), 15
OR, IMUL = "4809c0", "486bc001"  # or %rax,%rax and imul $1,%rax,%rax: 1 and 3 cycles
DELAYS = (OR, 2 * OR, *(IMUL + n * OR for n in range(4)), 2 * IMUL, 2 * IMUL + OR, 3 * IMUL)


def _by_bpftool(binary: Path, packet: Path) -> list[float]:
    """Time the twin chains with bpftool. A first pass finds how many repeats fill the budget."""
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


def _was_unsteady(path: Path) -> bool:
    return bool(steadiness.within(*results.read([path])))


def fidelity(scratch: Path) -> Iterator[Result]:
    """Hold replay against the times of the host's own kernel, in turn.

    Replay gets the host's own JIT output, and that of a guest of the same series. The first shows
    the error of replay alone. The second also shows whether a guest stands for this machine.
    """
    path = scratch / "host.jsonl"
    series = ".".join(platform.release().split(".")[:2])
    guest = _booted(f"v{series}", scratch / "guest")
    pairs: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
    unjudged: dict[str, set[str]] = defaultdict(set)
    unsteady = 0
    for _ in range(TURNS):
        timed(TEST_PROGS, "-t", "tailcall_cost,tailcall_hops", "--results", path)
        unsteady += _was_unsteady(path)
        native = medians(path)
        replays = replay.measure([_subject(path), guest], 3, replay.SUMMARY_LENGTHS)
        for whose, replayed in zip(("host", "guest"), replays, strict=True):
            for samples in (each for each in replayed.samples if each.fields.is_per_call):
                if caveats.forbids_verdict(samples.caveat):
                    unjudged[f'{whose}\'s rows that say "{samples.caveat}"'].add(samples.case)
                else:
                    both = (native[samples.case], statistics.median(samples.values))
                    pairs[whose, samples.case].append(both)
    yield Result("runs on an unsteady machine", unsteady, f"of {TURNS}")
    for what, cases in unjudged.items():
        yield Result(what, len(cases), "")
    for whose, case in sorted(pairs, key=lambda each: (each[0], each[1].endswith("_4"))):
        times = pairs[whose, case]
        error = 100 * statistics.median(theirs / ours - 1 for ours, theirs in times)
        in_kernel = statistics.median(ours for ours, _ in times)
        what = (
            f"{case}, {in_kernel:.2f} ns: the {whose}'s is {'above' if error > 0 else 'below'} by"
        )
        yield Result(what, abs(error), "%", at_most=10 if case.endswith("per_call") else None)


def _nops(size: int) -> bytes:
    """Fill size bytes with long nops, since a nop for each byte would itself be a slowdown."""
    return b"".join(b"\x66" * (min(4, size - at) - 1) + b"\x90" for at in range(0, size, 4))


def _slowed(base: Subject, delay: str) -> Subject:
    def changed(program: Program) -> Program:
        (function,) = program.functions
        code = bytes.fromhex(function.code)
        if (at := code.find(PUSH + LOAD_MAP)) >= 0:
            padded = bytes.fromhex(delay) + _nops(ROOM - len(delay) // 2) + PUSH
            code = code[:at] + padded + code[at + len(padded) :]
        return replace(program, functions=[replace(function, code=code.hex())])

    records: list[Record] = [
        replace(each, programs=list(map(changed, each.programs)))
        if isinstance(each, Graph) and (each.test, each.key) == (COST_TEST, "static")
        else each
        for each in base.runs[0].records
    ]
    return Subject(delay, [dataclasses.replace(base.runs[0], records=records)])


class Trial(NamedTuple):
    changes: dict[str, Change]  # by case
    unsteady: bool


def _trial(a: Subject, b: Subject) -> Trial:
    """Compare once as tailcost compare does, which times even code that is the same."""
    rules, (old, new) = Rules(), replay.prepare([a, b])
    sampling.until_decided([(old, new)], rules, replay.COMPARISON_BUDGET, replay.SUMMARY_LENGTHS)
    found = compare(a, b, [old, new], rules).changes
    changes = {change.row.case: change for change in found if change.row.source == "replay"}
    return Trial(changes, bool(steadiness.within(old.as_run())))


def _booted(kernel: str, folder: Path) -> Subject:
    timed(*VMTEST, "-k", kernel, "--no-replay", "-o", folder)
    return _subject(folder)


def _held(trials: Sequence[Trial]) -> Iterator[float]:
    """For each row, the percentage of intervals that hold the median answer."""
    for case in trials[0].changes:
        changes = [trial.changes[case] for trial in trials]
        common = statistics.median(change.percent or 0 for change in changes)
        bounds = ([c.percent_of(x) or 0 for x in c.difference.interval or ()] for c in changes)
        yield 100 * statistics.fmean(low <= common <= high for low, high in bounds)


def reruns(scratch: Path) -> Iterator[Result]:
    """Compare the same two files many times, and count how often the answers agree."""
    a, b = _booted("v5.10", scratch / "a"), _booted("v6.12", scratch / "b")
    trials = [_trial(a, b) for _ in range(TRIALS)]
    held = list(_held(trials))
    what = f"{len(held)} rows, {TRIALS} times: intervals that hold"
    yield Result(what, statistics.fmean(held), "%", at_least=90)
    yield Result("  in the worst row", min(held), "%")
    if steady := [trial for trial in trials if not trial.unsteady]:
        what = f"  in the {len(steady)} runs on a steady machine"
        yield Result(what, statistics.fmean(_held(steady)), "%")
    flips = sum(
        {trial.changes[case].verdict for trial in trials} >= {"faster", "slower"}
        for case in trials[0].changes
    )
    yield Result("  rows that were both faster and slower", flips, "", at_most=0)


def verdicts(scratch: Path) -> Iterator[Result]:
    """Count false alarms between two boots of a kernel, and catches of a planted 10% slowdown."""
    a, b = (_booted("v5.10", scratch / folder) for folder in "ab")
    trials = [_trial(a, b).changes.values() for _ in range(TRIALS)]
    alarms = sum(any(c.verdict in {"faster", "slower"} for c in each) for each in trials)
    yield Result("a kernel against itself: false alarms", alarms, f"of {TRIALS}", at_most=1)
    unsure = sum(any(change.verdict == "unsure" for change in each) for each in trials)
    yield Result("  with a row left unsure", unsure, f"of {TRIALS}", at_most=1)

    def slowdown(delay: str) -> Change:
        return _trial(a, _slowed(b, delay)).changes["static/per_call"]

    delay = min(DELAYS, key=lambda delay: abs((slowdown(delay).percent or 0) - 10))
    changes = [slowdown(delay) for _ in range(TRIALS)]
    caught = sum(change.verdict == "slower" for change in changes)
    yield Result("a real slowdown: caught", caught, f"of {TRIALS}", at_least=18)
    yield Result("  its size", statistics.median(change.percent or 0 for change in changes), "%")
