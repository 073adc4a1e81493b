# SPDX-License-Identifier: GPL-2.0
"""make results: measures the studies' kernels, and writes docs/results.md."""
