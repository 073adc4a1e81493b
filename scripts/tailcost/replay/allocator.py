# SPDX-License-Identifier: GPL-2.0
"""Learns from captured addresses how a kernel places its JIT output."""

import itertools
import math
from collections.abc import Iterable, Sequence

from tailcost.replay.pieces import PAGE_SIZE, Allocator
from tailcost.results.graph import Graph

# As in bpf_jit_binary_pack_alloc(), and in scripts/replay/plan.c.
CHUNK, HEADER, LEAST_HOLE, ALIGN = 64, 8, 16, 4

# With CFI a type hash precedes each function, and is no part of the code that the kernel hands
# out: 4f9087f16651 ("x86/cfi,bpf: Fix BPF JIT call"), in 6.8. These are cfi_get_offset()'s values.
PREAMBLES = 0, 16, 5


def _starts(size: int, preamble: int) -> list[int]:
    """List the offsets in a chunk at which the kernel may start a function of this size."""
    image = ALIGN * math.ceil((preamble + size) / ALIGN)
    hole = min(LEAST_HOLE + -(HEADER + image + LEAST_HOLE) % CHUNK, CHUNK - HEADER)
    return [(HEADER + offset + preamble) % CHUNK for offset in range(0, hole, ALIGN)]


def _preamble(functions: Sequence[tuple[int, int]]) -> int:
    """Choose the preamble that fits the most addresses. In a tie it is 0, as in most kernels."""

    def explained(preamble: int) -> int:
        return sum(start % CHUNK in _starts(size, preamble) for start, size in functions)

    return max(PREAMBLES, key=explained)


def _share_a_page(sizes: dict[int, int]) -> bool:
    return any(
        (start + sizes[start]) // PAGE_SIZE == following // PAGE_SIZE
        for start, following in itertools.pairwise(sorted(sizes))
    )


def allocator_of(graphs: Iterable[Graph]) -> Allocator:
    """Infer how a kernel places code, from all the graphs of one boot.

    The few addresses of one graph may agree by chance. 4.19 does not tell them at all.
    """
    by_graph = [{f.start: f.end - f.start for f in g.functions if f.addr} for g in graphs]
    packed = any(map(_share_a_page, by_graph))
    functions = [function for own in by_graph for function in own.items()]
    preamble = _preamble(functions) if packed else 0
    align = math.gcd(CHUNK, *(start - preamble for start, _ in functions)) if functions else 1
    return Allocator(packed, align, preamble)
