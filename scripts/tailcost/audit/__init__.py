# SPDX-License-Identifier: GPL-2.0
"""What the tail calls of an object file, or of loaded programs, do. See docs/audit.md."""
