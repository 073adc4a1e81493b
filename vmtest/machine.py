# SPDX-License-Identifier: GPL-2.0
"""Chooses the machine that all guests of a run get: KVM or emulation, its CPU and its memory."""

from collections.abc import Sequence

from tailcost.results.cpu import Cpu
from tailcost.results.mitigations import Imitation
from tailcost.results.records import Facts
from vmtest import tools
from vmtest.arguments import Options
from vmtest.errors import VmtestError, say
from vmtest.guests import cpus, memory, qemu
from vmtest.guests.initramfs import Job

# A warning then ends the test that caused it, and so is blamed on that test alone. The console
# must then show warnings, which "quiet" hides.
STOP_AT_WARNING = "sysctl.kernel.panic_on_warn=1 sysctl.kernel.printk=5"


def _imitation(args: Options, baseline: Sequence[Facts]) -> Imitation | None:
    """Under --baseline it is the baseline's, or the two sides' code would differ by their CPUs."""
    if args.arch.cpu:
        return None
    asked = cpus.named(args.cpu or cpus.HOST)
    if not baseline:
        return asked
    theirs = cpus.of_baseline(baseline)
    if args.cpu and asked != theirs:
        raise VmtestError(
            f"the baseline is for {cpus.describe(theirs)}, and --cpu {args.cpu} is not.\n"
            "Leave --cpu out, and the guest imitates what the baseline's did."
        )
    return theirs


def _why_emulated(args: Options, baseline: Sequence[Facts]) -> str | None:
    """None if the guests can run under KVM, where they see this machine's own CPU."""
    if args.accel == "tcg":
        return "--accel tcg says so"
    if args.arch.cpu:
        return f"vmtest.sh has no KVM for {args.arch.name}"
    if args.cpu not in {None, cpus.HOST}:
        return f"--cpu {args.cpu} is not the CPU that KVM gives"
    if problem := qemu.kvm_problem():
        return f"KVM does not work here: {problem}"
    here = Cpu.of_this_machine()
    for facts in baseline:
        # A guest's CPU is called virtual, and its host's may not be.
        if facts.clock != "real" or facts.processor.generation not in {"", here.generation}:
            return "the baseline was not made on this machine's own CPU"
    return None


def choose_machine(args: Options, job: Job, baseline: Sequence[Facts]) -> qemu.Machine:
    tools.require(args.arch.qemu)
    if args.arch.toolchain:
        tools.require(args.arch.tool("gcc"))
    imitation, reason = _imitation(args, baseline), _why_emulated(args, baseline)
    if reason and args.accel == "kvm":
        raise VmtestError(f"{reason}.\nUse --accel tcg, or leave it out.")
    if reason and args.accel == "auto":
        say(f"the guests are emulated, since {reason}")
    return qemu.Machine(
        kvm=not reason,
        # -icount skips over every sleep, which only the suite is sure not to mind.
        icount=bool(reason) and job.runs_suite and not job.interactive,
        interactive=job.interactive,
        append=" ".join([*([STOP_AT_WARNING] if args.patch else []), *args.append]),
        timeout=args.timeout,
        pinned_to=None if reason else qemu.choose_cpu(),
        imitation=imitation if reason else None,
        memory=args.memory,
        memory_for_maps=memory.for_maps(args.object) if args.object else 0,
        arch=args.arch,
    )
