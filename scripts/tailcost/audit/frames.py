# SPDX-License-Identifier: GPL-2.0
"""Adds up stack frames along chains of calls, as check_max_stack_depth_subprog() does."""

from collections.abc import Sequence

from tailcost.audit import digraph
from tailcost.audit.code import Body
from tailcost.audit.flow.walk import Coverage
from tailcost.results import bpf

_SPILL, _FILL = 0x7B, 0x79  # of 8 bytes

# Functions from the main one on, each by its number in the program, with the bytes of its frame.
CallChain = tuple[tuple[int, int], ...]


def total(chain: CallChain) -> int:
    return sum(size for _, size in chain)


def _rounded(depth: int, unit: int) -> int:
    """Round a frame up. The kernels that round to 32 bytes count that for an empty frame too."""
    return -(-max(depth, unit == 32) // unit) * unit


def _removable(body: Body) -> int:
    """Count the bytes of spills right around a call. The verifier may drop them: bpf_fastcall."""
    offsets = set()
    for call, _ in body.find(bpf.JMP | bpf.CALL):
        for distance in range(1, min(call + 1, len(body) - call, 7)):
            spill, fill = body.insn(call - distance), body.insn(call + distance)
            if spill[:2] != (_SPILL, bpf.FP) or fill != (_FILL, spill.src, bpf.FP, spill.off, 0):
                break
            offsets.add(spill.off)
    return 8 * len(offsets)


def deepest(
    bodies: Sequence[Body], coverage: Coverage, unit: int, *, surely: bool
) -> dict[int, CallChain]:
    """Return the chain with the most stack that ends in each function.

    The verifier follows every call here, even one in dead code. "surely" counts only what it
    cannot miss, and so no callbacks: that of a timer starts on a stack of its own.
    """
    numbers = {body: number for number, body in enumerate(bodies)}
    graph = [
        {numbers[to] for at, to in body.callees.items() if not (surely and at in body.operands)}
        for body in bodies
    ]
    below: dict[int, CallChain] = {0: ()}
    chains: dict[int, CallChain] = {}
    for function in digraph.in_order(graph, [0]):
        depth = coverage.depths[function]
        if surely:
            depth = coverage.certain_depths[function] - _removable(bodies[function])
        chain = chains[function] = (*below[function], (function, _rounded(depth, unit)))
        for callee in graph[function]:
            below[callee] = max(below.get(callee, chain), chain, key=total)
    return chains
