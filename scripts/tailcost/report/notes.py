# SPDX-License-Identifier: GPL-2.0
"""What the results say in words: the section that lists it all, and the parts that others show."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from tailcost import ranking, show, summary
from tailcost.errors import printable
from tailcost.report.panels import Panel, Section, Table
from tailcost.results.records import Behaviour, Note, Skip
from tailcost.results.subject import Subject

UNSTEADY_RUNS = "its runs disagree, so the least and the most of them are shown."


def sentence(text: str) -> str:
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


def of_marks(subject: Subject) -> dict[str, str]:
    """Explain the caveats of a subject's figures. A note "CAVEAT: TEXT" explains one."""
    marked = [figure for figure in subject.figures if figure.caveat]
    texts = (note.text.partition(": ") for run in subject.runs for note in run.all(Note))
    known = {caveat: text for caveat, _, text in texts if text}
    found = {}
    for caveat, has_span in dict.fromkeys((f.caveat, bool(f.span)) for f in marked):
        parts = [known[part] for part in caveat.split(", ") if part in known]
        parts += [UNSTEADY_RUNS] * has_span
        found[printable(caveat)] = printable(" ".join(map(sentence, parts)))
    return found


def _doubts(subject: Subject) -> Iterator[tuple[str]]:
    flaws = (text for run in subject.runs for text in show.flaws(run))
    return ((sentence(text),) for text in (*summary.remarks(subject), *flaws))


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
