# SPDX-License-Identifier: GPL-2.0
"""Times captured JIT output on this CPU, through the runner in scripts/replay."""

import platform
import re
import signal
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tailcost import project
from tailcost.errors import TailcostError
from tailcost.replay import plan
from tailcost.replay.vet import BrokenError, UnfaithfulError
from tailcost.results import Run
from tailcost.results.figures import COST_TEST
from tailcost.results.records import Capture, End, Note, Record, ReplayFacts, Samples
from tailcost.results.subject import Subject

SUMMARIES = {"per_call": 33, "per_call_4": 4}
ALL_LENGTHS = tuple(range(plan.NR_PROGS))
SUMMARY_LENGTHS = (0, *SUMMARIES.values())
COMPARISON_BUDGET = 4  # seconds
MAX_CHAINS = 200
TRIAL_LIMIT = 2  # seconds; a trial takes milliseconds
CANNOT_SET_UP = 3  # the runner's exit status

DEATHS = {
    -signal.SIGSYS: "it tried a system call",
    -signal.SIGXCPU: "it does not end",
    -signal.SIGKILL: "it does not end",
}


@dataclass
class Replay:
    """What became of one subject. Equal indices in two subjects' samples are the same load."""

    subject: Subject
    facts: ReplayFacts
    samples: list[Samples] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    broken: bool = False

    def records(self) -> list[Record]:
        notes = [Note("replay", text) for text in (*self.refusals, *self.notes)]
        return [self.facts, *self.samples, *notes, End()]

    def as_run(self) -> Run:
        first = self.subject.runs[0]
        return Run(first.path, first.facts, self.records())

    def as_subject(self) -> Subject:
        """The fresh times, beside the counts that the subject came with."""
        first = self.subject.runs[0]
        counts = [s for run in self.subject.runs for s in run.all(Samples) if s.source == "insns"]
        run = Run(first.path, first.facts, [*counts, self.facts, *self.samples])
        return Subject(self.subject.name, [run])

    def refuse(self, key: str, error: UnfaithfulError) -> None:
        self.refusals.append(f"the {key} key's code was not replayed: {error}.")
        self.broken |= isinstance(error, BrokenError)


def _run(
    chains: Sequence[plan.Chain], lengths: Sequence[int], budget: float, limit: float
) -> NDArray[np.float64]:
    """Nanoseconds by chain, length and load."""
    arguments = [f"{budget:f}", str(round(limit)), str(len(chains)), *map(str, lengths)]
    try:
        done = subprocess.run(
            [project.binary("replay"), *arguments],
            input=b"".join(map(bytes, chains)),
            capture_output=True,
            env={},
            timeout=4 * limit,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise BrokenError("it does not end") from None
    message = done.stderr.decode(errors="replace").strip()[:200]
    if done.returncode == CANNOT_SET_UP:
        raise TailcostError(f"cannot replay here: {message}")
    if done.returncode < 0:
        fault = f"it faults ({signal.strsignal(-done.returncode)})"
        raise BrokenError(DEATHS.get(done.returncode, fault))
    if done.returncode or not done.stdout or len(done.stdout) % (8 * len(chains) * len(lengths)):
        raise BrokenError(message or "it ended the runner")
    return np.frombuffer(done.stdout).reshape(len(chains), len(lengths), -1)


def _samples(capture: Capture, by_length: dict[int, NDArray[np.float64]]) -> list[Samples]:
    def samples(case: str, values: NDArray[np.float64]) -> Samples:
        return Samples(
            test=COST_TEST,
            case=f"{capture.key}/{case}",
            prog_type=capture.prog_type,
            jump=capture.jump,
            source="replay",
            unit="ns",
            resolution=0,
            dropped=0,
            headline=case in SUMMARIES,
            values=values.round(4).tolist(),
        )

    return [
        *(samples(name, (by_length[n] - by_length[0]) / n) for name, n in SUMMARIES.items()),
        *(samples(f"len{length:02}", values) for length, values in by_length.items()),
    ]


def _this_machine() -> ReplayFacts:
    if platform.machine() != "x86_64":
        raise TailcostError(f"replay runs x86-64 code, and this CPU is {platform.machine()}.")
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    cpu = (model[1] if model else "an unknown CPU") + " (virtual)" * (" hypervisor" in cpuinfo)
    return ReplayFacts(datetime.now(UTC).strftime("%FT%TZ"), cpu)


def _bypass_is_disabled() -> bool:
    """A container may impose this, and it changes what a store and a load of the counter cost."""
    status = Path("/proc/self/status").read_text()
    return bool(re.search(r"^Speculation_Store_Bypass:\s*thread.*mitigated", status, re.MULTILINE))


def _try_out(replay: Replay, capture: Capture) -> plan.Chain:
    """Alone, so that a fault is laid at the right door."""
    if replay.subject.facts.sysctls.get("bpf_jit_harden") == "2":
        raise UnfaithfulError("bpf_jit_harden=2 hides the prog array's address in it")
    chain, stand_ins = plan.prepare(capture)
    _run([chain], ALL_LENGTHS, 0, TRIAL_LIMIT)
    replay.notes += [f"{name} could not be read, so a stand-in was replayed." for name in stand_ins]
    return chain


def measure(
    subjects: Sequence[Subject], budget: float, lengths: Sequence[int] = ALL_LENGTHS
) -> list[Replay]:
    """All the subjects take turns in one run of about budget seconds."""
    if sum(len(subject.captures) for subject in subjects) > MAX_CHAINS:
        raise TailcostError(f"replay takes at most {MAX_CHAINS // 2} kernels at a time.")
    facts = _this_machine()
    replays = [Replay(subject, facts) for subject in subjects]
    ready = []
    for replay in replays:
        if not replay.subject.captures:
            replay.refusals.append("nothing to replay: tailcall_cost did not run.")
        elif _bypass_is_disabled():
            replay.notes.append("replayed with store bypass disabled, unlike kernel code.")
        for key, capture in replay.subject.captures.items():
            try:
                ready.append((replay, capture, _try_out(replay, capture)))
            except UnfaithfulError as error:
                replay.refuse(key, error)
    if ready:
        limit = budget + 20 * TRIAL_LIMIT + len(ready)
        try:
            times = _run([chain for _, _, chain in ready], lengths, budget, limit)
        except BrokenError as error:
            raise TailcostError(f"the replayed code went wrong: {error}.") from error
        for (replay, capture, _), by_length in zip(ready, times, strict=True):
            replay.samples += _samples(capture, dict(zip(lengths, by_length, strict=True)))
    return replays


def default_budget(subjects: Sequence[Subject]) -> float:
    return 2 + 1.5 * len(subjects)
