# SPDX-License-Identifier: GPL-2.0
"""What a guest runs when the user names no command."""

TESTS = ("tailcall_cost", "tailcall_cost_merged", "tailcall_hops", "tailcall_limit")
GENERATED = "tailcall_fuzz"
# A backport may bring half of what a release changed. Beside a base, the probes tell that apart.
GENERATED_WITH_BASE = (f"{GENERATED}/probes", f"{GENERATED}/graphs")


def command(*tests: str) -> tuple[str, ...]:
    return "./test_progs", "-a", ",".join(tests)
