# SPDX-License-Identifier: GPL-2.0
"""What an architecture's module gives listing.py for each instruction."""

from typing import NamedTuple

HOLE = "@"  # stands for an address in a row's text

# The jobs that an instruction can have in a tail call. It may have none.
PROLOGUE, CALLEES_PROLOGUE = "prologue", "callee's prologue"
ARGUMENTS, BOUNDS_CHECK, COUNTER, LOOKUP = "arguments", "bounds check", "counter", "lookup"
BYPASS, UNWIND, JUMP, SLOW_PATH, NO_CALL = "bypass", "unwind", "jump", "slow path", "no call"


class Row(NamedTuple):
    address: int
    text: str
    addresses: tuple[int, ...] = ()  # one for each HOLE
    is_branch: bool = False  # and so its address is that of code
    job: str = ""

    @property
    def target(self) -> int | None:
        return self.addresses[0] if self.is_branch else None
