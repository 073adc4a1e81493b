# SPDX-License-Identifier: GPL-2.0
"""What a figure is a measure of."""

from msgspec import Struct

COST_TEST = "tailcall_cost"
OBJECT_TEST = "tailcall_object"
KEYS = ("static", "dynamic")
PER_CALL, PER_CALL_4 = "per_call", "per_call_4"


class Case(Struct, frozen=True):
    """It leaves the jump out, so that kernels line up."""

    test: str
    prog_type: str
    variant: str = ""  # the programs, where a test has several kinds: "stack", "20x1/chain"
    key: str = ""  # one of KEYS, where a test tries both
    length: int | None = None  # of a run that is a point on the curve, in tail calls
    metric: str = ""  # what was worked out; empty for the time of a whole run

    @property
    def name(self) -> str:
        """As case__name() in helpers/case.c spells it."""
        length = "" if self.length is None else f"len{self.length:02}"
        return "/".join(filter(None, (self.variant, self.key, length, self.metric)))

    @property
    def hop(self) -> str:
        """What the figures of one chain have in common."""
        return "/".join(filter(None, (self.variant, self.key))) or self.test

    @property
    def is_per_call(self) -> bool:
        """Whether it is the share of one tail call."""
        return self.metric.partition("/")[0] in {PER_CALL, PER_CALL_4}
