# SPDX-License-Identifier: GPL-2.0
"""What a profile says, of one node or of many together."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from tailcost.results.graph import SourceLine
from tailcost.results.profile import Why
from tailcost.stats import Interval

Z = 1.96  # for a 95% interval
# Skid moves samples into and out of a call's few instructions, as make bench shows.
TAIL_CALL_STEP = 10  # percentage points


def share_interval(part: int, whole: int) -> Interval:
    """Return Wilson's interval for the share that part of whole samples stands for."""
    centre = (part + Z**2 / 2) / (whole + Z**2)
    radius = Z * math.sqrt(part * (whole - part) / whole + Z**2 / 4) / (whole + Z**2)
    return max(centre - radius, 0), min(centre + radius, 1)


@dataclass
class Time:
    """CPU time in seconds, and the number of samples behind it."""

    samples: int = 0
    total: float = 0
    helpers: float = 0
    tail_calls: float = 0
    indirect: float = 0  # the part of tail_calls that is in indirect sites and in thunks

    def add(self, other: "Time") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @classmethod
    def sum(cls, times: Iterable["Time"]) -> "Time":
        whole = cls()
        for each in times:
            whole.add(each)
        return whole


@dataclass(frozen=True)
class Array:
    """A prog array, as a step between the programs that call through it and those in it."""

    key: Hashable
    name: str = field(compare=False)


@dataclass(eq=False)
class Stage:
    """One program, or on many nodes all those of one name."""

    name: str
    prog_type: str
    id: int | None  # None if it stands for several
    time: Time = field(default_factory=Time)
    lines: dict[tuple[str, int], float] = field(default_factory=dict)  # seconds by file and line
    depths: Counter[int] = field(default_factory=Counter)  # samples by the calls made before it
    is_callee: bool = False
    has_missed: bool = False
    is_seen: bool = False  # on some node, its samples were there to be had
    unseen: str = ""  # why they were not, on some node
    # Dicts, for their order: where its calls may lead, and the arrays that it names.
    leads_to: dict["Stage | Array", None] = field(default_factory=dict)
    arrays: dict[Array, None] = field(default_factory=dict)


@dataclass(frozen=True)
class SiteName:
    stage: Stage
    function: str
    insn: int  # counted from the function's start
    line: SourceLine | None
    place: str  # for a reader


@dataclass(eq=False)
class Miss:
    site: SiteName
    map: str
    key: int | None  # None for the other keys, where there were many
    why: Why
    count: int = 0
    at_most: str = ""  # why the count is only an upper bound


@dataclass
class Coverage:
    """How well one site was watched."""

    seconds: dict[Why, float] = field(
        default_factory=lambda: {"empty": 0, "past-the-end": 0, "limit": 0}
    )
    let_go: bool = False
    has_unread: bool = False  # some hits may have been misses, but their array is not known

    @property
    def least(self) -> float:
        """The time for which every cause was watched."""
        return min(self.seconds.values())


@dataclass
class Chain:
    """Programs that prog arrays join: the entries first, and then in the order of the calls."""

    stages: list[Stage]
    time: Time
    deepest: int | None  # the most tail calls that a run is known to have made

    @property
    def entries(self) -> list[Stage]:
        return [stage for stage in self.stages if not stage.is_callee]

    @property
    def name(self) -> str:
        first, *others = self.entries or self.stages[:1]
        return first.name + (f" and {len(others)} more" if others else "")

    @property
    def unseen(self) -> str:
        """Why it has no time to show, where that need not mean that it was idle."""
        reasons = (stage.unseen for stage in self.stages if stage.unseen)
        return "" if self.time.samples else next(reasons, "")

    @property
    def is_idle(self) -> bool:
        has_run = any(stage.depths or stage.has_missed for stage in self.stages)
        return not (self.time.samples or self.unseen or has_run)

    def share(self, stage: Stage) -> tuple[float, Interval] | None:
        if not self.time.samples or not stage.is_seen:
            return None
        interval = share_interval(stage.time.samples, self.time.samples)
        return stage.time.samples / self.time.samples, interval


@dataclass
class Usage:
    profiles: int = 0
    seconds: float = 0  # of all profiles together
    events: set[str] = field(default_factory=set)
    is_emulated: bool = False
    stages: dict[Hashable, Stage] = field(default_factory=dict)
    slots: dict[Array, dict[Stage, None]] = field(default_factory=dict)  # all that each has held
    chains: list[Chain] = field(default_factory=list)  # the busiest first
    misses: dict[Hashable, Miss] = field(default_factory=dict)
    coverage: dict[SiteName, Coverage] = field(default_factory=dict)  # empty without --misses
    notes: dict[str, None] = field(default_factory=dict)

    @property
    def worst_misses(self) -> list[Miss]:
        return sorted(self.misses.values(), key=lambda miss: -miss.count)

    def watched(self, miss: Miss) -> float:
        return self.coverage[miss.site].seconds[miss.why]
