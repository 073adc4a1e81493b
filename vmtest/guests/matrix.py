# SPDX-License-Identifier: GPL-2.0
"""Boots all the guests, and keeps what they return."""

import itertools
import os
import re
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from vmtest import tools
from vmtest.errors import say
from vmtest.guests import initramfs
from vmtest.guests.boot import RESULTS_START, Boot, boot
from vmtest.guests.guest import Guest
from vmtest.guests.qemu import Machine


@dataclass
class Outcome:
    """All the boots of one guest."""

    guest: Guest
    status: int
    results: Path | None


def _report(result: Boot, progress: str, *, show_output: bool) -> None:
    last_line = tools.tail(result.stdout.decode(errors="replace"), 1)
    summary = last_line if last_line.startswith("Summary:") else f"exit status {result.status}"
    if show_output:
        print(f"==> {result.guest.name} <==", flush=True)
        for stream, data in ((sys.stdout, result.stdout), (sys.stderr, result.stderr)):
            stream.buffer.write(data)
            stream.flush()
    if result.problem or progress:
        say(f"{progress}{result.guest.name}: {result.problem or summary}")


def boot_all(
    guests: Sequence[Guest], job: initramfs.Job, machine: Machine, *, rounds: int, quiet: bool
) -> list[Boot]:
    """Counts and captures may share the machine. Under KVM guests are timed, and take turns."""
    initramfs.programs()
    order = list(guests) * rounds
    alone = len(order) == 1 or machine.interactive
    workers = 1 if machine.kvm or alone else len(os.sched_getaffinity(0))
    stop = threading.Event()
    boots = []
    with ThreadPoolExecutor(workers) as pool:
        try:
            for result in pool.map(lambda g: boot(g, job, machine, stream=alone, stop=stop), order):
                boots.append(result)
                progress = "" if alone else f"[{len(boots)}/{len(order)}] "
                shown = (
                    not alone
                    and (not quiet or result.status != 0)
                    and bool(result.stdout or result.stderr)
                )
                _report(result, progress, show_output=shown)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return boots


def _claim_stem(folder: Path, guest: Guest) -> Path:
    """A name that no earlier or concurrent run has used. Creating the log claims it."""
    folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.+]+", "-", guest.name).strip("-.")[:150]
    for number in itertools.count(1):
        stem = folder / (name if number == 1 else f"{name}.{number}")
        try:
            if not Path(f"{stem}.jsonl").exists():
                Path(f"{stem}.log").touch(exist_ok=False)
                return stem
        except FileExistsError:
            continue
    raise AssertionError


def save(guest: Guest, boots: Sequence[Boot], folder: Path) -> Outcome:
    """Several boots make one results file with a run for each."""
    status = max(result.status for result in boots)
    if not status and not any(result.files for result in boots):
        return Outcome(guest, status, None)
    stem = _claim_stem(folder, guest)
    Path(f"{stem}.log").write_bytes(
        b"".join(b.stdout + b.stderr + b.kernel_log.encode() for b in boots)
    )
    for name, data in boots[-1].files.items():
        if not data.startswith(RESULTS_START):
            Path(f"{stem}.{name}").write_bytes(data)
    results = b"".join(result.results for result in boots)
    if status:
        say(f"the output and the kernel's log are in {stem}.log")
    if not results:
        return Outcome(guest, status, None)
    Path(f"{stem}.partial").write_bytes(results)
    return Outcome(guest, status, Path(f"{stem}.partial").rename(f"{stem}.jsonl"))
