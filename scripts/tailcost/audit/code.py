# SPDX-License-Identifier: GPL-2.0
"""A function's instructions and what they refer to, from an object file or from the kernel."""

import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tailcost.audit.flow.values import Maps, Value
from tailcost.errors import TailcostError
from tailcost.results import bpf
from tailcost.results.graph import MAX_FUNCTIONS, Function, SourceLine


class UnusableError(Exception):
    """The input cannot be audited. The message says why, and leaves the file's name out."""


@contextmanager
def blaming(name: object) -> Iterator[None]:
    """Turn an UnusableError into an error for the user, which names the input."""
    try:
        yield
    except UnusableError as error:
        raise TailcostError(f"cannot audit {name}: {error}.") from error


class MapShape(NamedTuple):
    """The definition of any map that code refers to. A size that is not known is 0."""

    name: str
    type: int = 0
    key_size: int = 0
    value_size: int = 0
    max_entries: int = 0
    flags: int = 0


MAP_TYPE_ARRAY, MAP_TYPE_PROG_ARRAY, MAP_TYPE_PERCPU_ARRAY = 2, 3, 6
CGROUP_STORAGE_TYPES = (19, 21)  # the shared one, and the per-CPU one
F_RDONLY_PROG = 1 << 7
MAX_LINES_BACK = 32
_NO_FALL_THROUGH = (bpf.JMP | bpf.JA, bpf.JMP32 | bpf.JA, bpf.JMP | bpf.EXIT)


class Signature(NamedTuple):
    """What BTF says of a function. The defaults are for one that it does not describe."""

    name: str = ""
    is_global: bool = False  # the verifier checks it once, for any arguments
    returns_integer: bool = True
    argument_count: int = 0


@dataclass(eq=False)
class Body:
    """The code of one function, which all programs that call it share.

    An instruction is named by its index, from the function's start.
    """

    function: Function
    signature: Signature = field(default_factory=Signature)
    is_rewritten: bool = False  # by the verifier, so that a helper's number means nothing
    big_endian: bool = False
    operands: dict[int, Value] = field(default_factory=dict)  # that a relocation puts in
    callees: dict[int, "Body"] = field(default_factory=dict, repr=False)  # also callbacks
    kfuncs: dict[int, Signature] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.function.name

    @cached_property
    def code(self) -> bytes:
        return bytes.fromhex(self.function.insns)

    @cached_property
    def insns(self) -> list[bpf.BpfInsn]:
        return bpf.decode(self.code)

    def __len__(self) -> int:
        return len(self.code) // bpf.SIZE

    def insn(self, index: int) -> bpf.BpfInsn:
        return bpf.decode(self.code[index * bpf.SIZE : (index + 1) * bpf.SIZE])[0]

    def find(self, opcode: int) -> Iterator[tuple[int, bpf.BpfInsn]]:
        """Yield the instructions with this opcode. Most functions never need the rest decoded."""
        opcodes, index = self.code[:: bpf.SIZE], -1
        while (index := opcodes.find(opcode, index + 1)) >= 0:
            yield index, self.insn(index)

    @cached_property
    def helper_calls(self) -> dict[int, list[int]]:
        """The instructions that call each helper."""
        found: dict[int, list[int]] = {}
        for index, insn in self.find(bpf.JMP | bpf.CALL):
            if not insn.src:
                found.setdefault(insn.imm, []).append(index)
        return found

    @property
    def tail_calls(self) -> list[int]:
        return self.helper_calls.get(bpf.FUNC_TAIL_CALL, [])

    def with_callees(self) -> "list[Body]":
        """Return this function, and then all that it calls or passes on, directly or not."""
        found = [self]
        for body in found:
            found += set(body.callees.values()).difference(found)
            if len(found) > MAX_FUNCTIONS:
                limit = f"the kernel's {MAX_FUNCTIONS} functions"
                raise UnusableError(f"{self.name} has more than {limit}")
        return found

    @cached_property
    def used_maps(self) -> set[int]:
        return {n for each in self.operands.values() if isinstance(each, Maps) for n in each.ids}

    @cached_property
    def jumps(self) -> dict[int, int]:
        """For each instruction that a jump leads to, one such jump. Jump tables are left out."""
        found: dict[int, int] = {}
        for opcode in sorted(set(self.code[:: bpf.SIZE])):
            if opcode & 7 in (bpf.JMP, bpf.JMP32) and opcode & 0xF0 not in (bpf.CALL, bpf.EXIT):
                is_long = opcode == bpf.JMP32 | bpf.JA
                found |= {n + 1 + (j.imm if is_long else j.off): n for n, j in self.find(opcode)}
        return found

    def lines_before(self, index: int) -> Iterator[SourceLine]:
        """Yield the source line of an instruction, and then those of the code that leads to it.

        Code that the compiler merged from several lines has the line 0, which is skipped.
        """
        lines = self.function.lines
        for _ in range(MAX_LINES_BACK):
            if not (after := bisect.bisect_right(lines, index, key=lambda line: line.insn)):
                return
            if (line := lines[after - 1]).line:
                yield line
            index = line.insn - 1
            if 0 <= index < len(self) and self.insn(index).code in _NO_FALL_THROUGH:
                index = self.jumps.get(line.insn, index)

    def line(self, index: int) -> SourceLine | None:
        return next(self.lines_before(index), None)


Instruction = tuple[Body, int]  # a function, and an index into it
