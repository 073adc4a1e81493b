# SPDX-License-Identifier: GPL-2.0
"""Runs plans in the sandbox of scripts/replay."""

import signal
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailcost import project
from tailcost.errors import TailcostError
from tailcost.replay.pieces import Plan
from tailcost.replay.vet import BrokenError
from tailcost.results.mitigations import Defences
from tailcost.results.steadiness import SHARED

PROCESSES = 30  # that a budget is shared among
MIN_PROCESSES = 12  # with fewer, no difference among many rows could be significant
PATIENCE = 2  # times the budget, to get enough processes that had a core to themselves
MAX_SLICE = 0.25  # seconds for one process
TRIAL_LIMIT = 2  # seconds; a trial takes milliseconds
CANNOT_SET_UP = 3  # the runner's exit status

DEATHS = {
    -signal.SIGSYS: "it tried a system call",
    -signal.SIGXCPU: "it does not end",
    -signal.SIGKILL: "it does not end",
}

Times = NDArray[np.float64]


class Least(NamedTuple):
    """The least times that the loops of helpers/reference.c have taken, or 0."""

    jumps: float = 0
    nops: float = 0


UNKNOWN = Least()


@dataclass(frozen=True)
class Process:
    """What one start of the runner measured."""

    by_plan: list[Times]  # nanoseconds by entry and load
    reference: float  # the reference loop's time beside them
    least: Least
    preempted: int  # batches that were run again


def _run(
    plans: Sequence[Plan], encoded: bytes, seconds: float, limit: float, least: Least = UNKNOWN
) -> Process:
    apart = int(Defences.of_this_machine().keep_runs_apart)
    arguments = f"{seconds:f}", *map(str, (round(limit), len(plans), *least, apart))
    try:
        done = subprocess.run(
            [project.binary("replay"), *arguments],
            input=encoded,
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

    ends = np.cumsum([len(plan.entries) for plan in plans])
    size = len(done.stdout) - 24
    if done.returncode or size <= 0 or size % (8 * (ends[-1] + 1)):
        raise BrokenError(message or "it exited before it returned a result")
    numbers = np.frombuffer(done.stdout)
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise BrokenError("it exited before it returned a result")
    preempted, jumps, nops = numbers[:3].tolist()
    *by_plan, reference = np.split(numbers[3:].reshape(ends[-1] + 1, -1), ends)
    return Process(by_plan, float(np.median(reference)), Least(jumps, nops), int(preempted))


def try_out(plan: Plan) -> None:
    """Run a graph once by itself, so that a crash names its graph. Raises BrokenError."""
    _run([plan], bytes(plan), 0, TRIAL_LIMIT)


def nr_alone(references: Iterable[float], least: Least) -> int:
    """How many of the processes that saw these times of the reference loop had their own core."""
    return sum(reference <= least.jumps * SHARED for reference in references)


def worth_keeping(references: Sequence[float], least: Least) -> list[int]:
    """Choose the processes that had a core to themselves, and the next best if those are few."""
    best_first = sorted(range(len(references)), key=references.__getitem__)
    return sorted(best_first[: max(nr_alone(references, least), MIN_PROCESSES)])


def sample(plans: Sequence[Plan], budget: float, least: Least = UNKNOWN) -> list[Process]:
    """Time the plans in many short processes.

    One process would keep its addresses, its physical pages and its core throughout, and those
    move a figure more than noise does. least is what earlier processes found.
    """
    encoded = b"".join(map(bytes, plans))
    seconds = max(min(budget / PROCESSES, MAX_SLICE), 0.001)
    start = time.monotonic()
    every: list[Process] = []
    while True:
        every.append(_run(plans, encoded, seconds, 10 * TRIAL_LIMIT + len(plans) / 10, least))
        least, spent = every[-1].least, time.monotonic() - start
        alone = nr_alone((process.reference for process in every), least)
        allowed = budget if alone >= MIN_PROCESSES else PATIENCE * budget
        if len(every) >= MIN_PROCESSES and spent >= allowed:
            return every
