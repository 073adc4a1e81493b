# SPDX-License-Identifier: GPL-2.0
"""Boots a kernel, runs a command in it, and brings back what that left."""
