# SPDX-License-Identifier: GPL-2.0
"""Boots all the guests, and keeps what they return."""

import itertools
import os
import re
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from tailcost.files import write_atomically
from tailcost.suites import Crash, Suite
from vmtest import tools
from vmtest.errors import say
from vmtest.guests import fuzzing, initramfs, resume, user_data
from vmtest.guests.boot import Boot, boot
from vmtest.guests.checks import Check
from vmtest.guests.guest import Guest
from vmtest.guests.qemu import Machine
from vmtest.guests.returned import RESULTS_START


@dataclass
class Boots:
    """All the boots of one guest."""

    guest: Guest
    status: int
    results: Path | None
    crash: Crash | None = None
    problem: str = ""
    for_replay: bytes | None = None  # the results with the user's data, which the file lacks
    executed: set[int] = field(default_factory=set)  # as in Boot
    checks: list[Suite] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Task:
    """One boot to be made."""

    guest: Guest
    job: initramfs.Job
    machine: Machine
    check: Check | None = None  # None for the boots that are timed

    @property
    def name(self) -> str:
        return self.guest.name + (f" {self.check.title}" if self.check else "")


def _report(task: Task, result: Boot, progress: str, *, show_output: bool) -> None:
    last_line = tools.tail(result.stdout.decode(errors="replace"), 1)
    summary = last_line if last_line.startswith("Summary:") else f"exit status {result.status}"
    if show_output:
        print(f"==> {result.guest.name} <==", flush=True)
        for stream, data in ((sys.stdout, result.stdout), (sys.stderr, result.stderr)):
            stream.buffer.write(data)
            stream.flush()
    # Of a check's problem print only the first line, since the verdict reports it too.
    problem = result.problem.partition("\n")[0] if task.check else result.problem
    if task.job.may_crash and result.crash:
        problem = "it has that crash"
    if problem or progress:
        say(f"{progress}{task.name}: {problem or summary}")


def _is_moot(task: Task, done: dict[Task, list[Boot]]) -> bool:
    """Whether a boot can be skipped, because those that are done have settled the verdict."""
    guest = task.guest
    if not task.check:
        # Do not boot a guest again after it crashed or hung, nor a patched kernel's other modes.
        crashed = [each.guest for each, boots in done.items() if boots[-1].crash and not each.check]
        return guest in crashed or any(guest.base and guest.kernel == e.kernel for e in crashed)
    # Skip the remaining checks once the patched kernel has failed a boot that its base passed.
    passed = {(each.guest, each.check) for each, boots in done.items() if not boots[0].status}
    return any(
        boots[0].status and (each.guest.base, each.check) in passed
        for each, boots in done.items()
        if guest in {each.guest, each.guest.base} and not each.job.may_crash
    )


def boot_all(tasks: Sequence[Task], *, quiet: bool) -> dict[Task, list[Boot]]:
    """Return the boots of each task that was worth making. A base that crashes gets several.

    Emulated guests run side by side, since nothing in them is timed. Under KVM they take turns.
    """
    for arch in {task.machine.arch for task in tasks}:
        initramfs.programs(arch)
    alone = len(tasks) == 1 or any(task.machine.interactive for task in tasks)
    stop = threading.Event()
    done: dict[Task, list[Boot]] = {}

    def streams(task: Task) -> bool:
        return alone and not task.job.judged

    def run(task: Task) -> Task | None:
        if _is_moot(task, done.copy()):
            return None
        job: initramfs.Job | None = task.job
        # A check chooses its own jump, and a guest runs nothing if that is not its mode's.
        guest = replace(task.guest, mode=None) if task.check and task.check.tests else task.guest
        boots = []
        while job:
            boots.append(boot(guest, job, task.machine, stream=streams(task), stop=stop))
            job = resume.after_crash(task.job, boots, thorough=not task.check)
        done[task] = boots
        return task

    numbers = itertools.count(1)
    for in_turn, group in itertools.groupby(tasks, lambda task: alone or task.machine.kvm):
        with ThreadPoolExecutor(1 if in_turn else len(os.sched_getaffinity(0))) as pool:
            try:
                for task in filter(None, pool.map(run, group)):
                    progress = "" if streams(task) else f"[{next(numbers)}/{len(tasks)}] "
                    for result in done[task]:
                        shown = not alone and not task.job.judged
                        shown &= (not quiet or result.status != 0) and bool(
                            result.stdout or result.stderr
                        )
                        _report(task, result, progress, show_output=shown)
            except BaseException:
                stop.set()
                pool.shutdown(cancel_futures=True)
                raise
    return {task: done[task] for task in tasks if task in done}


def _claim_stem(folder: Path, title: str) -> Path:
    """Pick a file name that no earlier or concurrent run has, and claim it by creating its log."""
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
    """Save what came from a guest, less the user's data. Nothing may be saved in another way."""
    write_atomically(path, user_data.removed_from(data))


def _free_name(stem: Path, name: str) -> Path:
    """Pick a name for a file that the command left, so that it overwrites no log or results."""
    for number in itertools.count(1):
        path = Path(f"{stem}.{name}" if number == 1 else f"{stem}.{name}.{number}")
        if path.name != f"{stem.name}.jsonl" and not os.path.lexists(path):
            return path
    raise AssertionError


def save_log(result: Boot, folder: Path, kind: str) -> Path:
    """Save the output and the kernel's log of a boot that makes no results file."""
    log = Path(f"{_claim_stem(folder, f'{result.guest.name} {kind}')}.log")
    _write(log, result.stdout + result.stderr + result.kernel_log.encode())
    return log


def save_details(text: str, folder: Path) -> None:
    """Keep the listings and the full tables, which only -v prints."""
    _write(Path(f"{_claim_stem(folder, 'details')}.log"), text.encode(errors="backslashreplace"))


def with_seed(crash: Crash, result: Boot) -> Crash:
    """Add to a crash the seed of the generated graph that was running, if one was."""
    words = re.sub(r"\.?\n", ". ", fuzzing.last_words(result.kernel_log))
    return replace(crash, what=f"{crash.what} ({words})") if words else crash


def save(guest: Guest, boots: Sequence[Boot], folder: Path) -> Boots:
    """Save a guest's log and files. Its boots go in one results file, with a run for each."""
    status = max(result.status for result in boots)
    crash = next((with_seed(each.crash, each) for each in boots if each.crash), None)
    problem = next((result.problem for result in boots if result.problem), "")
    executed = set().union(*(result.executed for result in boots))
    if not status and not any(result.files for result in boots):
        return Boots(guest, status, None, executed=executed)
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
    return Boots(guest, status, path, crash, problem, for_replay, executed)
