# SPDX-License-Identifier: GPL-2.0
"""The section on tailcall_object: the stages of each path through the user's own programs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tailcost import ranking
from tailcost.report import catalogue, panels, plots
from tailcost.report.panels import Panel, Section
from tailcost.results.case import OBJECT_TEST
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject

STAGE, TOTAL = "stage", "total"


def _order(figure: Figure) -> tuple[int, str]:
    """The stages, whose metric is stageNN/PROGRAM, then the total, then whatever else there is."""
    word = figure.fields.metric.partition("/")[0]
    if word.startswith(STAGE):
        return 0, word.removeprefix(STAGE).zfill(9)
    return 1 if word == TOTAL else 2, ""


def _name(figure: Figure) -> str:
    word, _, rest = figure.fields.metric.partition("/")
    if word.startswith(STAGE):
        return f"{word}: {rest}"
    return word.replace("_", " ") + (f" ({rest})" if rest else "")


def _panels(subjects: Sequence[Subject]) -> Iterator[Panel]:
    for kernel, origin, by_case in panels.each_kernel(subjects, OBJECT_TEST):
        paths: dict[str, list[Figure]] = defaultdict(list)
        for figure in sorted(by_case.values(), key=_order):
            paths[figure.fields.variant].append(figure)
        for path, own in paths.items():
            unit = own[0].row.unit
            shown = [figure for figure in own if figure.row.unit == unit]
            plot = plots.bars(list(map(_name, shown)), {path: shown}, unit, kernel)
            total = next((figure for figure in own if figure.fields.metric == TOTAL), None)
            answer = f"One run of {path} takes {ranking.quote(total)}." if total else ""
            table = catalogue.table(kernel, own)
            yield Panel(f"{path} on {kernel}", origin.caption, plot, table, kernel, answer=answer)


def section(subjects: Sequence[Subject]) -> Section:
    return Section(
        "objects",
        "What your programs cost",
        "Each path through an object: its stages in the order in which they run, and the total. "
        "Two estimates may follow: the tail calls' share of that total, and the most that making "
        "indirect jumps direct would save. The notes at the end say how each object was run.",
        list(_panels(subjects)),
    )
