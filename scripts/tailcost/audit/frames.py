# SPDX-License-Identifier: GPL-2.0
"""The frames below a subprogram that makes a tail call: check_max_stack_depth_subprog()."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tailcost.audit import digraph
from tailcost.audit.code import Body
from tailcost.audit.flow.walk import Walk
from tailcost.results import bpf

LIMIT = 256
_SPILL, _FILL = 0x7B, 0x79  # 8 bytes

Chain = tuple[tuple[int, int], ...]  # the callers, each with the bytes of its frame


def total(chain: Chain) -> int:
    return sum(size for _, size in chain)


@dataclass(frozen=True)
class Stack:
    """The deepest chain of calls to the function, by three measures."""

    function: int
    certain: Chain  # only what the verifier surely sees
    possible: Chain
    on_old_kernels: Chain

    @property
    def is_open(self) -> bool:
        return total(self.certain) < LIMIT <= total(self.possible)


def _rounded(depth: int) -> int:
    return -(-depth // 16) * 16


def _rounded_on_old_kernels(depth: int) -> int:
    """Before 682158ab532a ("bpf: Fix test verif_scale_strobemeta_subprogs failure"), in 6.9."""
    return -(-max(depth, 1) // 32) * 32


def _removable(body: Body) -> int:
    """The verifier may drop spills right around a call, which clang makes for bpf_fastcall."""
    offsets = set()
    for call, _ in body.find(bpf.JMP | bpf.CALL):
        for distance in range(1, min(call + 1, len(body) - call, 7)):
            spill, fill = body.insn(call - distance), body.insn(call + distance)
            if spill[:2] != (_SPILL, bpf.FP) or fill != (_FILL, spill.src, bpf.FP, spill.off, 0):
                break
            offsets.add(spill.off)
    return 8 * len(offsets)


def _deepest(bodies: Sequence[Body], size: Callable[[int], int]) -> dict[int, Chain]:
    """The verifier follows every call here, even one in dead code."""
    numbers = {body: number for number, body in enumerate(bodies)}
    edges = {numbers[body]: {numbers[each] for each in body.callees.values()} for body in bodies}
    chains: dict[int, Chain] = {0: ()}
    done = set()
    for caller in reversed(digraph.postorder(edges, [0])):
        done.add(caller)
        chain = (*chains[caller], (caller, size(caller)))
        for callee in edges[caller] - done:
            chains[callee] = max(chains.get(callee, chain), chain, key=total)
    return chains


def below_tail_calls(bodies: Sequence[Body], walk: Walk) -> list[Stack]:
    def surely(number: int) -> int:
        return _rounded(max(walk.certain_depths[number] - _removable(bodies[number]), 0))

    certain = _deepest(bodies, surely)
    possible = _deepest(bodies, lambda number: _rounded(walk.depths[number]))
    old = _deepest(bodies, lambda number: _rounded_on_old_kernels(walk.depths[number]))
    return [
        Stack(number, certain[number], possible[number], old[number])
        for number, body in enumerate(bodies)
        if number and body.tail_calls
    ]
