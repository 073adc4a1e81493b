# SPDX-License-Identifier: GPL-2.0
"""make bench: measures the tools against their targets. It reports, and gates nothing."""
