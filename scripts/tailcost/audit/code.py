# SPDX-License-Identifier: GPL-2.0
"""A function's instructions and what they refer to, from an object file or from the kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tailcost.audit.flow.values import Maps, Value
from tailcost.errors import TailcostError
from tailcost.results import bpf
from tailcost.results.graph import MAX_FUNCTIONS, Function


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


Instruction = tuple[Body, int]  # a function, and an index into it
