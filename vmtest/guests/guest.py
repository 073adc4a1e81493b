# SPDX-License-Identifier: GPL-2.0
"""What is booted: each kernel in each retpoline mode, and with and without the patches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vmtest.arch import X86_64, Arch
from vmtest.kernels import kconfig
from vmtest.kernels.build import build, switches_retpolines_at_boot
from vmtest.kernels.kernel import Kernel
from vmtest.kernels.patches import Patch
from vmtest.kernels.resolve import resolve
from vmtest.kernels.selftests import build_with_selftests
from vmtest.kernels.source import Source

Builder = Callable[[Source, kconfig.Config, Sequence[Patch]], Kernel]


@dataclass(frozen=True)
class Mode:
    name: str
    arguments: str
    jump: str  # what a dynamic key must get, or the mode did not take effect

    @property
    def label(self) -> str:
        return f"retpoline {self.name}"


# "off" and "lfence" turn the ITS mitigation off, since it does not go with their jumps.
# "on" leaves it alone, so that an affected CPU keeps its return thunk.
NO_ITS = "indirect_target_selection=off"
MODES = {
    mode.name: mode
    for mode in (
        # Plain "retpoline" means lfence on AMD before 5.17.
        Mode("on", "spectre_v2=retpoline,generic", "retpoline"),
        Mode("off", f"spectre_v2=off {NO_ITS}", "plain"),
        Mode("lfence", f"spectre_v2=retpoline,lfence {NO_ITS}", "lfence"),
        # Retpolines need no ITS thunk, so this takes KVM and a CPU with enhanced IBRS.
        Mode("its", "spectre_v2=eibrs indirect_target_selection=force", "its"),
    )
}


@dataclass(frozen=True, eq=False)
class Guest:
    kernel: Kernel
    mode: Mode | None
    role: str = ""  # tells kernels with one release apart
    base: "Guest | None" = None  # for a patched kernel

    @property
    def label(self) -> str:
        return ", ".join(filter(None, (self.role, self.mode.label if self.mode else "")))

    @property
    def name(self) -> str:
        return self.kernel.release + (f" ({self.label})" if self.label else "")


def _built(
    source: Source,
    mode: Mode | None,
    config: kconfig.Config,
    patches: Sequence[Patch],
    builder: Builder,
) -> list[Guest]:
    if mode and mode.name == "off" and not switches_retpolines_at_boot(source):
        config = config | kconfig.NO_RETPOLINES
    if not patches:
        return [Guest(builder(source, config, ()), mode)]
    # The patched kernel first, so that a patch that does not apply is refused at once.
    patched = builder(source, config, patches)
    base = Guest(builder(source, config, ()), mode, "base")
    return [base, Guest(patched, mode, "patched", base)]


def _tell_apart(guests: Sequence[Guest]) -> list[Guest]:
    """Add its origin to the name of each guest that shares a release, as two commits do."""
    names = [guest.name for guest in guests]
    return [
        Guest(guest.kernel, guest.mode, guest.kernel.origin.removeprefix("built from "))
        if names.count(guest.name) > 1 and not guest.role
        else guest
        for guest in guests
    ]


def plan(
    specs: Sequence[str],
    modes: Sequence[Mode | None],
    config: kconfig.Config,
    patches: Sequence[Patch],
    *,
    selftests: bool = False,
    arch: Arch = X86_64,
) -> list[Guest]:
    """Get or build the guests. Every -k is looked up first, so that a typo costs no build."""
    found = [
        resolve(spec, arch, from_source=bool(patches or config or selftests)) for spec in specs
    ]
    config = config | kconfig.DISTRIBUTION if patches else config
    builder = build_with_selftests if selftests else build
    guests = []
    for what in found:
        for mode in modes:
            guests += (
                [Guest(what, mode)]
                if isinstance(what, Kernel)
                else _built(what, mode, config, patches, builder)
            )
    return _tell_apart(guests)
