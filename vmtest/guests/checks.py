# SPDX-License-Identifier: GPL-2.0
"""The short boots that a patch must survive, beside the one that is timed.

They only check that the kernel is correct. They are emulated even where there is KVM, since that
gives the choice of the CPU, and a trace of the patch's lines.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from vmtest.arch import X86_64, Arch
from vmtest.guests import cpus, jobs
from vmtest.guests.guest import MODES
from vmtest.guests.initramfs import Job
from vmtest.guests.qemu import Machine
from vmtest.kernels.kconfig import Config

EACH_WAY = ("tailcall_limit", *jobs.GENERATED_WITH_BASE)
GRAPHS_EACH_WAY = 70
KNOWN_CRASHES = ("callback", "interpreter_frame", "throw_under_fexit")
INTERPRETED = "interpreted"  # what test_progs --print-jump says with the JIT off


@dataclass(frozen=True, eq=False)
class Check:
    """One boot: how the kernel is started, and what runs in it."""

    name: str  # as in "with two CPUs"; empty if the kernel boots as usual
    arguments: str = ""
    cpu: str = cpus.GENERIC
    jump: str = ""  # the indirect jump and the return that show the arguments to have taken effect
    returns: str = ""
    needs: Sequence[str] = ()  # the kernel must be built with one of these
    tests: Sequence[str] = EACH_WAY
    graphs: int = GRAPHS_EACH_WAY
    nr_cpus: int = 1
    under_kvm: bool = False
    known_bad: bool = False  # released kernels crash in it

    @property
    def title(self) -> str:
        return f"with {self.name}" if self.name else f"in {self.tests[0]}"

    def suits(self, config: Config) -> bool:
        return not self.needs or any(config.get(f"CONFIG_{name}") == "y" for name in self.needs)

    def job(self, first_seed: int) -> Job:
        seeds = ("--fuzz", str(self.graphs), "--seed", str(first_seed))
        command = [*jobs.command(*self.tests), *seeds]
        return Job(
            command,
            reports_code=bool(self.jump),
            judged=True,
            may_crash=self.known_bad,
            lean=True,
        )

    def machine(self, timed: Machine) -> Machine:
        return replace(
            timed,
            kvm=self.under_kvm,
            icount=False,
            pinned_to=None,
            imitation=None if self.under_kvm or timed.arch.cpu else cpus.named(self.cpu),
            nr_cpus=self.nr_cpus,
            append=f"nokaslr {self.arguments} {timed.append}",
        )


RETPOLINES = ("RETPOLINE", "MITIGATION_RETPOLINE")

# A row for each branch of emit_indirect_jump() and emit_return() in the x86 JIT.
X86_WAYS = (
    Check("plain jumps", MODES["off"].arguments, jump="plain", returns="plain"),
    Check("retpolines", MODES["on"].arguments, jump="retpoline", returns="plain", needs=RETPOLINES),
    Check("lfence", MODES["lfence"].arguments, jump="lfence", returns="plain", needs=RETPOLINES),
    Check(
        "ITS thunks",
        cpu="Icelake-Server",
        jump="its",
        returns="its_return_thunk",
        needs=["MITIGATION_ITS"],
    ),
    Check(
        "return thunks",
        cpu="EPYC-Milan",
        jump="retpoline",
        returns="srso_alias_return_thunk",
        needs=["CPU_SRSO", "MITIGATION_SRSO"],
    ),
    Check(
        "call depth tracking",
        f"{MODES['on'].arguments} retbleed=stuff,force",
        jump="retpoline",
        returns="call_depth_return_thunk",
        needs=["CALL_DEPTH_TRACKING", "MITIGATION_CALL_DEPTH_TRACKING"],
    ),
)

# The allocator poisons what is freed, so that a use after free crashes.
RACES = Check("two CPUs", "slub_debug=PZ", needs=["SMP"], tests=["tailcall_races"], nr_cpus=2)

COMMON = (
    RACES,
    Check(
        "the JIT off",
        "sysctl.net.core.bpf_jit_enable=0",
        jump=INTERPRETED,
        needs=["BPF_JIT_DEFAULT_ON"],
        graphs=2 * GRAPHS_EACH_WAY,
    ),
    Check("", tests=["tailcall_refusals"]),
    *(Check("", tests=[f"tailcall_crashes/{name}"], known_bad=True) for name in KNOWN_CRASHES),
)


def for_patch(arch: Arch = X86_64, *, kvm: bool) -> list[Check]:
    """List the checks. KVM runs the races again, since emulated CPUs never run at once."""
    ways = X86_WAYS if arch is X86_64 else ()
    return [*COMMON, *ways, *[replace(RACES, name="two real CPUs", under_kvm=True)] * kvm]
