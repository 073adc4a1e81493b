# SPDX-License-Identifier: GPL-2.0
"""Programs that tail calls join, as a results file keeps them. helpers/graph.c writes these."""

import bisect
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from tailcost.results import bpf
from tailcost.results.case import COST_TEST, Case
from tailcost.results.fields import U32, Address, Hex, Record

MAX_PROGRAMS = 4096
MAX_FUNCTIONS = 256  # of one program: the kernel's BPF_MAX_SUBPROGS
MAX_MAPS = 4096
MAX_CASES = 256
MAX_SITES = 1 << 20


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


class CodeReference(Struct, frozen=True, omit_defaults=True):
    """A place in a function's machine code that holds a kernel address."""

    kind: Literal["map", "value", "code", "data", "blinded"]
    offset: U32 = 0
    size: Annotated[int, Meta(ge=0, le=64)] = 0  # of the instructions that hold it
    addr: Address | None = None
    map: U32 = 0  # its id, for a map or a value
    value: U32 = 0  # the offset into that map's values

    @property
    def address(self) -> int:
        return int(self.addr or "0", 16)


class Function(Code, frozen=True):
    insns: Hex = ""  # BPF, little-endian; of a loaded program, as the verifier left it
    lines: tuple[SourceLine, ...] = ()
    prologue_end: U32 = 0  # in bytes
    references: tuple[CodeReference, ...] = ()

    @property
    def bpf_insns(self) -> list[bpf.BpfInsn]:
        return bpf.decode(bytes.fromhex(self.insns))

    def line_at(self, insn: int) -> SourceLine | None:
        """Return the source line that BTF gives an instruction."""
        after = bisect.bisect_right(self.lines, insn, key=lambda line: line.insn)
        return self.lines[after - 1] if after and self.lines[after - 1].line else None


class Site(Struct, frozen=True, kw_only=True):
    """One tail call. Its offsets are in bytes from the function's start, and 0 if not known."""

    program: U32 = 0  # an index into the graph's programs
    function: U32 = 0  # an index into that program's functions
    insn: U32 = 0  # the BPF instruction, counted from the function's start
    jump: str
    start: U32 = 0  # of its first check
    end: U32 = 0  # just past its jump
    miss: U32 = 0  # where the function goes on if no call is made
    target: Address | None = None  # of a direct jump, or the thunk; None for an empty slot
    entry: U32 | None = None  # the offset that an indirect jump adds to the next program

    @property
    def destination(self) -> int | None:
        """Where a direct jump leads, which is 0 if its slot is empty. None for any other jump."""
        return int(self.target or "0", 16) if self.jump == "direct" else None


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


class Entry(Case, frozen=True, kw_only=True):
    """A way into the graph that the test times."""

    program: U32
    result: U32  # the return value that proves that a run did its work
    headline: bool = False
    makes_no_call: bool = False
    cut: tuple[U32, U32] | None = None  # for this entry, a program and the one that replaces it


class Delta(Case, frozen=True, kw_only=True):
    """A figure that follows from two entries, load by load: (a - b) / divisor."""

    a: U32
    b: U32
    divisor: Annotated[int, Meta(ge=1, lt=1 << 32)]
    headline: bool = False


def _check_indices(indices: Iterable[int], count: int, complaint: str) -> None:
    if (highest := max(indices, default=-1)) >= count:
        raise ValueError(f"{complaint} {highest}, and the graph has {count}")


class Graph(Record, tag="graph", kw_only=True):
    test: str
    prog_type: str
    programs: Annotated[list[Program], Meta(max_length=MAX_PROGRAMS)]
    variant: str = ""
    key: str = ""
    arch: str = "x86_64"  # of its machine code, as uname -m has it
    sites: Annotated[list[Site], Meta(max_length=MAX_SITES)] = []  # in the order of the code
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
    fast_loads_only: bool = False  # some placements make it far slower, and those are left out
    context: Annotated[list[ContextField], Meta(max_length=64)] | None = None  # None: all are 0
    entries: Annotated[list[Entry], Meta(max_length=MAX_CASES)] = []
    deltas: Annotated[list[Delta], Meta(max_length=MAX_CASES)] = []

    def __post_init__(self) -> None:
        for array in self.arrays:
            _check_indices(array.slots.values(), len(self.programs), "a slot names program")
            if max(array.slots, default=-1) >= array.max_entries:
                raise ValueError(f"a slot lies past the end of an array of {array.max_entries}")
        _check_indices((s.program for s in self.sites), len(self.programs), "a site names program")
        for site in self.sites:
            functions = self.programs[site.program].functions
            _check_indices([site.function], len(functions), "a site names function")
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

    def case_of(self, timed: Case) -> Case:
        """The whole case of one of its entries or deltas."""
        return structs.replace(timed.fields, test=self.test, prog_type=self.prog_type)
