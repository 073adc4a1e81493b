# SPDX-License-Identifier: GPL-2.0
"""Which kernels a rule holds on, and which kernel an audit is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from typing import NamedTuple

ARCHITECTURES = ("x86_64", "arm64")
LATEST = 9999  # stands for the latest stable release of a series

Release = tuple[int, int, int]


def release(text: str, sublevel: int = LATEST) -> Release:
    """Read 6.12, v6.12.5 or what uname -r prints. A bare series gets the given sublevel.

    So does 6.1.0-37-amd64, since a distribution's ".0-" hides which stable release it is.
    """
    if not (match := re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(?:\.(\d{1,4}))?([-+._].*)?", text)):
        raise ValueError(text)
    is_hidden = match[3] is None or (match[3] == "0" and match[4])
    return int(match[1]), int(match[2]), sublevel if is_hidden else int(match[3])


# Without --kernel, what both of these refuse is an error: the newest long-term kernel that the
# rules are tested on, and the newest one.
CURRENT = (release("6.12"), release("7.3"))


class Effect(Enum):
    """What a kernel does with a program that breaks a rule."""

    REFUSES = "{} refuses it"
    CRASHES = "{} loads it, and may crash when it runs"
    MISCOUNTS = "{} loads it, and loses count of its tail calls"
    NEVER_SEES = "libbpf refuses it"


class Kernels(NamedTuple):
    """A range of kernels that treat a breach of a rule alike."""

    message: str  # the kernel's own, with N for a number or a name
    since: str = ""  # a release
    until: str = ""  # the first release that differs
    backports: tuple[str, ...] = ()  # the first release of each older series that has it too
    arch: str = ""  # empty for all
    effect: Effect = Effect.REFUSES

    def include(self, kernel: Release) -> bool:
        if any(kernel[:2] == first[:2] and kernel >= first for first in self._backported()):
            return True
        is_late_enough = not self.since or kernel >= release(self.since, 0)
        return is_late_enough and not (self.until and kernel >= release(self.until, 0))

    def _backported(self) -> list[Release]:
        return [release(each, 0) for each in self.backports]

    @property
    def versions(self) -> str:
        """Such as "from 5.10 and before 7.0". Empty if it is every kernel."""
        limits = {"from": self.since, "before": self.until}
        text = " and ".join(f"{word} {limit}" for word, limit in limits.items() if limit)
        text += f" (and from {', '.join(self.backports)})" if self.backports else ""
        return f"{text} on {self.arch}" if self.arch else text


def consequences(ranges: Sequence[Kernels]) -> str:
    """Say in words what these kernels do with a program, with their own messages."""
    sentences = []
    for (effect, message), group in groupby(ranges, lambda each: (each.effect, each.message)):
        versions = " or ".join(each.versions for each in group)
        sentence = effect.value.format(f"Linux {versions}" if versions else "every kernel")
        sentences.append(f'{sentence} with "{message}"' if message else sentence)
    return "; ".join(sentences)


@dataclass(frozen=True)
class Target:
    """What --kernel and --arch ask for."""

    kernel: Release | None = None
    arch: str | None = None

    def minds(self, kernels: Kernels) -> bool:
        """Whether the user wants to hear of these kernels."""
        arch = self.arch or (ARCHITECTURES[0] if self.kernel else kernels.arch)
        return kernels.arch in ("", arch) and (not self.kernel or kernels.include(self.kernel))

    def survey(self, ranges: Sequence[Kernels]) -> dict[Release, bool]:
        """Return for each kernel that decides on an error whether a breach is fatal there."""
        arch = self.arch or ARCHITECTURES[0]
        fatal = [r for r in ranges if r.effect is not Effect.MISCOUNTS and r.arch in ("", arch)]
        kernels = [self.kernel] if self.kernel else CURRENT
        return {kernel: any(each.include(kernel) for each in fatal) for kernel in kernels}

    @property
    def why_never_direct(self) -> str | None:
        """The reason why this target makes no tail call a direct jump, if it makes none."""
        if self.arch == "arm64":
            return "arm64's JIT makes every tail call an indirect jump"
        if self.kernel and self.kernel < release("5.5", 0):
            return "before Linux 5.5 every tail call is an indirect jump"
        return None
