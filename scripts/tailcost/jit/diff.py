# SPDX-License-Identifier: GPL-2.0
"""Prints a hop, or the difference between two."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tailcost import output
from tailcost.jit.listing import Line, listing, why_missing
from tailcost.results.figures import KEYS
from tailcost.results.subject import Subject

CONTEXT = 2
BLANK = Line("")


@dataclass(frozen=True)
class Pair:
    """One line of a side-by-side diff. The marks are those of diff -y."""

    a: Line
    mark: str
    b: Line

    @property
    def cells(self) -> tuple[str, str, str, str]:
        return self.a.text, self.mark, self.b.text, self.b.job or self.a.job


def _matcher(a: Sequence[Line], b: Sequence[Line]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, [x.text for x in a], [x.text for x in b], autojunk=False)


def pairs(a: Sequence[Line], b: Sequence[Line]) -> Iterator[Pair]:
    for tag, a_start, a_end, b_start, b_end in _matcher(a, b).get_opcodes():
        sides = a[a_start:a_end], b[b_start:b_end]
        for left, right in itertools.zip_longest(*sides, fillvalue=BLANK):
            mark = ">" if left is BLANK else "<" if right is BLANK else "|"
            yield Pair(left, "" if tag == "equal" else mark, right)


def _print_side_by_side(a: Sequence[Line], b: Sequence[Line]) -> None:
    output.table(("A", "", "B", "job"), (pair.cells for pair in pairs(a, b)))


def _print_unified(a: Sequence[Line], b: Sequence[Line]) -> None:
    rows: list[tuple[str, str]] = []
    for group in _matcher(a, b).get_grouped_opcodes(CONTEXT):
        rows += [("   ...", "")] if rows else []
        for tag, a_start, a_end, b_start, b_end in group:
            if tag != "equal":
                rows += [("-" + x.text, x.job) for x in a[a_start:a_end]]
            sign = " " if tag == "equal" else "+"
            rows += [(sign + x.text, x.job) for x in b[b_start:b_end]]
    output.table(("", ""), rows, " ")  # the indent keeps git am from taking this for a patch


def print_hop(subject: Subject, keys: Sequence[str] = KEYS) -> bool:
    """False if there was no code to print."""
    output.line(subject.describe())
    found = False
    for key in keys:
        capture = subject.captures.get(key)
        output.line()
        if capture and (lines := listing(capture)):
            output.line(f"{key} key, {capture.jump} jump ({capture.prog_type})")
            output.table(("", ""), [(line.text, line.job) for line in lines])
            found = True
        else:
            output.line(f"{key} key: no code: {why_missing(capture)}.")
    return found


def print_diff(a: Subject, b: Subject, keys: Sequence[str] = KEYS, *, unified: bool) -> bool:
    """False if no key had code on both sides."""
    output.line(f"A{' (-)' * unified}: {a.describe()}")
    output.line(f"B{' (+)' * unified}: {b.describe()}")
    compared = False
    for key in keys:
        captures = {"A": a.captures.get(key), "B": b.captures.get(key)}
        old, new = (listing(capture) for capture in captures.values())
        output.line()
        if not old or not new:
            lacking = [side for side, lines in zip(captures, (old, new), strict=True) if not lines]
            reasons = "; ".join(f"{side}: {why_missing(captures[side])}" for side in lacking)
            output.line(f"{key} key: cannot compare, for want of code. {reasons}.")
            continue
        compared = True
        jumps = " -> ".join(dict.fromkeys(c.jump for c in captures.values() if c))
        if [line.text for line in old] == [line.text for line in new]:
            output.line(f"{key} key, {jumps} jump: no difference.")
        else:
            output.line(f"{key} key, {jumps} jump:")
            (_print_unified if unified else _print_side_by_side)(old, new)
    return compared
