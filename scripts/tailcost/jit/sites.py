# SPDX-License-Identifier: GPL-2.0
"""The tail calls of a loaded graph, and the jump that the JIT made of each."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tailcost.jit import x86
from tailcost.jit.x86 import Insn
from tailcost.results.graph import Function, Graph, Program

BPF_INSN = struct.Struct("<BBhi")  # opcode, registers, offset, immediate
BPF_CALL, TAIL_CALL = 0x85, 12
LIMITS = (32, 33)  # MAX_TAIL_CALL_CNT, before and after ebf7f6f0a6cd (5.17)


@dataclass(frozen=True)
class Site:
    """One tail call."""

    program: str
    function: str
    offset: int  # in BPF instructions, from the function's start
    jump: str
    map: str = ""
    keys: tuple[int, ...] = ()  # empty if they are not known
    why: str = ""
    destination: int | None = None  # of a direct jump in machine code; 0 if its slot is empty


@dataclass(frozen=True)
class Emitted:
    """A tail call in machine code, from the check of the counter to the jump."""

    jump: str
    insns: Sequence[Insn]

    @property
    def destination(self) -> int | None:
        if self.jump != "direct":
            return None
        return [insn for insn in self.insns if insn.mnemonic != "int3"][-1].target or 0


def _jump(insns: Sequence[Insn], function: Function, graph: Graph) -> str | None:
    """None if this is no tail call, but the program's own comparison with the limit."""
    mnemonics = [insn.mnemonic for insn in insns if insn.mnemonic != "int3"]
    if not mnemonics or ("leave" in mnemonics and mnemonics[-1] != "nop"):
        return None
    last = [insn for insn in insns if insn.mnemonic != "int3"][-1]
    if last.mnemonic == "ret":
        return "retpoline" if "pause" in mnemonics else None
    if last.mnemonic == "nop":  # an empty slot
        return "direct" if len(last.code) == 5 else None
    if not last.mnemonic.endswith("jmp"):
        return None
    if last.target is None:
        return "lfence" if mnemonics[-2:-1] == ["lfence"] else "plain"
    if thunk := next((each for each in graph.thunks if each.start == last.target), None):
        return "its" if "_its_" in thunk.name else "retpoline"
    # A program may call itself, and then enters its own prologue.
    inside = last.target in range(function.start, function.end)
    if inside and last.target >= function.start + 20:
        return None
    reads_slot = any(insn.memory and insn.memory.index for insn in insns)
    return "unknown" if reads_slot else "direct"


def _up_to_the_jump(insns: Sequence[Insn]) -> Sequence[Insn]:
    """A short jump right behind a direct one only leads past code that stands out of line."""
    match [(insn.mnemonic, len(insn.code)) for insn in insns[-2:]]:
        case [("jmp" | "nop", 5), ("jmp", 2)]:
            return insns[:-1]
    return insns


def emitted(function: Function, graph: Graph) -> list[Emitted]:
    """Every shape of the JIT compares the counter with the limit, and jumps past the call."""
    insns = x86.decode(function)
    index = {insn.address: number for number, insn in enumerate(insns)}
    found: dict[int, Emitted] = {}
    for number, (compare, branch) in enumerate(itertools.pairwise(insns)):
        if compare.immediate not in LIMITS or compare.mnemonic != "cmp":
            continue
        end = index.get(branch.target or 0, 0)
        call = _up_to_the_jump(insns[number:end])
        if branch.mnemonic in {"ja", "jae"} and (jump := _jump(call[2:], function, graph)):
            found[end] = Emitted(jump, call)
    return list(found.values())


def _offsets(function: Function) -> list[int]:
    data = bytes.fromhex(function.insns)
    insns = BPF_INSN.iter_unpack(data[: len(data) - len(data) % BPF_INSN.size])
    return [
        offset
        for offset, (opcode, registers, _, immediate) in enumerate(insns)
        if (opcode, registers >> 4, immediate) == (BPF_CALL, 0, TAIL_CALL)
    ]


def of_program(program: Program, graph: Graph) -> Iterator[Site]:
    """The JIT keeps the order of the instructions, so the n-th call is the n-th jump."""
    for function in program.functions:
        offsets = _offsets(function)
        jumps = emitted(function, graph) if offsets else []
        if len(jumps) != len(offsets):
            unread = Emitted("interpreted" if graph.jump == "interpreted" else "unknown", ())
            jumps = [unread] * len(offsets)
        for offset, each in zip(offsets, jumps, strict=True):
            yield Site(program.name, function.name, offset, each.jump, destination=each.destination)


def of_graph(graph: Graph) -> list[Site]:
    return [site for program in graph.programs for site in of_program(program, graph)]
