# SPDX-License-Identifier: GPL-2.0
"""Finds, builds and boots kernels, and runs the suite in them."""
