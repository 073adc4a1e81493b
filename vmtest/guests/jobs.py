# SPDX-License-Identifier: GPL-2.0
"""What a guest runs when the user names no command."""

from vmtest.guests.guest import Guest

TESTS = ("tailcall_cost", "tailcall_cost_merged", "tailcall_hops", "tailcall_limit")
GENERATED = "tailcall_fuzz"
# All that a retpoline mode changes.
INDIRECT = ("tailcall_cost/dynamic/*", "tailcall_hops/*/dynamic")


def command(*tests: str) -> tuple[str, ...]:
    return "./test_progs", "-a", ",".join(tests)


def for_verdict(guest: Guest) -> tuple[str, ...]:
    """The second mode repeats only what may differ. The first shows whether the base is sound."""
    if not guest.by_default:
        return command(*TESTS, GENERATED)
    return command(*INDIRECT, "tailcall_limit", GENERATED) if guest.base else command(*INDIRECT)
