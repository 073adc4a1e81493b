# SPDX-License-Identifier: GPL-2.0
"""Reads, replays and compares the results of test_progs."""
