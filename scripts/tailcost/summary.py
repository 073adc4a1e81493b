# SPDX-License-Identifier: GPL-2.0
"""What a tail call costs on each kernel, in a few tables and sentences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tailcost import names, output, ranking, stats
from tailcost.results import figures, steadiness
from tailcost.results.case import COST_TEST, KEYS, PER_CALL, PER_CALL_4
from tailcost.results.fields import Source
from tailcost.results.figures import Figure
from tailcost.results.records import Note
from tailcost.results.subject import Subject, unusual_settings

SUMMARIES = (PER_CALL, PER_CALL_4)
HEADINGS = ("kernel", "key", "jump", ">insns", *(f">{name}" for name in SUMMARIES), "")
COUNTS_LEGEND = "insns: instructions per call, counted under QEMU; not a time."
TIMES_LEGEND = (
    "per_call: ns per call over a chain of 33, or of a ruleset; per_call_4: over a chain of 4. "
    "± covers the 95% interval. The caches are hot."
)

Rows = list[list[str]]


class TableKey(NamedTuple):
    """What the figures of one table have in common. Times need one source and one CPU."""

    test: str
    prog_type: str
    source: Source  # insns if nothing was timed
    cpu: str

    @property
    def origin(self) -> str:
        return "not timed" if self.source == "insns" else figures.provenance(self.source, self.cpu)

    @property
    def units(self) -> list[str]:
        """The unit and the source of each column, to stand under HEADINGS."""
        time = "not timed" if self.source == "insns" else f"ns, {self.source}"
        return ["", "", "", "QEMU", *(time for _ in SUMMARIES), ""]


def rows_of(shown: Sequence[Figure]) -> Rows:
    """Make a row for each kind of hop that has a cost per call."""
    count_of = {f.fields.hop: f for f in shown if f.is_count and f.fields.metric == PER_CALL}
    time_of = {(f.fields.hop, f.fields.metric): f for f in shown if not f.is_count}
    rows = []
    for hop, figure in {f.fields.hop: f for f in shown if f.fields.metric == PER_CALL}.items():
        own = [count_of.get(hop), *(time_of.get((hop, name)) for name in SUMMARIES)]
        caveats = dict.fromkeys(each.caveat for each in own if each and each.caveat)
        cells = [ranking.brief(each) if each else "-" for each in own]
        rows.append([hop, figure.jump, *cells, "; ".join(caveats)])
    return rows


def _by_table(subject: Subject) -> Iterator[tuple[TableKey, list[Figure]]]:
    """Sort a subject's figures into tables. Each table of times also gets the counts."""
    times: dict[TableKey, list[Figure]] = defaultdict(list)
    counts: dict[tuple[str, str], list[Figure]] = defaultdict(list)
    for figure in subject.figures:
        row, metric = figure.row, figure.fields.metric
        if figure.is_count and metric in SUMMARIES:
            counts[row.test, row.prog_type].append(figure)
        elif row.unit == "ns" and metric in SUMMARIES:
            times[TableKey(row.test, row.prog_type, row.source, figure.cpu)].append(figure)
    timed = {place[:2] for place in times}
    times |= {TableKey(*where, "insns", ""): [] for where in counts if where not in timed}
    for place, own in times.items():
        shown = counts[place.test, place.prog_type] + own
        if any(figure.fields.metric == PER_CALL for figure in shown):
            yield place, shown


