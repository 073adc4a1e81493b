# SPDX-License-Identifier: GPL-2.0
"""Splits a function into basic blocks, orders them, and finds what each of them may still read.

The walk forgets registers and stack slots that nothing will read. That makes paths cheaper to
join, and lets more of them turn out equal.
"""

import itertools
from dataclasses import dataclass

from tailcost.audit import digraph
from tailcost.audit.code import Body, UnusableError
from tailcost.audit.flow.stack import MAX_DEPTH, WORD
from tailcost.audit.flow.values import Ptr
from tailcost.results import bpf

ARGUMENTS, CLOBBERED = 0b111110, 0b111111
MAX_LOOK_AHEAD = 64
GOTOX = bpf.JMP | bpf.JA | bpf.X


@dataclass(slots=True)
class Block:
    start: int
    end: int
    successors: list[int]
    rank: int = 0  # in the order of visits: a loop comes before all that follows it
    live: int = 0  # a bit for each register, and then one for each word of the stack
    heads_loop: bool = False


def word_bit(offset: int) -> int:
    """Return the bit of Block.live for the stack word that holds this offset from r10."""
    return 1 << bpf.REGISTERS + ~offset // WORD if -MAX_DEPTH <= offset < 0 else 0


def _successors(body: Body, index: int, insn: bpf.BpfInsn) -> list[int] | None:
    """Return where a jump leads, or None for a helper's call, which does not end a block."""
    op = insn.code & 0xF0
    if op == bpf.CALL:
        return [index + 1] if index in body.callees else None
    if op == bpf.EXIT:
        return []
    if insn.code == GOTOX:
        tables = (value for value in body.operands.values() if isinstance(value, Ptr))
        # The kernel's dump does not show its jump tables.
        everywhere = range(len(body)) if body.is_rewritten else ()
        return sorted({target for table in tables for target in table.targets} or everywhere)
    if op == bpf.JA:
        return [index + 1 + (insn.imm if insn.code & 7 == bpf.JMP32 else insn.off)]
    return [index + 1 + insn.off, index + 1]


def _reads_and_writes(insn: bpf.BpfInsn) -> tuple[int, int]:
    group, op = insn.code & 7, insn.code & 0xF0
    dst, src = 1 << insn.dst, 1 << insn.src
    operand = src if insn.code & bpf.X else 0
    if group in (bpf.ALU, bpf.ALU64):
        return operand if op == bpf.MOV else dst if op == bpf.END else operand | dst, dst
    if group == bpf.LDX:
        return src | (word_bit(insn.off) if insn.src == bpf.FP else 0), dst
    if group == bpf.LD:
        return 0, dst if insn.code == bpf.LD_IMM64 else 0
    if group in (bpf.ST, bpf.STX):
        word = word_bit(insn.off) if insn.dst == bpf.FP else 0
        if insn.code & 0xE0 == bpf.ATOMIC:
            return dst | src | (word_bit(insn.off) if bpf.FP in (insn.dst, insn.src) else 0), 0
        return dst | (src if group == bpf.STX else 0), word if insn.size == WORD else 0
    if op == bpf.CALL:
        return ARGUMENTS, CLOBBERED
    return 1 if op == bpf.EXIT else dst | operand, 0


def next_use_of_r0(body: Body, start: int) -> bpf.BpfInsn | None:
    """Return the instruction that reads r0 before any writes it, in the straight code from here."""
    index = start
    for _ in range(MAX_LOOK_AHEAD):
        if not 0 <= index < len(body):
            break
        insn = body.insn(index)
        reads, writes = _reads_and_writes(insn)
        if insn.code == bpf.JMP | bpf.JA:
            index += insn.off
        elif insn.code & 7 in (bpf.JMP, bpf.JMP32) and insn.code & 0xF0 in (bpf.JA, bpf.JCOND):
            break
        elif reads & 1:
            return insn
        elif writes & 1 or insn.code & 7 in (bpf.JMP, bpf.JMP32) or insn.is_packet_load:
            break
        index += 1
    return None


def addressed_words(body: Body) -> int:
    """Return the bits of the stack words that a pointer other than r10 may read.

    Compilers take an address by "rX = r10; rX += offset", and keep their spills below all such
    variables. Should a pointer read a forgotten word after all, the walk claims nothing about it.
    """
    lowest = 0
    for index, insn in enumerate(body.insns):
        if insn.src == bpf.FP and insn.code & 7 in (bpf.ALU64, bpf.STX):
            add = bpf.ALU64 | bpf.ADD, insn.dst
            offsets = (each.imm for each in body.insns[index + 1 : index + 2] if each[:2] == add)
            lowest = min(lowest, next(offsets, -MAX_DEPTH))
    return sum(map(word_bit, range(-WORD, max(lowest, -MAX_DEPTH) - WORD, -WORD)))


def _find_live(body: Body, order: list[Block], blocks: dict[int, Block]) -> None:
    written, addressed = {}, addressed_words(body)
    predecessors: dict[int, list[Block]] = {block.start: [] for block in order}
    for block in order:
        block.live, writes = addressed, 0
        for insn in body.insns[block.start : block.end]:
            used, defined = _reads_and_writes(insn)
            block.live |= used & ~writes
            writes |= defined
        written[block.start] = writes
        for successor in block.successors:
            predecessors[successor].append(block)
    changed = list(order)
    while changed:
        block = changed.pop()
        for before in predecessors[block.start]:
            if more := block.live & ~written[before.start] & ~before.live:
                before.live |= more
                changed.append(before)


def split(body: Body) -> dict[int, Block]:
    """Return the blocks of a function, by the index of their first instruction."""
    ends, edges = {}, 0
    for index, insn in enumerate(body.insns):
        if insn.code & 7 in (bpf.JMP, bpf.JMP32):
            if (successors := _successors(body, index, insn)) is None:
                continue
            ends[index + 1] = successors
            edges += len(successors)
            if edges > 64 * len(body):
                raise UnusableError(f"{body.name} has too many indirect jumps")
    targets = {target for successors in ends.values() for target in successors}
    if not all(0 <= target <= len(body) for target in targets):
        raise UnusableError(f"a jump leaves the function {body.name}")
    starts = sorted({0, len(body)} | targets | ends.keys())
    listed = [Block(start, end, ends.get(end, [end])) for start, end in itertools.pairwise(starts)]
    # Code may end in a call that does not return. The last block is empty, and ends that path.
    listed.append(Block(len(body), len(body), []))
    blocks = {block.start: block for block in listed}

    numbers = {start: number for number, start in enumerate(starts)}
    graph = [[numbers[start] for start in dict.fromkeys(block.successors)] for block in listed]
    order = [listed[number] for number in digraph.in_order(graph, [0])]
    for rank, block in enumerate(order):
        block.rank = rank
    for block in order:
        for successor in block.successors:
            blocks[successor].heads_loop |= blocks[successor].rank <= block.rank
    _find_live(body, order, blocks)
    return blocks
