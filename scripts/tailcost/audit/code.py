# SPDX-License-Identifier: GPL-2.0
"""A function's instructions and what they refer to, from an object file or from the kernel."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tailcost.audit.flow.values import Value
from tailcost.results import bpf
from tailcost.results.graph import Function, SourceLine


class DamagedError(Exception):
    """The input cannot be audited. The message says why, and leaves the file's name out."""


class MapShape(NamedTuple):
    """Any map that code refers to. A size that is not known is 0."""

    name: str
    type: int = 0
    key_size: int = 0
    value_size: int = 0
    max_entries: int = 0
    flags: int = 0


MAP_TYPE_ARRAY, MAP_TYPE_PROG_ARRAY, MAP_TYPE_PERCPU_ARRAY = 2, 3, 6
F_RDONLY_PROG = 1 << 7


@dataclass(eq=False)
class Body:
    """Programs that call one function share its body. Instructions go by their index."""

    function: Function
    is_global: bool = False  # the verifier checks it once, for any arguments
    is_rewritten: bool = False  # by the verifier, so that a helper's number means nothing
    big_endian: bool = False
    operands: dict[int, Value] = field(default_factory=dict)  # that a relocation puts in
    callees: dict[int, "Body"] = field(default_factory=dict, repr=False)  # also callbacks
    kfuncs: dict[int, str] = field(default_factory=dict)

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
        """Without decoding the rest, which most functions never need."""
        opcodes, index = self.code[:: bpf.SIZE], -1
        while (index := opcodes.find(opcode, index + 1)) >= 0:
            yield index, self.insn(index)

    @cached_property
    def tail_calls(self) -> list[int]:
        return [index for index, insn in self.find(bpf.JMP | bpf.CALL) if insn.is_tail_call]

    def line(self, index: int) -> SourceLine | None:
        lines = self.function.lines
        after = bisect.bisect_right(lines, index, key=lambda line: line.insn)
        return lines[after - 1] if after else None
