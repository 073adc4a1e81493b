# SPDX-License-Identifier: GPL-2.0
"""Decodes BPF instructions. Constants have their names from <linux/bpf.h>, less the prefix."""

import struct
from typing import NamedTuple

SIZE = 8
U32, U64 = (1 << 32) - 1, (1 << 64) - 1

LD, LDX, ST, STX, ALU, JMP, JMP32, ALU64 = range(8)
ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, NEG, MOD, XOR, MOV, ARSH, END = range(0, 0xE0, 0x10)
JA, JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, CALL, EXIT = range(0, 0xA0, 0x10)
JLT, JLE, JSLT, JSLE, JCOND = range(0xA0, 0xF0, 0x10)
JCLEAR = 0xF0  # no instruction: the opposite of JSET
X = 0x08
MEM, MEMSX, ATOMIC = 0x60, 0x80, 0xC0
FETCH, CMPXCHG, LOAD_ACQ, STORE_REL = 0x01, 0xF1, 0x100, 0x110
LD_IMM64 = 0x18
PSEUDO_MAP_FD, PSEUDO_MAP_VALUE, PSEUDO_FUNC = 1, 2, 4
PSEUDO_CALL = 1
FUNC_TAIL_CALL = 12

FP = 10
REGISTERS = 16  # all that the field can name: the kernel's own rewrites use r11


class BpfInsn(NamedTuple):
    code: int
    dst: int
    src: int
    off: int
    imm: int

    @property
    def size(self) -> int:
        """The number of bytes that a load or a store moves."""
        return (4, 2, 1, 8)[self.code >> 3 & 3]

    @property
    def is_packet_load(self) -> bool:
        """Whether it is LD_ABS or LD_IND, which clobber r0 to r5 as a call does."""
        return self.code & 7 == LD and self.code not in (0, LD_IMM64)

    @property
    def is_tail_call(self) -> bool:
        return self.code == JMP | CALL and self.src == 0 and self.imm == FUNC_TAIL_CALL


def decode(code: bytes) -> list[BpfInsn]:
    """Decode little-endian code, and ignore a partial instruction at its end.

    The second half of a 64-bit load is an item of its own, so that a jump's offset counts items.
    """
    fields = struct.iter_unpack("<BBhi", code[: len(code) - len(code) % SIZE])
    return [BpfInsn(op, regs & 15, regs >> 4, off, imm) for op, regs, off, imm in fields]


def from_big_endian(code: bytes) -> bytes:
    return b"".join(
        struct.pack("<BBhi", op, regs >> 4 | regs << 4 & 0xF0, off, imm)
        for op, regs, off, imm in struct.iter_unpack(">BBhi", code)
    )


def signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> (bits - 1) << bits)


def compute(op: int, a: int, b: int, bits: int) -> int:
    """Return the result of an ALU operation on two unsigned operands of that width."""
    if op == ADD:
        result = a + b
    elif op == SUB:
        result = a - b
    elif op == MUL:
        result = a * b
    elif op == DIV:
        result = a // b if b else 0
    elif op == MOD:
        result = a % b if b else a
    elif op == OR:
        result = a | b
    elif op == AND:
        result = a & b
    elif op == XOR:
        result = a ^ b
    elif op == LSH:
        result = a << b % bits
    elif op == RSH:
        result = a >> b % bits
    else:
        result = signed(a, bits) >> b % bits
    return result & (1 << bits) - 1
