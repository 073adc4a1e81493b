# SPDX-License-Identifier: GPL-2.0
"""What the JIT made of a graph: its machine code decoded, listed and compared."""
