# SPDX-License-Identifier: GPL-2.0
"""What a guest runs when the user names no command."""

TESTS = ("tailcall_cost", "tailcall_cost_merged", "tailcall_hops", "tailcall_limit")
GENERATED = "tailcall_fuzz"
# Under --patch run only these subtests. A backport may bring only part of a release's behaviour,
# so the probes are compared with the base's, and not with what that release does.
GENERATED_WITH_BASE = (f"{GENERATED}/probes", f"{GENERATED}/graphs")


def command(*tests: str) -> tuple[str, ...]:
    return "./test_progs", "-a", ",".join(tests)
