# SPDX-License-Identifier: GPL-2.0
"""What test_progs --snapshot --seconds records. runner/profile/ writes it.

It goes with the snapshot's graph: a "program" is an index into that graph's programs.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tailcost.results.fields import U32, Count, Record
from tailcost.results.graph import MAX_PROGRAMS

LIMIT = 33  # tail calls in one run

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Why = Literal["empty", "past-the-end", "limit"]


class TrackedProgram(Struct, frozen=True):
    since: Seconds  # when it was first seen; 0 if it was there from the start
    unloaded: bool
    has_address: bool  # without one, no sample can be given to it
    arrays: list[U32]  # the ids of the prog arrays that it uses


class SlotChange(Struct, frozen=True):
    seconds: Seconds
    map: U32
    key: U32
    before: U32  # programs' ids; 0 for an empty slot
    after: U32


class ProgramSamples(Struct, frozen=True):
    """How many samples fell in each part of a program."""

    program: U32
    own: Count
    helpers: Count
    direct_sites: Count
    indirect_sites: Count
    thunks: Count
    prologue: Count
    lines: list[tuple[U32, Count]]  # by the line's first instruction, from the program's start


class ProgramDepths(Struct, frozen=True):
    program: U32
    samples: Annotated[list[Count], Meta(max_length=LIMIT + 1)]  # by the tail calls made so far


class MissCount(Struct, frozen=True):
    map: U32
    why: Why
    count: Count
    at_most: str  # why the count is only an upper bound; empty if it is exact
    key: U32 | None = None  # None for the rest, where there were many


class Watch(Struct, frozen=True):
    """One breakpoint on one site. A site may have several, for different causes or in turn."""

    program: U32
    function: U32
    insn: U32
    seconds: Seconds
    let_go: bool  # it fired too often
    unread: Count  # hits whose array could not be told
    sees: list[Why]
    misses: list[MissCount]


class Profile(Record, tag="profile"):
    test: str
    source: Literal["sampled"]
    seconds: Seconds
    event: Literal["cycles", "timer"]
    sees_irqs_off: bool
    cpus: U32
    period_ns: Annotated[int, Meta(ge=1, le=10**10)]  # the CPU time that one sample stands for
    lost: Count
    throttled: Count
    programs: Annotated[list[TrackedProgram], Meta(max_length=MAX_PROGRAMS)]
    incomplete: bool  # a program that came later could not be followed
    nr_changes: Count
    changes: list[SlotChange]  # the first of them
    samples: list[ProgramSamples]
    no_depths: str  # why there are none
    depths: list[ProgramDepths]
    no_misses: str | None = None  # why none could be counted; None if that was not asked for
    watches: list[Watch] = []

    def __post_init__(self) -> None:
        named = (*self.samples, *self.depths, *self.watches)
        if any(each.program >= len(self.programs) for each in named):  # type: ignore[attr-defined]
            raise ValueError("a profile names a program that it does not have")
