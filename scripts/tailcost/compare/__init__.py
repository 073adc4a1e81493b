# SPDX-License-Identifier: GPL-2.0
"""Compares two kernels: row by row in changes.py, and as a whole in decision.py."""

from tailcost.compare.changes import (
    HIGHER_IS_BETTER,
    MIN_RUNS,
    Change,
    Comparison,
    Rules,
    Verdict,
    compare,
    judge,
    native_obstacle,
    pair_up,
)

__all__ = [
    "HIGHER_IS_BETTER",
    "MIN_RUNS",
    "Change",
    "Comparison",
    "Rules",
    "Verdict",
    "compare",
    "judge",
    "native_obstacle",
    "pair_up",
]
