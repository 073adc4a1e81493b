# SPDX-License-Identifier: GPL-2.0
"""Finds the faults in a kernel's log."""

import re
from typing import NamedTuple

# Matched only at the start of a message, so that "Spectre V2 : WARNING: ..." is not one.
KERNEL_FAULT = re.compile(
    r"^(?:\[[^\]]*\] ?)*"
    r"((?:WARNING: |BUG: |kernel BUG at|Oops\b|UBSAN: |general protection fault"
    # From slub_debug, such as "BUG kmalloc-64 (Not tainted): Poison overwritten".
    r"|BUG \S+ \((?:Not tainted|Tainted)).*)",
    re.MULTILINE,
)
STALL = re.compile(r"detected stalls?\b|soft lockup|blocked for more than \d+ seconds")
END_OF_BOOT = "Run /init as init process"
END_OF_REPORT = "---[ end trace"

# BPF, and what patches the text and makes the thunks that its JIT relies on. These are looked
# for in the report's first line and its symbols, since the release may well be "...-bpf-next".
OUR_CODE = re.compile(r"bpf|btf|jit|retpoline|thunk|alternative|text_poke|\bits_|cpu/bugs\.c")
SYMBOL = re.compile(r"[\w.]+(?=\+0x)")


class Faults(NamedTuple):
    """The first line of a log's first fatal fault, and of its first unrelated warning, if any."""

    fatal: str
    unrelated: str


def _is_unrelated(fault: re.Match[str]) -> bool:
    """Whether this is a warning at boot, in code that has nothing to do with BPF.

    A kernel on a newer CPU than it knows often gives one, about XSAVE or an MSR.
    """
    rest, booted, _ = fault.string[fault.end() :].partition(END_OF_BOOT)
    report = rest.partition(END_OF_REPORT)[0]
    names = [fault[1], *SYMBOL.findall(report)]
    return bool(booted) and fault[1].startswith("WARNING") and not any(map(OUR_CODE.search, names))


def find(log: str) -> Faults:
    unrelated = ""
    for fault in KERNEL_FAULT.finditer(log):
        if not _is_unrelated(fault):
            return Faults(fault[1], unrelated)
        unrelated = unrelated or fault[1]
    return Faults("", unrelated)
