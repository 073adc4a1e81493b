# SPDX-License-Identifier: GPL-2.0
"""--cpu: the CPU of an emulated guest, by which its kernel chooses its jumps and returns."""

from collections.abc import Sequence

from tailcost.results.cpu import Cpu
from tailcost.results.mitigations import Defences, Imitation
from tailcost.results.records import Facts
from vmtest.errors import VmtestError

HOST, GENERIC = "host", "generic"

# These features bring qemu64 up to x86-64-v2, and RDRAND keeps getrandom() from blocking.
# QEMU's models of real CPUs would not do: emulation drops the features that a kernel goes by.
GENERIC_MODEL = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand"
HYGON_FAMILY = 24

# What a kernel with its default options chooses on each, under QEMU's names for them.
MODELS = {
    "EPYC": Imitation(23, 1, Defences("retpoline", "srso_return_thunk")),
    "EPYC-Rome": Imitation(23, 49, Defences("retpoline", "srso_return_thunk")),
    "EPYC-Milan": Imitation(25, 1, Defences("retpoline", "srso_alias_return_thunk")),
    "EPYC-Genoa": Imitation(25, 17, Defences("plain", "srso_alias_return_thunk")),
    "EPYC-Turin": Imitation(26, 2, Defences("plain", "plain")),
    "Haswell": Imitation(6, 60, Defences("retpoline", "plain")),
    "Broadwell": Imitation(6, 61, Defences("retpoline", "plain")),
    "Skylake-Server": Imitation(6, 85, Defences("plain", "plain", ibrs=True)),
    "Cascadelake-Server": Imitation(6, 85, Defences("its", "its_return_thunk")),
    "Icelake-Server": Imitation(6, 106, Defences("its", "its_return_thunk")),
    "SapphireRapids": Imitation(6, 143, Defences("plain", "plain")),
    "GraniteRapids": Imitation(6, 173, Defences("plain", "plain")),
}
NAMES = (HOST, GENERIC, *MODELS)


def named(name: str) -> Imitation | None:
    """Look up one of NAMES. None stands for the generic CPU, wherever an Imitation is used."""
    if name == HOST:
        return Imitation.of(Cpu.of_this_machine(), Defences.of_this_machine())
    return MODELS.get(name)


def _behind(facts: Facts) -> Imitation | None:
    if facts.clock == "real":
        return Imitation.of(facts.processor, facts.defences)
    return facts.imitation


def of_baseline(runs: Sequence[Facts]) -> Imitation | None:
    """Return the CPU that a baseline's runs imitated, or the real one that they were made on."""
    found = dict.fromkeys(map(_behind, runs))
    if len(found) > 1:
        each = "; ".join(map(describe, found))
        raise VmtestError(
            f"the baseline holds runs for several CPUs: {each}. Name one of its files."
        )
    return next(iter(found))


def describe(imitation: Imitation | None) -> str:
    return str(imitation) if imitation else "the generic CPU"


def qemu_model(imitation: Imitation | None) -> str:
    """The argument of QEMU's -cpu."""
    if not imitation:
        return GENERIC_MODEL
    others = "HygonGenuine" if imitation.family == HYGON_FAMILY else "AuthenticAMD"
    vendor = "GenuineIntel" if imitation.is_intel else others
    model = f"{GENERIC_MODEL},vendor={vendor},family={imitation.family},model={imitation.model}"
    # Emulation has no IBRS, but it can show the flag, and it ignores writes to the MSR.
    return model + (",+spec-ctrl,x-force-features=on" if imitation.needs_ibrs else "")


def boot_options(imitation: Imitation | None) -> list[str]:
    if not imitation:
        return []
    # Page table isolation changes no BPF code, and makes emulated system calls slow.
    return [*imitation.boot_options, *(["pti=off"] if imitation.is_intel else [])]
