# SPDX-License-Identifier: GPL-2.0
"""What the JIT made of a graph: its machine code decoded, listed and compared."""

from tailcost.jit.diff import BLANK, CONTEXT, Pair, pairs, print_diff, print_hop
from tailcost.jit.sites import Site
from tailcost.results.graph import Graph, Program

__all__ = [
    "BLANK",
    "CONTEXT",
    "Graph",
    "Pair",
    "Program",
    "Site",
    "pairs",
    "print_diff",
    "print_hop",
]
