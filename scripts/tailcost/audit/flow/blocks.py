# SPDX-License-Identifier: GPL-2.0
"""A function's basic blocks, in the order to visit them, and the registers that each needs."""

import itertools
from dataclasses import dataclass

from tailcost.audit import digraph
from tailcost.audit.code import Body, DamagedError
from tailcost.audit.flow.values import Ptr
from tailcost.results import bpf

ARGUMENTS, CLOBBERED = 0b111110, 0b111111
GOTOX = bpf.JMP | bpf.JA | bpf.X


@dataclass(slots=True)
class Block:
    start: int
    end: int
    successors: list[int]
    rank: int = 0  # a loop comes before all that follows it
    live: int = 0  # a bit for each register
    heads_loop: bool = False


def _successors(body: Body, index: int, insn: bpf.BpfInsn) -> list[int] | None:
    """None if the instruction does not end a block. A call of a subprogram does."""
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
        return operand if op == bpf.MOV else operand | dst, dst
    if group == bpf.LDX:
        return src, dst
    if group == bpf.LD:
        return 0, dst if insn.code == bpf.LD_IMM64 else 0
    if group in (bpf.ST, bpf.STX):
        return dst | src, 0
    if op == bpf.CALL:
        return ARGUMENTS, CLOBBERED
    return 1 if op == bpf.EXIT else dst | operand, 0


def _find_live(body: Body, order: list[Block], blocks: dict[int, Block]) -> None:
    written = {}
    predecessors: dict[int, list[Block]] = {block.start: [] for block in order}
    for block in order:
        writes = 0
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
    """By their first instruction."""
    ends, edges = {}, 0
    for index, insn in enumerate(body.insns):
        if insn.code & 7 in (bpf.JMP, bpf.JMP32):
            if (successors := _successors(body, index, insn)) is None:
                continue
            ends[index + 1] = successors
            edges += len(successors)
            if edges > 64 * len(body):
                raise DamagedError(f"{body.name} has too many indirect jumps")
    targets = {target for successors in ends.values() for target in successors}
    if not all(0 <= target <= len(body) for target in targets):
        raise DamagedError(f"a jump leaves the function {body.name}")
    starts = sorted({0, len(body)} | targets | ends.keys())
    # Code may end in a call that does not return. The last block is empty, and ends that path.
    blocks = {len(body): Block(len(body), len(body), [])}
    for start, end in itertools.pairwise(starts):
        blocks[start] = Block(start, end, ends.get(end, [end]))

    graph = {start: block.successors for start, block in blocks.items()}
    order = [blocks[start] for group in digraph.components(graph, [0]) for start in group]
    for rank, block in enumerate(order):
        block.rank = rank
    for block in order:
        for successor in block.successors:
            blocks[successor].heads_loop |= blocks[successor].rank <= block.rank
    _find_live(body, order, blocks)
    return blocks
