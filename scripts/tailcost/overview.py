# SPDX-License-Identifier: GPL-2.0
"""Prints the answer to a survey: what a bare tail call costs on each kernel, on one screen."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tailcost import names, output, ranking, summary
from tailcost.results.case import KEYS
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject, unusual_settings

COLUMNS = [(key, metric) for key in KEYS for metric in names.CHAIN_LENGTHS]

Cells = dict[tuple[str, str], Figure]  # by column
Group = dict[str, Cells]  # by the kernel's short name


def _groups(costs: summary.Costs, short: Mapping[Subject, str]) -> list[tuple[str, Group]]:
    """Sort the kernels by their set-up. One whose retpoline mode is unknown stands alone."""
    members: dict[tuple[str, Subject | None], dict[Subject, str]] = defaultdict(dict)
    for subject in costs.shown:
        mode = ranking.mode(subject)
        set_up = ", ".join([mode, *unusual_settings(subject.facts)])
        members[set_up, subject if mode == ranking.UNSEEN else None][subject] = short[subject]

    def cells(subject: Subject) -> Cells:
        own = (each for each in costs.shown[subject] if each.row.source == costs.place.source)
        return {(figure.fields.key, figure.fields.metric): figure for figure in own}

    return [
        (set_up, {name: cells(subject) for subject, name in names.without_mode(own).items()})
        for (set_up, _), own in members.items()
    ]


def _sentences(set_up: str, group: Group) -> Iterator[str]:
    """Rank the kernels by the first key that they have, in a short chain and in a long one."""
    key = next(
        (key for key, metric in COLUMNS for cells in group.values() if (key, metric) in cells), ""
    )
    by_length = {
        length: figures
        for metric, length in names.CHAIN_LENGTHS.items()
        if (
            figures := {
                n: cells[key, metric] for n, cells in group.items() if (key, metric) in cells
            }
        )
    }
    if not by_length:
        return
    call = f"a tail call with a {names.KEY_WORDS[key]}"
    if len(group) == 1:
        (name,) = group
        costs = (f"{ranking.quote(own[name])} in a chain of {n}" for n, own in by_length.items())
        yield f"On {name} ({set_up}), {call} takes {', and '.join(costs)}."
        return
    opening = f"For {call}, {set_up}, in"
    for length, figures in by_length.items():
        yield f"{opening} a chain of {length}: {ranking.of_kernels(figures)}."
        opening = "In"


def _print_table(costs: summary.Costs, groups: Sequence[tuple[str, Group]]) -> None:
    """Print a row for each kernel. A figure's caveat is a letter, explained under the table."""
    letters: dict[str, str] = {}

    def cell(figure: Figure | None) -> str:
        if not figure or not figure.caveat:
            return ranking.brief(figure) if figure else "-"
        letter = letters.setdefault(figure.caveat, f"({chr(ord('a') + len(letters) % 26)})")
        return f"{letter} {ranking.brief(figure)}"

    rows = [["", *(f"{names.CHAIN_LENGTHS[metric]} calls" for _, metric in COLUMNS)]]
    for set_up, group in groups:
        rows.append([set_up])
        rows += [[f"  {name}", *(cell(own.get(c)) for c in COLUMNS)] for name, own in group.items()]
    place = costs.place
    what = "Instructions" if place.source == "insns" else "ns"
    output.paragraph(f"{what} per tail call ({place.prog_type}; {place.origin})")
    output.table(["", *(f">{names.KEY_WORDS[key]}" for key, _ in COLUMNS)], rows)
    for caveat, letter in letters.items():
        output.paragraph(f"{letter} {caveat}", "    ")
    output.line()


def print_overview(subjects: Sequence[Subject]) -> bool:
    """Return False if no subject has a figure of tailcall_cost."""
    short = names.of_kernels(subjects)
    tables = [(costs, _groups(costs, short)) for costs in summary.costs(subjects)]
    for costs, groups in tables:
        output.paragraph(" ".join(_sentences(*max(groups, key=lambda each: len(each[1])))))
        output.line()
        _print_table(costs, groups)
    return bool(tables)


def print_releases(subjects: Sequence[Subject]) -> None:
    """Say which kernel each short name stands for, as a reader of a mail must know."""
    for text in dict.fromkeys(
        ", ".join(filter(None, (subject.facts.kernel, subject.facts.origin)))
        for subject in subjects
    ):
        output.paragraph(text, "    ")
