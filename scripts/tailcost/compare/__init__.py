# SPDX-License-Identifier: GPL-2.0
"""Compares two kernels: row by row in changes.py, and as a whole in decision.py."""
