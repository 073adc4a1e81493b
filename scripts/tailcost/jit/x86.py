# SPDX-License-Identifier: GPL-2.0
"""Decodes x86-64 code with Capstone, and keeps the details that the other modules need."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import capstone

from tailcost.results.graph import Code

MASK = (1 << 64) - 1
KERNEL_SPACE = 0xFF00 << 48
BRANCHES = frozenset(("jump", "call", "branch_relative"))

_LEGACY = {
    name: f"r{word}"
    for word in ("ax", "bx", "cx", "dx", "si", "di", "bp", "sp")
    for name in (f"e{word}", word, f"{word.removesuffix('x')}l")
}


@dataclass(frozen=True)
class Memory:
    segment: str
    base: str
    index: str
    offset: int
    size: int


class Insn(NamedTuple):
    address: int
    code: bytes
    mnemonic: str  # ".byte" where Capstone knows no instruction
    operands: str
    groups: frozenset[str] = frozenset()
    reads: frozenset[str] = frozenset()  # registers, by their 64-bit names
    writes: frozenset[str] = frozenset()
    memory: Memory | None = None  # only if it is accessed, so not for nop or lea
    immediate: int | None = None

    @property
    def end(self) -> int:
        return self.address + len(self.code)

    @property
    def is_branch(self) -> bool:
        return not self.groups.isdisjoint(BRANCHES)

    @property
    def is_conditional(self) -> bool:
        return self.is_branch and self.mnemonic.split()[-1] not in {"jmp", "call"}

    @property
    def target(self) -> int | None:
        return self.immediate if self.is_branch else None

    @property
    def kernel_pointer(self) -> int | None:
        """The number that a movabs loads, if it is in the kernel's range, as a map's address is."""
        is_pointer = self.mnemonic == "movabs" and (self.immediate or 0) >= KERNEL_SPACE
        return self.immediate if is_pointer else None


@cache
def _engine() -> Any:
    engine = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    engine.detail = engine.skipdata = True
    return engine


def _full_name(name: str | None) -> str:
    name = name or ""
    return name.rstrip("dwb") if name[1:2].isdigit() else _LEGACY.get(name, name)


def _convert(raw: Any) -> Insn:
    basics = raw.address, bytes(raw.bytes), raw.mnemonic, raw.op_str
    if not raw.id:
        return Insn(*basics)
    memory = immediate = None
    for operand in raw.operands:
        if operand.type == capstone.CS_OP_IMM:
            immediate = operand.imm & MASK
        elif operand.type == capstone.CS_OP_MEM and raw.mnemonic not in {"nop", "lea"}:
            at = operand.mem
            segment, base, index = (raw.reg_name(r) or "" for r in (at.segment, at.base, at.index))
            memory = Memory(segment, base, index, at.disp, operand.size)
    reads, writes = (frozenset(_full_name(raw.reg_name(r)) for r in s) for s in raw.regs_access())
    groups = frozenset(map(raw.group_name, raw.groups))
    return Insn(*basics, groups, reads, writes, memory, immediate)


@lru_cache(maxsize=1 << 16)
def _at_zero(code: bytes) -> Insn:
    """Decode one instruction as if at address 0, so that the slow details can be cached."""
    raw = next(_engine().disasm(code, 0))
    return _convert(raw) if raw.size == len(code) else Insn(0, code, ".byte", "")


@lru_cache(maxsize=4096)
def _decode(start: int, text: str) -> tuple[Insn, ...]:
    data, insns = bytes.fromhex(text), []
    at = 0
    for _, size, _, operands in _engine().disasm_lite(data, start):
        _, code, mnemonic, _, groups, reads, writes, memory, immediate = _at_zero(
            data[at : at + size]
        )
        if immediate is not None and not groups.isdisjoint(BRANCHES):
            immediate = (immediate + start + at) & MASK
        insns.append(
            Insn(start + at, code, mnemonic, operands, groups, reads, writes, memory, immediate)
        )
        at += size
    return tuple(insns)


def decode(code: Code) -> list[Insn]:
    """Decode all of the code. Bytes that are no instruction become ".byte"."""
    return list(_decode(code.start, code.code))


def decode_thunk(thunk: Code) -> list[Insn]:
    """Decode a thunk as far as it can run. It is captured with whatever follows it."""
    kept, reach = [], thunk.start
    for insn in decode(thunk):
        kept.append(insn)
        if insn.target and insn.target in range(thunk.start, thunk.end) and insn.mnemonic != "jmp":
            reach = max(reach, insn.target)
        if insn.mnemonic in {"jmp", "ret", "ud2", "int3"} and insn.end > reach:
            break
    return kept
