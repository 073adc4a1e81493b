# SPDX-License-Identifier: GPL-2.0
"""Gets a kernel: finds it, fetches it, or builds it."""