@dataclass
class Costs:
    """One table of tailcall_cost."""

    place: TableKey
    shown: dict[Subject, list[Figure]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        what = "The instructions" if self.place.source == "insns" else "The cost"
        return f"{what} of one tail call ({self.place.prog_type}; {self.place.origin})"

    @property
    def rows(self) -> Rows:
        """A row for each kernel and key. To save width, a name is split over its two rows."""
        table = []
        for subject, shown in self.shown.items():
            kernel, rows = subject.facts.kernel, rows_of(shown)
            parts = [kernel, " " + subject.name.removeprefix(kernel).strip()]
            parts = parts if len(rows) == len(KEYS) else [subject.name] * len(rows)
            table += [[part, *row] for part, row in zip(parts, rows, strict=True)]
        return table

    def answers(self, metric: str = PER_CALL) -> list[str]:
        """Rank the kernels by one of their costs per call, in a sentence for each key and set-up.

        A kernel whose retpoline mode is unknown is ranked against no other.
        """
        groups: dict[tuple[str, str, Subject | None], dict[str, Figure]] = defaultdict(dict)
        short = names.of_kernels(list(self.shown))
        for subject, shown in self.shown.items():
            mode = ranking.mode(subject)
            setting = ", ".join([mode, *unusual_settings(subject.facts)])
            alone = subject if mode == ranking.UNSEEN else None
            for figure in shown:
                if figure.fields.metric == metric and figure.row.source == self.place.source:
                    groups[setting, figure.fields.hop, alone][short[subject]] = figure
        return [
            f"{key.capitalize()} key, {setting}: {ranking.of_kernels(members)}."
            for (setting, key, _), members in groups.items()
        ]


def costs(subjects: Sequence[Subject]) -> list[Costs]:
    """Return the tables of tailcall_cost: one for each program type, source and CPU."""
    found: dict[TableKey, Costs] = {}
    for subject in subjects:
        for place, shown in _by_table(subject):
            if place.test == COST_TEST:
                found.setdefault(place, Costs(place)).shown[subject] = shown
    return list(found.values())


def _print_filled(
    headings: Sequence[str], units: Sequence[str], rows: Rows, indent: str = ""
) -> None:
    """Print a table without the columns in which no row has a figure."""
    kept = [at for at in range(len(headings)) if any(row[at] != "-" for row in rows)]
    cells = [[row[at] for at in kept] for row in (units, *rows)]
    output.table([headings[at] for at in kept], cells, indent)
    output.line()


def legend(shown: Sequence[Figure]) -> str:
    """Explain the columns that these figures fill."""
    kinds = {figure.is_count for figure in shown if figure.fields.is_per_call}
    texts = {True: COUNTS_LEGEND, False: TIMES_LEGEND}
    return " ".join(text for is_count, text in texts.items() if is_count in kinds)


def print_other_hops(subjects: Sequence[Subject]) -> bool:
    """Print the cost per call from every test but tailcall_cost. False if there is none."""
    by_origin: dict[TableKey, dict[Subject, Rows]] = defaultdict(lambda: defaultdict(list))
    for subject in subjects:
        for place, shown in _by_table(subject):
            if place.test != COST_TEST:
                by_origin[place._replace(test="", prog_type="")][subject] += rows_of(shown)
    for place, by_subject in by_origin.items():
        for subject, rows in by_subject.items():
            output.paragraph(f"Other hops on {subject.name}")
            output.paragraph(f"({place.origin})")
            _print_filled(("hop", *HEADINGS[2:]), place.units[1:], rows, "  ")
    return bool(by_origin)


def steps(subject: Subject) -> Iterator[str]:
    """Describe each step in a chain's cost curve, which per_call and per_call_4 would hide."""
    curves: dict[tuple[str, ...], dict[int | None, Figure]] = defaultdict(dict)
    for figure in subject.curves:
        case, row = figure.fields, figure.row
        if row.unit == "ns":
            curves[case.hop, row.source, row.test, row.prog_type, figure.cpu][case.length] = figure
    for (hop, source, *_), points in curves.items():
        if points.keys() != set(range(len(points))):
            continue
        curve = [stats.Estimate(points[n].value, points[n].interval) for n in range(len(points))]
        if at := stats.find_step(curve):
            before = curve[at - 1].value / (at - 1)
            yield (
                f"{hop} ({source}): a step of {curve[at].value - curve[at - 1].value:.1f} ns from "
                f"{at - 1} to {at} calls; those before cost {before:.1f} each."
            )


def remarks(subject: Subject) -> list[str]:
    """List what a reader must know to trust a subject's figures."""
    runs = subject.runs
    found = [note.text for run in runs for note in run.all(Note) if note.test == "replay"]
    if settings := unusual_settings(subject.facts):
        found.append(f"measured with {', '.join(settings)}.")
    found += steadiness.within(*runs)
    found += steadiness.between(runs)
    if any(figure.span for figure in subject.figures if figure.headline):
        found.append("where its runs are unsteady, the least and the most of them are shown.")
    return list(dict.fromkeys(found))


def _print_by_kernel(texts_of: Mapping[Subject, Sequence[str]]) -> None:
    """Print each text once, under the kernels that it holds for."""
    by_kernels: dict[str, list[str]] = defaultdict(list)
    for text in dict.fromkeys(text for texts in texts_of.values() for text in texts):
        who = names.of_some([each for each in texts_of if text in texts_of[each]], list(texts_of))
        by_kernels[who].append(text)
    for who, texts in by_kernels.items():
        output.paragraph(f"{who}:")
        for text in texts:
            output.paragraph(f"  {text}", "    ")
    if by_kernels:
        output.line()


def print_remarks(
    subjects: Sequence[Subject], only_test: str = "", said: Sequence[str] = ()
) -> None:
    """Print the remarks that are no part of a line in said.

    With only_test, leave out those on other tests' graphs, which read "2x300: ...".
    """
    graphs = (graph for subject in subjects for graph in subject.graphs.values())
    hidden = {graph.title for graph in graphs if only_test not in {"", graph.test}}

    def is_shown(text: str) -> bool:
        return text.partition(":")[0] not in hidden and not any(text in line for line in said)

    _print_by_kernel({each: list(filter(is_shown, remarks(each))) for each in subjects})


def print_tables(subjects: Sequence[Subject]) -> bool:
    """Print every hop's cost and the steps in the curves. Return False if there is no cost."""
    shown = print_other_hops(subjects)
    for each in costs(subjects):
        output.paragraph(each.title)
        _print_filled(HEADINGS, each.place.units, each.rows)
        shown = True
    _print_by_kernel({subject: list(steps(subject)) for subject in subjects})
    if shown:
        output.paragraph(legend([figure for subject in subjects for figure in subject.figures]))
    return shown
