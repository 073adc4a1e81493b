# SPDX-License-Identifier: GPL-2.0
"""Turns a graph into a plan that the runner can place anywhere."""

import itertools
import re
from collections.abc import Iterator

from tailcost.jit import x86, x86_flow
from tailcost.jit.listing import why_missing
from tailcost.jit.x86 import Insn
from tailcost.jit.x86_flow import Step
from tailcost.replay import stand_ins, vet
from tailcost.replay.allocator import allocator_of
from tailcost.replay.pieces import PAGE_SIZE, Allocator, Kind, Piece, Plan, Reloc
from tailcost.replay.stand_ins import Pointer, StandIns
from tailcost.replay.vet import BrokenError, CannotReplayError
from tailcost.results.graph import Code, Graph

MAX_CODE = 1 << 20  # bytes in one graph
MAX_THUNKS = 16
REGISTERS = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi")
RETURN_THUNK = re.compile(r"return_thunk|return_skl|safe_ret")


def _stand_in(thunk: Code) -> Code:
    """Make the usual code of a thunk whose own bytes could not be read, or cannot run here."""
    register = thunk.name.rpartition("_")[2]
    if RETURN_THUNK.search(thunk.name):
        return Code(thunk.addr, "c3", thunk.name)
    if register not in REGISTERS:
        raise CannotReplayError(f"{thunk.name} could not be read, and has no stand-in")
    number = REGISTERS.index(register)
    jump = f"ff{0xE0 + number:02x}"
    # call 1f; int3; 1: mov [rsp], register; ret
    retpoline = f"e801000000cc4889{0x04 + 8 * number:02x}24c3"
    return Code(thunk.addr, jump if "_its_" in thunk.name else retpoline, thunk.name)


def _runs_here(thunk: Code) -> bool:
    """Whether a thunk can run in user space. That of call depth tracking uses per-CPU data."""
    try:
        vet.check_instructions(x86.decode_thunk(thunk))
    except CannotReplayError:
        return False
    return True


