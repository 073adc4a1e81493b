# SPDX-License-Identifier: GPL-2.0
"""Programs that tail calls join, as a results file keeps them. helpers/graph.c writes these."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from tailcost.results.case import COST_TEST, Case
from tailcost.results.fields import U32, Address, Hex, Record

MAX_PROGRAMS = 4096
MAX_FUNCTIONS = 256  # of one program: the kernel's BPF_MAX_SUBPROGS
MAX_MAPS = 4096
MAX_CASES = 256
BPF_INSN_SIZE = 8


class Code(Struct, frozen=True, omit_defaults=True):
    """Machine code: a function as the JIT emitted it, or the start of a thunk."""

    addr: Address | None  # None if the kernel does not tell
    code: Hex  # empty if there is none to be had
    name: str = ""

    @property
    def start(self) -> int:
        return int(self.addr or "0", 16)

    @property
    def end(self) -> int:
        return self.start + len(self.code) // 2


class SourceLine(Struct, frozen=True, array_like=True):
    insn: U32  # the first instruction that it covers, counted from the function's start
    file: str
    line: U32


class Function(Code, frozen=True):
    insns: Hex = ""  # BPF, little-endian; of a loaded program, as the verifier left it
    lines: tuple[SourceLine, ...] = ()


class Program(Struct, frozen=True):
    name: str
    functions: Annotated[list[Function], Meta(min_length=1, max_length=MAX_FUNCTIONS)]  # main first
    id: U32 = 0  # the kernel's
    prog_type: str = ""


class Attachment(Struct, frozen=True):
    """What a loaded program was loaded for. The programs of one array must agree in it."""

    id: U32  # of the program
    attach_type: str  # expected_attach_type, by libbpf's name; empty if the loader gave none
    hook: str  # the function that a tracing, LSM or freplace program is for
    has_frags: bool
    is_sleepable: bool


class ProgArray(Struct, frozen=True):
    name: str
    max_entries: U32
    slots: dict[U32, U32]  # from a key to an index into the graph's programs; no empty slots
    id: U32 = 0  # the kernel's, which is how instructions name it


class ValueArray(Struct, frozen=True):
    """A BPF_MAP_TYPE_ARRAY, or global data."""

    name: str
    id: U32
    values: Hex  # as they lie in the kernel, each padded to 8 bytes


class ContextField(Struct, frozen=True):
    """Where this kernel's sk_buff or xdp_buff keeps a field that programs read."""

    name: str
    offset: Annotated[int, Meta(ge=0, lt=1024)]
    size: Annotated[int, Meta(ge=1, le=8)]


class Figured(Struct, frozen=True, kw_only=True):
    """The fields of a Case that tell the figures of one graph apart."""

    variant: str = ""
    key: str = ""
    length: U32 | None = None
    metric: str = ""
    headline: bool = False


class Entry(Figured, frozen=True):
    """A way into the graph that the test times."""

    program: U32
    result: U32  # the return value that proves that a run did its work
    makes_no_call: bool = False
    cut: tuple[U32, U32] | None = None  # for this entry, a program and the one that replaces it


class Delta(Figured, frozen=True):
    """A figure that follows from two entries, load by load: (a - b) / divisor."""

    a: U32
    b: U32
    divisor: Annotated[int, Meta(ge=1, lt=1 << 32)]


def _check_indices(indices: Iterable[int], count: int, complaint: str) -> None:
    if (highest := max(indices, default=-1)) >= count:
        raise ValueError(f"{complaint} {highest}, and the graph has {count}")


class Graph(Record, tag="graph", kw_only=True):
    test: str
    prog_type: str
    programs: Annotated[list[Program], Meta(max_length=MAX_PROGRAMS)]
    variant: str = ""
    key: str = ""
    jump: str | None = None  # that all of its sites make; None if it has no site
    reason: str | None = None  # why the jump is unknown
    returns: str = "unknown"  # or "plain", the name of a return thunk, or "thunk" if it has none
    arrays: Annotated[list[ProgArray], Meta(max_length=MAX_MAPS)] = []
    attachments: Annotated[list[Attachment], Meta(max_length=MAX_PROGRAMS)] = []  # of a snapshot
    values: Annotated[list[ValueArray], Meta(max_length=MAX_MAPS)] = []
    thunks: Annotated[list[Code], Meta(max_length=256)] = []
    packet: Hex = ""
    # Of a user's packet and maps' contents: "withheld", "kept" or "for replay". Empty without any.
    user_data: str = ""
    fresh_packet: bool = False  # runs change the packet or the context, so each gets them anew
    context: Annotated[list[ContextField], Meta(max_length=64)] | None = None  # None: all are 0
    entries: Annotated[list[Entry], Meta(max_length=MAX_CASES)] = []
    deltas: Annotated[list[Delta], Meta(max_length=MAX_CASES)] = []

    def __post_init__(self) -> None:
        for array in self.arrays:
            _check_indices(array.slots.values(), len(self.programs), "a slot names program")
            if max(array.slots, default=-1) >= array.max_entries:
                raise ValueError(f"a slot lies past the end of an array of {array.max_entries}")
        programs = (n for entry in self.entries for n in (entry.program, *(entry.cut or ())))
        _check_indices(programs, len(self.programs), "an entry names program")
        operands = (index for delta in self.deltas for index in (delta.a, delta.b))
        _check_indices(operands, len(self.entries), "a delta names entry")

    @property
    def name(self) -> str:
        """Unique among the graphs of one run."""
        parts = "/".join(filter(None, (self.test, self.variant, self.key)))
        return f"{parts} ({self.prog_type})"

    @property
    def title(self) -> str:
        """The shortest name that a reader needs."""
        own = "/".join(filter(None, (self.variant, self.key)))
        return own if self.variant or self.test == COST_TEST else f"{self.test}/{own}".rstrip("/")

    @property
    def functions(self) -> list[Function]:
        return [function for program in self.programs for function in program.functions]

    @property
    def has_code(self) -> bool:
        return bool(self.programs) and all(function.code for function in self.functions)

    def case_of(self, figured: Figured) -> Case:
        return Case(
            self.test, self.prog_type, figured.variant, figured.key, figured.length, figured.metric
        )
