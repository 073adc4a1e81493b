# SPDX-License-Identifier: GPL-2.0
"""Prints the answer to a comparison: a few sentences, the bare hop, and what else changed most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tailcost import names, output
from tailcost.compare import tables
from tailcost.compare.changes import Change, Comparison, Verdict
from tailcost.results.case import COST_TEST, KEYS

MOST_OTHER_ROWS = 8
LONGEST_NAME = 14  # of a kernel above its column. Longer ones go by A and B.
WORST_FIRST = ("slower", "more", "faster", "fewer", "unsure")


def _deciding(changes: Sequence[Change]) -> list[Change]:
    """Keep one row for each case, from the source that says most about its speed.

    Counts are left out where there is any time, unless they set the exit status.
    """

    def weight(change: Change) -> tuple[bool, bool, bool]:
        return change.is_regression, change.verdict != "unsure", change.row.source != "native"

    timed = any(not change.is_count for change in changes)
    by_case: dict[tuple[str, ...], list[Change]] = defaultdict(list)
    for change in changes:
        if not (timed and change.is_count) or change.is_regression:
            by_case[*change.row[:3], change.row.unit].append(change)
    return [max(sources, key=weight) for sources in by_case.values()]


def _bare_hop(changes: Sequence[Change]) -> list[Change]:
    """Pick the cost of one call with each key, in a short chain and then in a long one."""
    return [
        change
        for key in KEYS
        for metric in names.CHAIN_LENGTHS
        for change in changes
        if (change.row.test, change.case.key, change.case.metric) == (COST_TEST, key, metric)
    ]


def _rows(count: int) -> str:
    return f"{count} row{'' if count == 1 else 's'}"


def _conclusion(changes: Sequence[Change], a: str, b: str) -> str:
    tally, total = Counter(change.verdict for change in changes), _rows(len(changes))
    if all(change.is_count for change in changes):
        if not tally["more"] and not tally["fewer"]:
            return f"Nothing was timed. The counts of {a} and {b} agree in all {total}."
        return (
            f"Nothing was timed. {b} counts more than {a} in {tally['more'] or 'none'} of {total}, "
            f"and fewer in {tally['fewer'] or 'none'}."
        )
    unsure = f" {_rows(tally['unsure'])} got no verdict." if tally["unsure"] else ""
    if tally["unsure"] == len(changes):
        return f"There is no verdict on whether {b} is faster or slower than {a}."
    first: Verdict = "slower" if tally["slower"] else "faster"
    second: Verdict = "faster" if tally["slower"] else "slower"
    if not tally[first]:
        return f"{b} is as fast as {a} in {tally['same']} of {total}, and slower in none.{unsure}"
    others = tally[second] or "none"
    return (
        f"{b} is {first} than {a} in {tally[first]} of {total}, and {second} in {others}.{unsure}"
    )


def _in_words(change: Change) -> str:
    size = abs(change.percent or 0)
    if change.verdict == "faster":
        return f"{size:.0f}% less"
    if change.verdict == "slower":
        return f"{size:.0f}% more" if size < 100 else f"{1 + size / 100:.1f} times as much"
    return "the same"


def _on_bare_hop(bare: Sequence[Change], b: str) -> Iterator[str]:
    """Say what changed for a short chain and for a long one, of the rows that have a verdict."""
    subject = f"On {b} a tail call"
    for key in KEYS:
        own = [c for c in bare if c.case.key == key and c.verdict != "unsure" and not c.is_count]
        if any(change.verdict != "same" for change in own):
            clauses = (
                f"{_in_words(change)} in a chain of {names.CHAIN_LENGTHS[change.case.metric]}"
                for change in own
            )
            yield f"{subject} with a {names.KEY_WORDS[key]} costs {', and '.join(clauses)}."
            subject = "One"


def _side_names(comparison: Comparison) -> tuple[str, str]:
    a, b = names.without_mode(names.of_kernels([comparison.a, comparison.b])).values()
    return (a, b) if a != b and max(len(a), len(b)) <= LONGEST_NAME else ("A", "B")


def print_answer(
    comparison: Comparison, traffic: tables.Traffic | None = None, *, with_remarks: bool = True
) -> None:
    a, b = _side_names(comparison)
    changes = _deciding(comparison.changes)
    bare = _bare_hop(changes)
    others = [change for change in changes if change not in bare]
    if len(others) > MOST_OTHER_ROWS:
        others = [change for change in others if change.verdict != "same"]
        others.sort(key=lambda c: (WORST_FIRST.index(c.verdict), -abs(c.percent or 0)))
    shown, left = bare + others[:MOST_OTHER_ROWS], others[MOST_OTHER_ROWS:]

    output.paragraph(" ".join([_conclusion(changes, a, b), *_on_bare_hop(bare, b)]))
    tables.print_brief(comparison, shown, (a, b), traffic)
    if left:
        tally = Counter(change.verdict for change in left)
        output.line(f"  Not shown: {', '.join(f'{n} {word}' for word, n in tally.items())}.")
    output.line()
    tables.print_sides(comparison)
    for text in tables.remarks(comparison, shown, traffic) if with_remarks else ():
        output.paragraph(text)