class Linker:
    """Makes a piece of each function, and then of each thunk that the code turns out to need."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.codes: list[Code] = []
        self.insns: list[list[Insn]] = []
        self.places: dict[int, tuple[int, int]] = {}  # from an address to a piece and an offset
        self.pages: dict[int, int] = {}  # thunks that share one in the kernel do so here
        self.remarks: list[str] = []
        self.nr_functions = len(graph.functions)
        for function in graph.functions:
            self._add(function, x86.decode(function))

    def _add(self, code: Code, insns: list[Insn]) -> None:
        vet.check_instructions(insns)
        if code.addr:
            self.places |= {i.address: (len(self.codes), i.address - code.start) for i in insns}
        self.codes.append(code)
        self.insns.append(insns)

    def _add_thunk(self, thunk: Code, *, matters: bool) -> None:
        if not thunk.code or (RETURN_THUNK.search(thunk.name) and not _runs_here(thunk)):
            problem = "cannot run here" if thunk.code else "could not be read"
            if matters:
                self.remarks.append(f"{thunk.name} {problem}, so a stand-in was replayed.")
            thunk = _stand_in(thunk)
        insns = x86.decode_thunk(thunk)
        self._add(Code(thunk.addr, b"".join(i.code for i in insns).hex(), thunk.name), insns)

    def _follow(self, branch: Insn, *, in_thunk: bool) -> tuple[int, int]:
        """The piece that a branch leads to, and the offset in it."""
        target = branch.target or 0
        if len(branch.code) < 5:
            raise BrokenError("it jumps outside its images")
        if target in self.places:
            return self.places[target]
        if branch.mnemonic == "call" and not in_thunk:
            raise CannotReplayError("it calls a helper or another kernel function")
        thunk = next((t for t in self.graph.thunks if t.addr and t.start == target), None)
        if not thunk or len(self.codes) == self.nr_functions + MAX_THUNKS:
            if in_thunk or self.graph.jump == "unknown":
                raise CannotReplayError("it jumps to kernel code that was not captured")
            raise BrokenError("it jumps outside its images")
        # Without subprograms a run returns once, which cancels in every difference.
        returns_once = self.nr_functions == len(self.graph.programs)
        is_exit = not in_thunk and RETURN_THUNK.search(thunk.name)
        self._add_thunk(thunk, matters=not (is_exit and returns_once))
        return len(self.codes) - 1, 0

    def piece(self, number: int) -> Piece:
        """Make a piece, in which each branch that leaves it is a relocation and holds zeroes."""
        code, in_thunk = self.codes[number], number >= self.nr_functions
        piece = Piece(Kind.THUNK if in_thunk else Kind.FUNCTION, bytearray.fromhex(code.code))
        if in_thunk:
            page, offset = divmod(code.start, PAGE_SIZE)
            piece.place = self.pages.setdefault(page, len(self.pages)) * PAGE_SIZE + offset
        inside = range(code.start, code.end)
        for insn in self.insns[number]:
            if insn.target is not None and insn.target not in inside:
                at = insn.end - code.start - 4
                target = self._follow(insn, in_thunk=in_thunk)
                piece.relocs.append(Reloc(at, *target, absolute=False))
                piece.code[at : at + 4] = bytes(4)
        return piece

    def steps(self, pointers: dict[int, Pointer]) -> Iterator[Step]:
        """Trace all the code. A subprogram is taken to get the arguments of its first call."""
        kinds = {address: pointer.kind for address, pointer in pointers.items()}
        for program in self.graph.programs:
            on_entry = {program.functions[0].start: x86_flow.ON_ENTRY}
            for function in program.functions:
                holds = on_entry.get(function.start, {})
                for step in x86_flow.trace(x86.decode(function), holds, kinds):
                    if step.insn.mnemonic == "call":
                        arguments = {r: v for r, v in step.holds.items() if r in x86_flow.ARGUMENTS}
                        on_entry.setdefault(step.insn.target or 0, arguments)
                    yield step
        for insns in self.insns[self.nr_functions :]:
            yield from x86_flow.trace(insns, {}, dict.fromkeys(kinds, x86_flow.Value.KERNEL))


def _check_shape(graph: Graph) -> None:
    if graph.arch != "x86_64":
        raise CannotReplayError(f"replay runs only x86-64 code, and this is {graph.arch}")
    if graph.user_data == "withheld":
        raise CannotReplayError(
            "it needs your packet and maps' contents, which results leave out so that they can be "
            "shared. Measure again with --keep-data"
        )
    if not any(function.code for function in graph.functions):
        raise CannotReplayError(why_missing(graph))
    if not graph.has_code or not graph.entries:
        raise BrokenError("some of its programs are missing")
    copies = 1 + sum(bool(entry.cut) for entry in graph.entries)
    size = sum(len(function.code) // 2 for function in graph.functions)
    if size > MAX_CODE or copies * size > 8 * MAX_CODE:
        raise CannotReplayError(f"its code is over {MAX_CODE >> 20} MiB, the limit for replay")


def prepare(graph: Graph, allocator: Allocator | None = None) -> tuple[Plan, list[str]]:
    """Return the plan, and a remark for each thunk that was replaced. Or raise, if it is unfit."""
    _check_shape(graph)
    linker = Linker(graph)
    pieces: list[Piece] = []
    while len(pieces) < len(linker.codes):
        pieces.append(linker.piece(len(pieces)))

    pointers = stand_ins.pointers(graph)
    layout = vet.check_accesses(linker.steps(pointers), graph.context)
    mains = [0, *itertools.accumulate(len(program.functions) for program in graph.programs)]
    data = StandIns(graph, layout, pieces, mains)
    for number, function in enumerate(graph.functions):
        for insn in linker.insns[number]:
            if (address := insn.kernel_pointer) and pointers[address].map:
                at = insn.end - function.start - 8
                place = data.place_of(pointers[address])
                pieces[number].relocs.append(Reloc(at, *place, absolute=True))
                pieces[number].code[at : at + 8] = bytes(8)

    entries = [(mains[entry.program], entry.result) for entry in graph.entries]
    allocator = allocator or allocator_of([graph])
    ready = Plan(allocator, pieces, data.context(), entries, graph.fresh_packet)
    # A long ruleset only just fits the op cache. On Zen 3, a fence after each run makes nine loads
    # in ten slow, against two in the kernel. And such a run is too long to hide behind another.
    ready.no_fence = graph.fast_loads_only
    for number, entry in enumerate(graph.entries):
        if entry.cut:
            ready.add_cut(number, *(mains[program] for program in entry.cut))
    return ready, linker.remarks
