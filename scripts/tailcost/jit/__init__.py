# SPDX-License-Identifier: GPL-2.0
"""What the JIT made of a graph: its machine code decoded, listed and compared."""

from tailcost.jit.diff import BLANK, CONTEXT, Pair, pairs, print_diff, print_hop

__all__ = ["BLANK", "CONTEXT", "Pair", "pairs", "print_diff", "print_hop"]
