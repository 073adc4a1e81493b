# SPDX-License-Identifier: GPL-2.0
"""The kinds of findings. Their names are stable: --fail-on and --json use them."""

from enum import StrEnum


class Severity(StrEnum):
    """From the worst to the mildest."""

    ERROR = "error"  # certain
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class FindingKind(StrEnum):
    KEY_PAST_END = "key-past-end"
    NOT_PROG_ARRAY = "not-prog-array"
    OVER_LIMIT = "over-limit"
    STACK = "stack"
    INCOMPATIBLE = "incompatible"
    CALLBACK = "callback"
    NO_BTF = "no-btf"
    REFUSED = "refused"
    INDIRECT = "indirect"
    EMPTY_SLOT = "empty-slot"
    NEAR_LIMIT = "near-limit"
    CYCLE = "cycle"
    SUBPROGRAMS = "subprograms"
    DEPENDS = "depends"
    UNREACHED = "unreached"
