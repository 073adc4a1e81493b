# SPDX-License-Identifier: GPL-2.0
"""--fuzz: deals the generated graphs out to boots that run side by side."""

import dataclasses
import itertools
import json
import math
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from vmtest.errors import EXIT_SKIP, say
from vmtest.guests import initramfs, jobs
from vmtest.guests.boot import Boot, boot
from vmtest.guests.guest import Guest
from vmtest.guests.qemu import Machine

TEST = jobs.GENERATED
MOST_PER_BOOT = 2000  # a minute or less under emulation, so well within the default --timeout
LEAST_PER_BOOT = 250  # fewer take no longer than the boot itself

# What the test writes to the console before each probe and graph, and at its end.
PROGRESS = re.compile(rf"^{TEST}: (.*?)\r?$", re.MULTILINE)


def shares(seeds: range, workers: int) -> list[range]:
    """Split the seeds into equal shares, one a boot, so that no core is left idle at the end."""
    count = math.ceil(len(seeds) / MOST_PER_BOOT / workers) * workers
    count = max(1, min(count, len(seeds) // LEAST_PER_BOOT))
    edges = [len(seeds) * number // count for number in range(count + 1)]
    return [seeds[start:end] for start, end in itertools.pairwise(edges)]


def last_words(console: str) -> str:
    """Name the probe or seed at which the kernel panicked or hung. Empty if none was running."""
    lines = PROGRESS.findall(console)
    if not lines or lines[-1] == "done":
        return ""
    seed = re.match(r"seed (\d+)", lines[-1])
    again = f"\nTo run it again: --fuzz 1 --seed {seed[1]}" if seed else ""
    return f"{TEST} was at: {lines[-1]}{again}"


def _judge(result: Boot) -> str:
    """Set a boot's exit status, and say why it did not pass. Empty if it passed."""
    if result.problem:
        words = last_words(result.kernel_log)
        if words and result.crash and not result.crash.at_work:
            result.status = 1
        return f"{result.problem}\n{words}".strip()
    records = [json.loads(line) for line in result.results.splitlines()]
    if result.status:
        failures = [record["text"] for record in records if record["type"] == "failure"]
        return "\n".join(["FAILED", *failures])
    if reasons := [record["reason"] for record in records if record["type"] == "skip"]:
        result.status = EXIT_SKIP
        return f"no graph ran: {reasons[0]}"
    return ""


def _print_total(guest: Guest, boots: Sequence[Boot], seeds: range) -> None:
    print(f"{guest.name}: {len(seeds)} graphs ran as the model says, ", end="")
    print(f"seeds {seeds[0]} to {seeds[-1]}.")
    for line in boots[0].stdout.decode(errors="replace").splitlines():
        if "not covered" in line:
            print(line)


def boot_all(guests: Sequence[Guest], seeds: range, machine: Machine) -> list[Boot]:
    """Run the seeds on every guest. After a guest has failed, its other shares are skipped."""
    initramfs.programs(machine.arch)
    workers = len(os.sched_getaffinity(0))
    machine = dataclasses.replace(machine, icount=False)  # nothing is timed or counted
    stop = threading.Event()
    failed: set[Guest] = set()

    def run(guest: Guest, share: range) -> Boot | None:
        if guest in failed:
            return None
        options = ["--fuzz", str(len(share)), "--seed", str(share[0])]
        tests = jobs.GENERATED_WITH_BASE if guest.base or guest.role == "base" else [TEST]
        job = initramfs.Job([*jobs.command(*tests), *options])
        result = boot(guest, job, machine, stream=False, stop=stop)
        problem = _judge(result)
        if not problem:
            say(f"{guest.name}: seeds {share[0]} to {share[-1]} passed")
        elif guest not in failed:
            failed.add(guest)
            print(f"{guest.name}: {problem}", flush=True)
        return result

    with ThreadPoolExecutor(workers) as pool:
        try:
            work = itertools.product(guests, shares(seeds, workers))
            boots = [result for result in pool.map(lambda each: run(*each), work) if result]
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    for guest in guests:
        if guest not in failed:
            _print_total(guest, [result for result in boots if result.guest is guest], seeds)
    return boots
