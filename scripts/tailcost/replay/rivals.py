# SPDX-License-Identifier: GPL-2.0
"""Notices other tasks that ran during a replay. They share the CPU's caches, clock and core."""

import os
import time
from pathlib import Path

BUSY = 0.25  # of the CPUs beside ours
MIN_SECONDS = 0.3  # /proc/stat counts in ticks


def _others_seconds() -> float:
    """The CPU time of all tasks but this process and its children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split(maxsplit=4)[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


class Watch:
    def __init__(self) -> None:
        self.start, self.others = time.monotonic(), _others_seconds()

    def remarks(self, preempted: int) -> list[str]:
        seconds = time.monotonic() - self.start
        cpus = (_others_seconds() - self.others) / seconds
        crowded = cpus > BUSY * max((os.cpu_count() or 1) - 1, 1)
        # On a CPU of its own, replay loses a few batches a second to the kernel's threads.
        if seconds < MIN_SECONDS or not (crowded or preempted > 50 * seconds):
            return []
        return [
            f"the machine was busy: other tasks used {cpus:.1f} CPUs, and preempted {preempted} "
            "batches, which were run again. The times may be too high."
        ]
