# SPDX-License-Identifier: GPL-2.0
"""Runs plans in the sandbox of scripts/replay."""

import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailcost import project
from tailcost.errors import TailcostError
from tailcost.replay.pieces import Plan
from tailcost.replay.vet import BrokenError

PROCESSES = 30  # that a budget is shared among
MIN_PROCESSES = 12  # with fewer, no difference among many rows could be significant
MAX_SLICE = 0.25  # seconds for one process
TRIAL_LIMIT = 2  # seconds; a trial takes milliseconds
CANNOT_SET_UP = 3  # the runner's exit status

DEATHS = {
    -signal.SIGSYS: "it tried a system call",
    -signal.SIGXCPU: "it does not end",
    -signal.SIGKILL: "it does not end",
}

Times = NDArray[np.float64]


@dataclass(frozen=True)
class Process:
    """What one start of the runner measured."""

    by_plan: list[Times]  # nanoseconds by entry and load
    reference: float
    preempted: int  # batches that were run again


def _run(plans: Sequence[Plan], encoded: bytes, seconds: float, limit: float) -> Process:
    try:
        done = subprocess.run(
            [project.binary("replay"), f"{seconds:f}", str(round(limit)), str(len(plans))],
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
    size = len(done.stdout) - 8
    if done.returncode or size <= 0 or size % (8 * (ends[-1] + 1)):
        raise BrokenError(message or "it ended the runner")
    numbers = np.frombuffer(done.stdout)
    if not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise BrokenError("it ended the runner")
    *by_plan, reference = np.split(numbers[1:].reshape(ends[-1] + 1, -1), ends)
    return Process(by_plan, float(np.median(reference)), int(numbers[0]))


def try_out(plan: Plan) -> None:
    """Alone, so that a fault is laid at the right door. Raises BrokenError."""
    _run([plan], bytes(plan), 0, TRIAL_LIMIT)


def sample(plans: Sequence[Plan], budget: float) -> list[Process]:
    """Many short processes, since each holds fixed what moves a figure more than noise does.

    That is the runner's own addresses, the physical pages that it gets, the order
    in which the plans are placed, and the state of the machine at that moment.
    """
    encoded = b"".join(map(bytes, plans))
    seconds = max(min(budget / PROCESSES, MAX_SLICE), 0.001)
    deadline = time.monotonic() + budget
    processes: list[Process] = []
    while len(processes) < MIN_PROCESSES or time.monotonic() < deadline:
        processes.append(_run(plans, encoded, seconds, 10 * TRIAL_LIMIT + len(plans) / 10))
    return processes
