# SPDX-License-Identifier: GPL-2.0
"""The section on tailcall_object: the stages of each path through the user's own programs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

from tailcost import ranking
from tailcost.report import catalogue, notes, panels, plots
from tailcost.report.panels import Panel, Section
from tailcost.results.case import OBJECT_TEST
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject

TOTAL = "total"

Paths = Mapping[str, Sequence[Figure]]


def _order(figure: Figure) -> tuple[bool, bool, int]:
    """Sort the stages first, then the total, then whatever else there is."""
    return not figure.fields.stage, figure.fields.metric != TOTAL, figure.fields.stage


def _name(figure: Figure) -> str:
    if figure.fields.stage:
        return f"stage{figure.fields.stage:02}: {figure.fields.stage_program}"
    word, _, rest = figure.fields.metric.partition("/")
    return word.replace("_", " ") + (f" ({rest})" if rest else "")


def _slowest(own: Sequence[Figure], total: Figure) -> str:
    """Name the stage that takes the most, or those that tie for it."""
    stages = {
        f"{figure.fields.stage_program} (stage{figure.fields.stage:02})": figure
        for figure in sorted(own, key=lambda figure: -figure.value)
        if figure.fields.stage
    }
    if len(stages) < 2:
        return ""
    name, most = next(iter(stages.items()))
    what = "stage with the most instructions" if most.is_count else "slowest stage"
    if not all(figure.interval for figure in stages.values()):
        return f"There are too few samples to name the {what}."
    if len(tied := ranking.tied_with(most, stages)) > 1:
        quotes = [f"{name} at {ranking.quote(figure)}" for name, figure in tied.items()]
        claim = f"a tie between {ranking.listed(quotes)}"
    else:
        claim = f"{name}: {ranking.quote(most)}"
        if 0 < most.value <= total.value:
            claim += f", or {most.value / total.value:.0%} of the run"
    if marked := [name for name, figure in stages.items() if figure.caveat]:
        return f"As measured, the {what} is {claim}. Mind the mark on {ranking.listed(marked)}."
    return f"The {what} is {claim}."


def _answer(path: str, own: Sequence[Figure]) -> str:
    if not (total := next((figure for figure in own if figure.fields.metric == TOTAL), None)):
        return ""
    return f"One run of {path} takes {ranking.quote(total)}. {_slowest(own, total)}".strip()


def _path_of(note: str, paths: Paths) -> str:
    """Return the path that a note of the test starts with, or "" for a note on the whole run."""
    return next((path for path in paths if note.startswith((f"{path}:", f"{path},"))), "")


def _verdict(texts: Sequence[str], paths: Paths) -> tuple[list[str], list[Figure]]:
    """Return the test's verdicts on two objects, and the totals of those two."""
    for a, b in permutations(paths, 2):
        if found := [text for text in texts if text.startswith(f"{b} against {a}")]:
            return found, [f for f in (*paths[a], *paths[b]) if f.fields.metric == TOTAL]
    return [], []


def _panels(subject: Subject) -> Iterator[Panel]:
    texts = notes.of_test(subject, OBJECT_TEST)
    for kernel, origin, by_case in panels.each_kernel([subject], OBJECT_TEST):
        paths: dict[str, list[Figure]] = defaultdict(list)
        for figure in sorted(by_case.values(), key=_order):
            paths[figure.fields.variant].append(figure)
        verdicts, totals = _verdict(texts, paths)
        general = [text for text in texts if not _path_of(text, paths) and text not in verdicts]
        if totals:
            names = [figure.fields.variant for figure in totals]
            marks = ", ".join(dict.fromkeys(figure.caveat for figure in totals if figure.caveat))
            yield Panel(
                f"{' and '.join(names)} on {kernel}",
                origin.caption,
                plots.bars(names, {"a whole run": totals}, panels.unit(totals), kernel),
                choice=kernel,
                answer=" ".join(verdicts) + (f" The figures are marked: {marks}." if marks else ""),
                is_headline=True,
            )
        for path, own in paths.items():
            unit = own[0].row.unit
            shown = [figure for figure in own if figure.row.unit == unit]
            yield Panel(
                f"{path} on {kernel}",
                origin.caption,
                plots.bars(list(map(_name, shown)), {path: shown}, unit, kernel),
                catalogue.table(kernel, own),
                kernel,
                answer=_answer(path, own),
                notes=[*(text for text in texts if _path_of(text, paths) == path), *general],
                is_headline="/" not in path,  # the object's most common path
            )


def section(subjects: Sequence[Subject]) -> Section:
    return Section(
        "objects",
        "What your programs cost",
        "Each path through an object: its stages in the order in which they run, and the total. "
        "A stage is a program's own work and the tail call that ends it. Two objects are timed "
        "in turn, so their difference in each load decides, even where their totals overlap.",
        [panel for subject in subjects for panel in _panels(subject)],
    )
