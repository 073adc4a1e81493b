# SPDX-License-Identifier: GPL-2.0
"""Boots all the guests, and keeps what they return."""

import itertools
import os
import re
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from tailcost.files import write_atomically
from tailcost.suites import Crash
from vmtest import tools
from vmtest.errors import say
from vmtest.guests import fuzzing, initramfs, user_data
from vmtest.guests.boot import RESULTS_START, Boot, boot
from vmtest.guests.guest import Guest
from vmtest.guests.qemu import Machine


@dataclass
class Boots:
    """All the boots of one guest."""

    guest: Guest
    status: int
    results: Path | None
    crash: Crash | None = None
    problem: str = ""
    for_replay: bytes | None = None  # the results with the user's data, which the file lacks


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
    guests: Sequence[Guest],
    job: initramfs.Job,
    machine: Machine,
    *,
    rounds: int,
    quiet: bool,
    own_jobs: Mapping[Guest, initramfs.Job] = {},
) -> list[Boot]:
    """Counts and captures may share the machine. Under KVM guests are timed, and take turns.

    The output of a guest that has a job of its own goes only to its log, since a verdict follows.
    """
    initramfs.programs(machine.arch)
    order = list(guests) * rounds
    alone = len(order) == 1 or machine.interactive
    workers = 1 if machine.kvm or alone else len(os.sched_getaffinity(0))
    streams = alone and not own_jobs
    stop = threading.Event()
    boots = []
    crashed: list[Guest] = []

    def boot_once(guest: Guest) -> Boot | None:
        """A patched kernel that hung in one mode is not waited for in another."""
        if any(each is guest or (each.base and each.kernel == guest.kernel) for each in crashed):
            return None
        result = boot(guest, own_jobs.get(guest, job), machine, stream=streams, stop=stop)
        if result.crash:
            crashed.append(guest)
        return result

    with ThreadPoolExecutor(workers) as pool:
        try:
            for result in filter(None, pool.map(boot_once, order)):
                boots.append(result)
                progress = "" if streams else f"[{len(boots)}/{len(order)}] "
                shown = (
                    not alone
                    and result.guest not in own_jobs
                    and (not quiet or result.status != 0)
                    and bool(result.stdout or result.stderr)
                )
                _report(result, progress, show_output=shown)
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
    return boots


def _claim_stem(folder: Path, title: str) -> Path:
    """A name that no earlier or concurrent run has used. Creating the log claims it."""
    folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w.+]+", "-", title).strip("-.")[:150]
    for number in itertools.count(1):
        stem = folder / (name if number == 1 else f"{name}.{number}")
        try:
            if not os.path.lexists(f"{stem}.jsonl"):
                Path(f"{stem}.log").touch(exist_ok=False)
                return stem
        except FileExistsError:
            continue
    raise AssertionError


def _write(path: Path, data: bytes) -> None:
    """All that comes back from a guest reaches the disk through here."""
    write_atomically(path, user_data.removed_from(data))


def _free_name(stem: Path, name: str) -> Path:
    """For a file that the command left. The log and the results keep their own names."""
    for number in itertools.count(1):
        path = Path(f"{stem}.{name}" if number == 1 else f"{stem}.{name}.{number}")
        if path.name != f"{stem.name}.jsonl" and not os.path.lexists(path):
            return path
    raise AssertionError


def save_log(result: Boot, folder: Path, kind: str) -> Path:
    """Of a boot that makes no results."""
    log = Path(f"{_claim_stem(folder, f'{result.guest.name} {kind}')}.log")
    _write(log, result.stdout + result.stderr + result.kernel_log.encode())
    return log


def save_details(text: str, folder: Path) -> None:
    """Keep the listings and the full tables, which only -v prints."""
    _write(Path(f"{_claim_stem(folder, 'details')}.log"), text.encode(errors="backslashreplace"))


def _with_seed(crash: Crash, result: Boot) -> Crash:
    words = re.sub(r"\.?\n", ". ", fuzzing.last_words(result.kernel_log))
    return replace(crash, what=f"{crash.what} ({words})") if words else crash


def save(guest: Guest, boots: Sequence[Boot], folder: Path) -> Boots:
    """Several boots make one results file with a run for each."""
    status = max(result.status for result in boots)
    crash = next((_with_seed(each.crash, each) for each in boots if each.crash), None)
    problem = next((result.problem for result in boots if result.problem), "")
    if not status and not any(result.files for result in boots):
        return Boots(guest, status, None)
    stem = _claim_stem(folder, guest.name)
    log = b"".join(b.stdout + b.stderr + b.kernel_log.encode() for b in boots)
    _write(Path(f"{stem}.log"), log)
    for name, data in boots[-1].files.items():
        if not data.startswith(RESULTS_START):
            _write(_free_name(stem, name), data)
    results = b"".join(result.results for result in boots)
    if status:
        say(f"the output and the kernel's log are in {stem}.log")
    path = Path(f"{stem}.jsonl") if results else None
    if path:
        _write(path, results)
    for_replay = results if user_data.FOR_REPLAY in results else None
    return Boots(guest, status, path, crash, problem, for_replay)
