# SPDX-License-Identifier: GPL-2.0
"""Turns samples of running programs into each one's share of the time, its depth and its misses."""
