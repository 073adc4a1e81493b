# SPDX-License-Identifier: GPL-2.0
"""How a kernel did in its tests.

vmtest fills these in while it boots guests. They are kept out of compare/, which is slow to import.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["OK", "FAIL", "SKIP"]
COMMAND = "the command"  # stands for a test's name under `-- COMMAND`, as in init.sh


@dataclass(frozen=True)
class Crash:
    """A panic, oops, warning or hang of a guest's kernel."""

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
    behaviours: Mapping[str, str] = field(default_factory=dict)  # what tailcall_fuzz's probes found
    foreign: bool = False  # other people's tests, some of which fail on a sound kernel

    def having(self, status: Status) -> list[str]:
        """Name the subtests with this status, and the tests that have it and no such subtest."""
        names = [name for name, own in self.statuses.items() if own == status]
        parents = {name.partition("/")[0] for name in names if "/" in name}
        return [name for name in names if name not in parents]
