# SPDX-License-Identifier: GPL-2.0
"""Compares two kernels. Every verdict that tailcost or vmtest.sh gives is made in this package.

changes.py judges each row, sampling.py replays both sides until the rows are decided, and tables.py
prints them. verdict.py judges a whole kernel: it gathers evidence.py's facts, applies
decision.py's rules, and prints the result with cover_letter.py.
"""
