# SPDX-License-Identifier: GPL-2.0
"""How a kernel did in its tests. Apart from the judge, so that a boot need not load NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["OK", "FAIL", "SKIP"]
COMMAND = "the command"  # as init.sh names it in the journal


@dataclass(frozen=True)
class Crash:
    what: str  # the first line of a panic or a warning, or that it hung
    during: str = ""  # TEST, TEST/SUBTEST or COMMAND; empty if the kernel did not get so far
    at_work: bool = False  # its time ran out while it made progress, so it may only be slow


@dataclass(frozen=True)
class Suite:
    """How one kernel did in one set of tests."""

    name: str
    statuses: Mapping[str, Status] = field(default_factory=dict)  # by TEST and TEST/SUBTEST
    crash: Crash | None = None
    obstacle: str = ""  # why it could not be run
    behaviours: Mapping[str, str] = field(default_factory=dict)  # where released kernels differ
    foreign: bool = False  # other people's tests, some of which fail on a sound kernel

    def having(self, status: Status) -> list[str]:
        """A test is named only if none of its subtests is."""
        names = [name for name, own in self.statuses.items() if own == status]
        parents = {name.partition("/")[0] for name in names if "/" in name}
        return [name for name in names if name not in parents]
