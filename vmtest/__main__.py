# SPDX-License-Identifier: GPL-2.0
"""vmtest.sh: gets the kernels, boots them, and hands their results to tailcost."""

import dataclasses
import os
import signal
import sys
import time
from pathlib import Path
from types import FrameType

from tailcost.errors import status_of
from vmtest import arguments, objects, scratch
from vmtest.arguments import Options
from vmtest.errors import EXIT_SKIP, VmtestError, say
from vmtest.guests import fuzzing, guest, jobs, matrix, selftests
from vmtest.guests.initramfs import Job
from vmtest.kernels import cache, kconfig, patches, resolve
from vmtest.machine import choose_machine, second_mode

DEFAULT_COMMAND = jobs.command(*jobs.TESTS)
KVM_BOOTS = 5  # a boot is one sample of a native figure


def _job(args: Options) -> Job:
    if args.shell and not sys.stdin.isatty():
        # Piped input would reach the serial port before the guest listens. Make it a script.
        command = ["sh", "-c", '[ $# = 0 ] || "$@" < /dev/null; exec sh', "sh", *args.command]
        return Job(command, args.copy, sys.stdin.buffer.read())
    default = () if args.shell else DEFAULT_COMMAND
    job = Job(args.command or default, args.copy, interactive=args.shell)
    if args.object:
        job = objects.add_to_job(job, args)
    return job.with_packets(args.packets) if args.packets else job


def _jobs_for_verdict(args: Options, job: Job, guests: list[guest.Guest]) -> dict[guest.Guest, Job]:
    if args.command or args.shell or not (args.patch or args.baseline):
        return {}
    more = job.command[len(DEFAULT_COMMAND) :]
    return {
        each: dataclasses.replace(
            job, command=[*jobs.for_verdict(each), *(() if each.by_default else more)]
        )
        for each in guests
    }


def _output_folder(args: Options) -> Path:
    """Not the current folder by default: under git bisect that is the user's tree."""
    folder: Path = args.output or cache.root() / "results" / time.strftime("%Y%m%d-%H%M%S")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise VmtestError(f"cannot write results to {folder}.")
    return folder


def _run(args: Options) -> int:
    job = _job(args)
    folder = _output_folder(args)
    series = patches.read(args.patch)
    modes: list[guest.Mode | None] = [*dict.fromkeys(args.retpoline or ())] or [None]
    baseline = []
    if args.baseline:
        from vmtest import handover

        baseline = handover.read_baseline(args.baseline, modes)

    machine = choose_machine(args, job, [each.facts for each in baseline])
    config = kconfig.from_arguments(args.config)
    second = second_mode(args, machine)
    guests = guest.plan(
        args.kernel, modes, config, series, second, selftests=args.selftests, arch=args.arch
    )
    rounds = args.boots or (KVM_BOOTS if machine.kvm and job.runs_suite and len(guests) > 1 else 1)
    for each in guests:
        say(f"booting {each.name} under {'KVM' if machine.kvm else 'TCG'}: {each.kernel.origin}")
    boots = []
    if series or args.baseline or not args.fuzz:
        own_jobs = _jobs_for_verdict(args, job, guests)
        boots += matrix.boot_all(
            guests, job, machine, rounds=rounds, quiet=not args.command, own_jobs=own_jobs
        )
    if args.fuzz:
        first = 1 if args.seed is None else args.seed
        asked = [each for each in guests if not each.by_default]
        boots += fuzzing.boot_all(asked, range(first, first + args.fuzz), machine)
    by_guest = {each: [boot for boot in boots if boot.guest is each] for each in guests}
    outcomes = [matrix.save(each, own, folder) for each, own in by_guest.items() if own]
    suites = selftests.run_all(outcomes, machine, folder) if args.selftests else {}

    status = max(outcome.status for outcome in outcomes)
    has_results = any(outcome.results for outcome in outcomes)
    if not (series or baseline or suites or has_results):
        return status
    from vmtest import handover

    verdict = handover.hand_over(outcomes, suites, series, baseline, args, folder)
    if has_results:
        say(f"the results are in {folder}")
    if verdict is not None:
        return verdict
    return status or selftests.exit_status([suite for own in suites.values() for suite in own])


def _interrupt(number: int, _frame: FrameType | None) -> None:
    raise SystemExit(128 + number)


def main() -> int:
    args = arguments.parse(sys.argv[1:])
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if args.prune_cache is not None:
        cache.prune(args.prune_cache)
    cache.hold()
    scratch.remove_abandoned()
    if args.list_cache:
        cache.print_entries()
    if args.list:
        resolve.print_offers(args.arch)
    return _run(args) if args.kernel else 0


if __name__ == "__main__":
    sys.exit(status_of(main, say, EXIT_SKIP))
