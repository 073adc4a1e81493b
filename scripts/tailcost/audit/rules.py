# SPDX-License-Identifier: GPL-2.0
"""The kernel's rules for tail calls: which kernels have each, what they say, and the way out.

refusals.py finds the programs that break them, and tests/test_audit_rules.py holds each rule
against real kernels. What takes a verifier to find, such as a reference that is still held, is
not here.
"""

from dataclasses import dataclass

from tailcost.audit.kernels import Effect, Kernels
from tailcost.audit.kinds import FindingKind

EINVAL = "Invalid argument"  # with nothing in the verifier's log


@dataclass(frozen=True)
class Rule:
    name: str
    kind: FindingKind
    kernels: tuple[Kernels, ...]
    remedy: str


RULES: dict[str, Rule] = {}


def _rule(name: str, kind: FindingKind, *kernels: Kernels, remedy: str) -> Rule:
    RULES[name] = Rule(name, kind, kernels, remedy)
    return RULES[name]


# The array, and the call.

MAP_BTF = _rule(
    "map-btf",
    FindingKind.NO_BTF,
    Kernels("BTF is required, but is missing or corrupted", effect=Effect.NEVER_SEES),
    remedy="Build it with -g, and do not strip its .BTF section.",
)
MAP_TYPE = _rule(
    "map-type",
    FindingKind.NOT_PROG_ARRAY,
    Kernels("kernel subsystem misconfigured verifier", until="6.17"),
    Kernels("expected prog array map for tail call", since="6.17"),
    remedy="Make it a BPF_MAP_TYPE_PROG_ARRAY.",
)
ARRAY_SHAPE = _rule(
    "array-shape",
    FindingKind.REFUSED,
    Kernels(EINVAL),
    remedy="Give the array keys and values of 4 bytes.",
)
SLOT_PAST_END = _rule(
    "slot-past-end",
    FindingKind.KEY_PAST_END,
    Kernels("Argument list too long"),
    remedy="Raise max_entries, or mend the key.",
)
RESULT = _rule(
    "result",
    FindingKind.REFUSED,
    Kernels("R0 !read_ok"),
    remedy="Do not use the result of bpf_tail_call(): if the call returns at all, it has failed.",
)
DIRECT_SITES = _rule(  # bpf_jit_add_poke_descriptor()
    "direct-sites",
    FindingKind.REFUSED,
    Kernels("adding tail call poke descriptor failed", since="5.5"),
    remedy="Split the program, or let some of the calls share one site with a variable key.",
)
SLEEPABLE_USER = _rule(
    "sleepable-user",
    FindingKind.REFUSED,
    Kernels("Sleepable programs can only use", since="5.10", until="7.0"),
    remedy="Drop the .s from its SEC(), or call a function instead.",
)

# Subprograms.

SUBPROGRAMS = _rule(  # e411901c0b77 for x86-64, and d4609a5d8c70 for arm64
    "subprograms",
    FindingKind.SUBPROGRAMS,
    Kernels("tail_calls are not allowed in N with bpf-to-bpf calls", until="5.10", arch="x86_64"),
    Kernels("tail_calls are not allowed in N with bpf-to-bpf calls", until="6.0", arch="arm64"),
    remedy="For those kernels, make the subprograms __always_inline.",
)
SUBPROGRAM_BTF = _rule(  # check_abnormal_return()
    "subprogram-btf",
    FindingKind.NO_BTF,
    Kernels("tail_call is not allowed in subprogs without BTF", since="5.10"),
    remedy="Build it with -g, and do not strip its .BTF and .BTF.ext sections.",
)
SUBPROGRAM_RESULT = _rule(  # check_btf_func()
    "subprogram-result",
    FindingKind.REFUSED,
    Kernels("tail_call is only allowed in functions that return 'int'", since="5.10"),
    remedy="Let it return an int that its caller uses, or make it __always_inline.",
)
CALLBACK = _rule(  # The JIT passes the count in a register that a helper does not keep.
    "callback",
    FindingKind.CALLBACK,
    Kernels("", since="5.13", until="6.12", effect=Effect.MISCOUNTS),
    Kernels("", since="6.12", until="7.3", effect=Effect.CRASHES),
    Kernels("cannot tail call within callback", since="7.3"),
    remedy="Let the callback note the key, and make the tail call after the helper has returned.",
)

# The stack: check_max_stack_depth_subprog(). Frames are rounded up to 16 bytes, and to 32 before
# 682158ab532a.

_BELOW = "tail_calls are not allowed when call stack of previous frames is N bytes"
_TOTAL = "combined stack size of N calls is N. Too large"
_SMALLER = "Move large variables to a per-CPU map, or inline the function."
STACK_BELOW = _rule("stack-below", FindingKind.STACK, Kernels(_BELOW, "5.10"), remedy=_SMALLER)
STACK_BELOW_32 = _rule(
    "stack-below-32", FindingKind.STACK, Kernels(_BELOW, "5.10", "6.9"), remedy=_SMALLER
)
STACK_TOTAL = _rule("stack-total", FindingKind.STACK, Kernels(_TOTAL), remedy=_SMALLER)
STACK_TOTAL_32 = _rule(
    "stack-total-32", FindingKind.STACK, Kernels(_TOTAL, until="6.9"), remedy=_SMALLER
)

# The programs that use an array or sit in it: __bpf_prog_map_compatible().

_SAME_SECTION = "Give them the same SEC(), or an array each."
SAME_TYPE = _rule("same-type", FindingKind.INCOMPATIBLE, Kernels(EINVAL), remedy=_SAME_SECTION)
SAME_FRAGS = _rule(
    "same-frags", FindingKind.INCOMPATIBLE, Kernels(EINVAL, since="5.18"), remedy=_SAME_SECTION
)
SAME_SLEEPABLE = _rule(
    "same-sleepable", FindingKind.INCOMPATIBLE, Kernels(EINVAL, since="7.0"), remedy=_SAME_SECTION
)
SAME_ATTACH_TYPE = _rule(
    "same-attach-type",
    FindingKind.INCOMPATIBLE,
    Kernels(EINVAL, since="6.18", backports=("6.1.156", "6.6.112", "6.12.53")),
    remedy="Load them with the same SEC() or expected_attach_type, or give them an array each.",
)
SAME_PROTOTYPE = _rule(
    "same-prototype",
    FindingKind.INCOMPATIBLE,
    Kernels(EINVAL, since="6.11.4", backports=("6.1.135", "6.6.57")),
    remedy=_SAME_SECTION,
)
SAME_HOOK = _rule(  # of LSM programs and iterators: bpf_prog_hook_key()
    "same-hook", FindingKind.INCOMPATIBLE, Kernels(EINVAL, since="7.3.8"), remedy=_SAME_SECTION
)
SAME_STORAGE = _rule(
    "same-storage",
    FindingKind.INCOMPATIBLE,
    Kernels(EINVAL, since="6.17", backports=("6.1.151", "6.6.105", "6.12.46")),
    remedy="Let them use the same cgroup storage map.",
)
NO_EXTENSION = _rule(  # prog_fd_array_get_ptr()
    "no-extension",
    FindingKind.INCOMPATIBLE,
    Kernels(EINVAL, since="6.13", backports=("6.1.191", "6.12.5")),
    remedy="Put a program of the target's own type in the slot.",
)
NO_OVERRIDE = _rule(
    "no-override",
    FindingKind.INCOMPATIBLE,
    Kernels(EINVAL),
    remedy="Call bpf_override_return() in a program that has nothing to do with a prog array.",
)
