# SPDX-License-Identifier: GPL-2.0
"""The parts of the page (sections, panels and tables), and which figures may share a plot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from markupsafe import Markup

from tailcost import output
from tailcost.diagram import Diagram, NotDrawnError, as_svg
from tailcost.errors import printable, warn
from tailcost.results import figures
from tailcost.results.fields import Source
from tailcost.results.figures import ByCase, Figure
from tailcost.results.subject import Subject

FIGURE_COLUMNS = (
    *("kernel", "test", "case", "jump", "source", "value", "low", "high", "unit", "n"),
    *("prog_type", "cpu", "caveat", "least_run", "most_run"),
)
MOST_HEADLINES = 3  # of one section

Plot = dict[str, Any]
CsvRow = list[output.Cell]


def csv_row(kernel: str, figure: Figure) -> CsvRow:
    """Return a figure's cells in the order of FIGURE_COLUMNS."""
    row, missing = figure.row, (None, None)
    cells = (
        *(kernel, row.test, row.case, figure.jump, row.source),
        *(figure.value, *(figure.interval or missing), row.unit, figure.n),
        *(row.prog_type, figure.cpu, figure.caveat, *(figure.span or missing)),
    )
    return [printable(c) if isinstance(c, str) else c and round(c, 4) for c in cells]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]  # ">name" aligns to the right
    rows: Sequence[Sequence[str]]
    csv: Sequence[CsvRow] = ()  # what "Save CSV" gives; if empty, the rows as they are shown


@dataclass(frozen=True)
class Panel:
    """One <figure> of the page: a plot or a diagram, a table, or both, with a caption."""

    title: str
    caption: str
    plot: Plot | None = None
    table: Table | None = None
    choice: str = ""  # if set, the panel shows only while the section's menu is on this kernel
    test: str = ""  # the same, for the menu of tests
    answer: str = ""  # the conclusion from the figures, in a sentence or two
    is_headline: bool = False  # whether the top of the page repeats the answer
    notes: Sequence[str] = ()  # what a reader should know of these figures, one point each
    diagram: Diagram | None = None

    def picture(self) -> Markup:
        """Draw the diagram. If that fails the rest of the page still stands, and says why."""
        try:
            return Markup(as_svg(self.diagram)) if self.diagram else Markup()
        except NotDrawnError as error:
            text = f"{self.title} is not drawn: {error}"
            warn(text)
            return Markup('<p class="doubts">{}</p>').format(printable(text))

    @property
    def data(self) -> dict[str, Any]:
        """The plot and the table as JSON, for panel.js to draw."""
        data = dict(self.plot or {})
        if table := self.table:
            headings, *rows = (list(map(printable, row)) for row in (table.headings, *table.rows))
            data["table"] = {"headings": headings, "rows": rows, "csv": table.csv}
        return data


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    text: str
    panels: list[Panel] = field(default_factory=list)
    skipped: Sequence[str] = ()  # what would stand here too, and why it does not

    @property
    def headlines(self) -> list[tuple[int, Panel]]:
        """The panels whose answers open the page, by number. If they are many, none does."""
        found = [(n, p) for n, p in enumerate(self.panels, 1) if p.is_headline and p.answer]
        return found if len(found) <= MOST_HEADLINES else []

    @property
    def choices(self) -> list[str]:
        return list(dict.fromkeys(panel.choice for panel in self.panels if panel.choice))

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(panel.test for panel in self.panels if panel.test))


class Origin(NamedTuple):
    """How a figure was measured. Figures share a plot or a table only if this agrees."""

    prog_type: str
    source: Source
    cpu: str

    @classmethod
    def of(cls, figure: Figure) -> "Origin":
        return cls(figure.row.prog_type, figure.row.source, "" if figure.is_count else figure.cpu)

    @property
    def label(self) -> str:
        return f"{self.prog_type} programs; {figures.provenance(self.source, self.cpu)}"

    @property
    def caption(self) -> str:
        exact = self.source == "insns"
        return f"{self.label}. {'Exact counts, not times.' if exact else 'With 95% intervals.'}"


def by_origin(
    found: Iterable[tuple[Subject, Iterable[Figure]]],
) -> dict[Origin, dict[Subject, ByCase]]:
    """Group figures by origin, subject and case. Counts are left out where there are times."""
    groups: dict[Origin, dict[Subject, ByCase]] = defaultdict(lambda: defaultdict(dict))
    for subject, own in found:
        every = list(own)
        for figure in [figure for figure in every if not figure.is_count] or every:
            groups[Origin.of(figure)][subject][figure.row.case] = figure
    return groups


def of_test(subjects: Iterable[Subject], test: str) -> dict[Origin, dict[Subject, ByCase]]:
    return by_origin(
        (subject, (figure for figure in subject.figures if figure.row.test == test))
        for subject in subjects
    )


def each_kernel(subjects: Iterable[Subject], test: str) -> Iterator[tuple[str, Origin, ByCase]]:
    """Yield a test's figures kernel by kernel, for the panels that show one at a time."""
    for subject in subjects:
        for origin, by_subject in of_test([subject], test).items():
            yield subject.name, origin, by_subject[subject]


def cell(figure: Figure | None) -> str:
    """Format a figure for a table, with its interval and any caveat."""
    if not figure:
        return "-"
    if figure.is_count:
        text = output.number(figure.value, exact=True)
    elif figure.span:
        text = " to ".join(map(output.number, figure.span))
    else:
        interval = output.interval(figure.interval) or "[too few samples]"
        text = f"{output.number(figure.value)} {interval}"
    return f"{text} ({figure.caveat})" if figure.caveat else text


def unit(by_case: Iterable[Figure | None]) -> str:
    return " or ".join(dict.fromkeys(figure.row.unit for figure in by_case if figure))
