# SPDX-License-Identifier: GPL-2.0
"""What the results say in words: the section that lists it all, and the parts that others show."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from tailcost import ranking, show, summary
from tailcost.errors import printable
from tailcost.report.panels import Panel, Section, Table
from tailcost.results.records import Behaviour, Note, Skip
from tailcost.results.subject import Subject

UNSTEADY_RUNS = "its runs disagree, so the least and the most of them are shown."


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def of_test(subject: Subject, test: str) -> list[str]:
    found = (note.text for run in subject.runs for note in run.all(Note) if note.test == test)
    return list(dict.fromkeys(found))


def skips(subject: Subject) -> dict[str, str]:
    """Return why each TEST or TEST/SUBTEST was skipped."""
    return {skip.test: skip.reason for run in subject.runs for skip in run.all(Skip)}


def _with_kernels(
    subjects: Sequence[Subject], find: Callable[[Subject], Iterable[tuple[str, ...]]]
) -> Iterator[tuple[str, ...]]:
    """Yield each row that find gives once, followed by the kernels that it holds for."""
    kernels: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for subject in subjects:
        for row in dict.fromkeys(find(subject)):
            kernels[row].append(subject.name)
    for row, names in kernels.items():
        is_all = len(names) == len(subjects) > 1
        yield *row, "all kernels" if is_all else ranking.listed(names, len(names))


def skipped(subjects: Sequence[Subject], *tests: str) -> list[str]:
    """Say which parts of these tests were skipped, for the section that would have shown them."""
    rows = _with_kernels(
        subjects, lambda own: (row for row in skips(own).items() if row[0].split("/")[0] in tests)
    )
    return [f"{name} was skipped on {where}: {why.removesuffix('.')}." for name, why, where in rows]


def about(subjects: Sequence[Subject], test: str, variant: str) -> list[str]:
    """Return a test's notes of the form "VARIANT: TEXT", each with the kernels that have it."""
    start = f"{variant}: "
    rows = _with_kernels(
        subjects, lambda own: ((text,) for text in of_test(own, test) if text.startswith(start))
    )
    return [f"On {where}: {text.removeprefix(start)}" for text, where in rows]


def of_marks(subject: Subject) -> dict[str, str]:
    """Explain the caveats of a subject's figures. Each joins one or more marks.

    A remark of the form "MARK: TEXT" explains a mark.
    """
    remarks = (text.partition(": ") for text in summary.remarks(subject))
    known = {mark: text for mark, _, text in remarks if text} | {"unsteady": UNSTEADY_RUNS}
    found = {}
    for caveat in dict.fromkeys(f.caveat for f in (*subject.figures, *subject.curves) if f.caveat):
        texts = (known[mark] for mark in re.split("[,;] ", caveat) if mark in known)
        found[printable(caveat)] = printable(" ".join(map(_sentence, texts)))
    return found


def _doubts(subject: Subject) -> Iterator[tuple[str]]:
    flaws = (text for run in subject.runs for text in show.flaws(run))
    texts = [*summary.remarks(subject), *flaws]
    # A caveat that nothing explains speaks for itself.
    texts += [
        f"some figures are marked “{mark}”" for mark, why in of_marks(subject).items() if not why
    ]
    return ((text,) for text in texts)


def _others(subject: Subject) -> Iterator[tuple[str, str]]:
    yield from (("the curves", text) for text in summary.steps(subject))
    for run in subject.runs:
        yield from ((each.test, each.text) for each in run.all(Note) if each.test != "replay")
        yield from ((each.test, f"{each.name}: {each.value}") for each in run.all(Behaviour))


def section(subjects: Sequence[Subject]) -> Section:
    tables = {
        "Reasons for doubt": (("reason", "on"), _with_kernels(subjects, _doubts)),
        "Skipped": (("test", "why", "on"), _with_kernels(subjects, lambda s: skips(s).items())),
        "Other notes": (("about", "note", "on"), _with_kernels(subjects, _others)),
    }
    panels = [
        Panel(title, "", table=Table(headings, rows))
        for title, (headings, found) in tables.items()
        if (rows := list(found))
    ]
    return Section("notes", "Doubts, skips and notes", "", panels)
