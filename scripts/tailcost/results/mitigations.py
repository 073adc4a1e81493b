# SPDX-License-Identifier: GPL-2.0
"""The jump and the return that a machine calls for, and a guest's imitation of that machine.

What a JIT did emit is always read from its bytes. This is the other side of that comparison: what
a kernel says in sysfs that it chose. Unlike the bytes, any user may read that.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from tailcost.errors import TailcostError
from tailcost.results.cpu import Cpu

SYSFS = Path("/sys/devices/system/cpu/vulnerabilities")

# Each of these is the name of a file there, and also of the boot option that controls it.
SPECTRE_V2, RETBLEED = "spectre_v2", "retbleed"
SRSO, ITS = "spec_rstack_overflow", "indirect_target_selection"

# The return thunks of arch/x86/kernel/cpu/bugs.c, each with the flaw that it is there for.
FLAW_OF = {
    "srso_alias_return_thunk": SRSO,
    "srso_return_thunk": SRSO,
    "retbleed_return_thunk": RETBLEED,
    "call_depth_return_thunk": RETBLEED,
    "its_return_thunk": ITS,
}
UNKNOWN = "unknown"
SRSO_ALIAS_FAMILY = "25"  # Zen 3 and Zen 4


def _jump(defence: str, *, its: bool) -> str:
    """Before 5.17, sysfs calls an lfence "AMD retpoline"."""
    if re.search(r"(?i)lfence|AMD retpoline", defence):
        return "lfence"
    if re.search(r"(?i)retpoline", defence):
        return "retpoline"
    return "its" if its else "plain"


def _return(reports: Mapping[str, str], family: str, *, its: bool) -> str:
    if SRSO not in reports:
        return UNKNOWN  # a newer kernel may well use a thunk on this CPU
    # Not "Vulnerable: Microcode, no safe RET".
    if re.match(r"(?i)\w+: safe RET", reports[SRSO]):
        return "srso_alias_return_thunk" if family == SRSO_ALIAS_FAMILY else "srso_return_thunk"
    if "Stuffing" in reports.get(RETBLEED, "") + reports.get(ITS, ""):
        return "call_depth_return_thunk"
    if "untrained return thunk" in reports.get(RETBLEED, ""):
        return "retbleed_return_thunk"
    return "its_return_thunk" if its else "plain"


@dataclass(frozen=True)
class Defences:
    """A kernel's defences against speculation, as far as they bear on the JIT's output."""

    jump: str = UNKNOWN  # for a dynamic key, by the names that graphs use
    returns: str = UNKNOWN
    ibrs: bool = False  # the older kind, which is on only while the kernel runs

    @classmethod
    def reported(cls, reports: Mapping[str, str], family: str) -> Self:
        """From the texts of the files in sysfs, by their names."""
        its = "Aligned" in reports.get(ITS, "")
        # The first clause is the defence against indirect jumps.
        defence = re.split(r"[;,]", reports.get(SPECTRE_V2, ""))[0].strip()
        return cls(
            _jump(defence, its=its) if defence else UNKNOWN,
            _return(reports, family, its=its),
            ibrs=defence == "Mitigation: IBRS",
        )

    @classmethod
    @cache
    def of_this_machine(cls) -> Self:
        flaws = (SYSFS / name for name in (SPECTRE_V2, RETBLEED, SRSO, ITS))
        reports = {path.name: path.read_text() for path in flaws if path.exists()}
        return cls.reported(reports, Cpu.of_this_machine().family)

    @property
    def keep_runs_apart(self) -> bool:
        """Whether the way into a program or out of it stalls the CPU, so that runs never overlap.

        The thunks for ITS are only a jump more, which is predicted like any other.
        """
        is_predicted = self.jump in {"plain", "its"} and FLAW_OF.get(self.returns, ITS) == ITS
        return self.ibrs or not is_predicted


@dataclass(frozen=True)
class Imitation:
    """The machine that an emulated guest stands for. A run keeps it as text, in `imitates`."""

    family: int
    model: int
    defences: Defences

    @classmethod
    def of(cls, cpu: Cpu, defences: Defences) -> Self | None:
        """None for a CPU without an x86 family and model."""
        if not (cpu.family.isdecimal() and cpu.model.isdecimal()):
            return None
        return cls(int(cpu.family), int(cpu.model), defences)

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = r"family (\d{1,3}), model (\d{1,3}), jump (\w+), return (\w+)(, IBRS)?"
        if not (found := re.fullmatch(fields, text, re.ASCII)):
            raise TailcostError(f"cannot tell which CPU a guest imitated from {text[:80]!r}.")
        return cls(int(found[1]), int(found[2]), Defences(found[3], found[4], bool(found[5])))

    def __str__(self) -> str:
        own = self.defences
        text = f"family {self.family}, model {self.model}, jump {own.jump}, return {own.returns}"
        return text + (", IBRS" if own.ibrs else "")

    @property
    def is_intel(self) -> bool:
        """AMD's and Hygon's families that have any of these flaws start at 21."""
        return self.family < 21

    @property
    def needs_ibrs(self) -> bool:
        """A kernel emits ITS thunks only beside IBRS. Emulation has the older kind alone."""
        return self.defences.ibrs or self.defences.jump == "its"

    @property
    def boot_options(self) -> list[str]:
        """Those that it takes beside the family and the model, which alone give retpolines."""
        jump, returns = self.defences.jump, self.defences.returns
        options = []
        if self.needs_ibrs:
            options.append(f"{SPECTRE_V2}=ibrs")
        elif setting := {"plain": "off", "lfence": "retpoline,lfence"}.get(jump):
            options.append(f"{SPECTRE_V2}={setting}")
        if self.is_intel:
            # Under a hypervisor a kernel takes every Intel model to have ITS, unless an MSR
            # denies it. Call depth tracking is never asked for, since replay cannot run it.
            options.append(f"{ITS}={'force' if returns == 'its_return_thunk' else 'off'}")
        elif returns == "retbleed_return_thunk":
            options.append(f"{SRSO}=off")
        elif returns == "plain":
            options += [f"{SRSO}=off", f"{RETBLEED}=off"]
        return options
