# SPDX-License-Identifier: GPL-2.0
"""What a page is made of, and which figures may share a plot."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tailcost import output
from tailcost.results import figures
from tailcost.results.figures import ByCase, Figure
from tailcost.results.records import Source
from tailcost.results.subject import Subject

Plot = dict[str, Any]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]  # ">name" aligns to the right
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Panel:
    title: str
    caption: str
    plot: Plot | None = None
    table: Table | None = None
    choice: str = ""  # of the panels that have one, the reader sees one choice at a time


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    text: str
    panels: list[Panel] = field(default_factory=list)

    @property
    def choices(self) -> list[str]:
        return list(dict.fromkeys(panel.choice for panel in self.panels if panel.choice))


class Origin(NamedTuple):
    """Figures share a plot or a table only if all of this agrees."""

    prog_type: str
    source: Source
    cpu: str

    @property
    def label(self) -> str:
        return f"{self.prog_type} programs; {figures.provenance(self.source, self.cpu)}"

    @property
    def caption(self) -> str:
        spread = "Counts are exact." if self.source == "insns" else "With 95% intervals."
        return f"{self.label}. {spread}"


def by_origin(
    found: Iterable[tuple[Subject, Iterable[Figure]]],
) -> dict[Origin, dict[Subject, ByCase]]:
    """A subject's counts are left out if it has times, which say more."""
    groups: dict[Origin, dict[Subject, ByCase]] = defaultdict(lambda: defaultdict(dict))
    for subject, own in found:
        every = list(own)
        for figure in [figure for figure in every if not figure.is_count] or every:
            row = figure.row
            origin = Origin(row.prog_type, row.source, "" if figure.is_count else figure.cpu)
            groups[origin][subject][row.case] = figure
    return groups


def of_test(subjects: Iterable[Subject], test: str) -> dict[Origin, dict[Subject, ByCase]]:
    return by_origin(
        (subject, (figure for figure in subject.figures if figure.row.test == test))
        for subject in subjects
    )


def cell(figure: Figure | None) -> str:
    if not figure:
        return "-"
    if figure.is_count:
        return output.number(figure.value, exact=True)
    return (
        f"{output.number(figure.value)} {output.interval(figure.interval) or '[too few samples]'}"
    )


def unit(by_case: Iterable[Figure | None]) -> str:
    return " or ".join(dict.fromkeys(figure.row.unit for figure in by_case if figure))
