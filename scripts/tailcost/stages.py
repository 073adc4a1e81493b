# SPDX-License-Identifier: GPL-2.0
"""A user's own objects on each kernel: whether they load, their paths, and each stage's cost."""

from collections.abc import Sequence

from tailcost import output
from tailcost.results import figures
from tailcost.results.case import OBJECT_TEST
from tailcost.results.figures import Figure
from tailcost.results.records import Failure, Note
from tailcost.results.subject import Subject


def _cell(figure: Figure | None) -> str:
    if not figure:
        return "-"
    text = output.number(figure.value, exact=figure.is_count)
    if not figure.is_count:
        text = f"{text} {output.interval(figure.interval)}".strip()
    return f"{text} ({figure.caveat})" if figure.caveat else text


def _print_table(found: Sequence[Figure]) -> None:
    """A column for each source. Replay knows only one jump for a whole graph."""
    at = {(figure.row.case, figure.row.source): figure for figure in found}
    columns = {figure.row.source: figure for figure in found}
    jumps = {figure.row.case: figure.jump for figure in found if figure.row.source != "replay"}
    rows = [
        [case, jumps.get(case, ""), *(_cell(at.get((case, source))) for source in columns)]
        for case in dict.fromkeys(case for case, _ in at)
    ]
    units = (
        ">insns" if f.is_count else f">{f.row.unit}, {source}" for source, f in columns.items()
    )
    output.table(("", "jump", *units), rows, "  ")
    for source, figure in columns.items():
        if not figure.is_count:
            output.paragraph(f"  Times: {figures.provenance(source, figure.cpu)}.", "  ")


def print_stages(subjects: Sequence[Subject]) -> bool:
    """False if no subject ran an object."""
    printed = False
    for subject in subjects:
        records = [record for run in subject.runs for record in run.records]
        notes = [r.text for r in records if isinstance(r, Note) and r.test == OBJECT_TEST]
        failures = [r.text for r in records if isinstance(r, Failure) and r.test == OBJECT_TEST]
        if not notes and not failures:
            continue
        printed = True
        output.paragraph(
            f"On {subject.name}: {'FAILED' if failures else 'accepted by the verifier'}"
        )
        for text in (line for failure in failures for line in failure.splitlines()):
            output.line(f"  {text}")
        for text in dict.fromkeys(notes):
            output.paragraph(f"  {text}", "    ")
        if found := [f for f in subject.figures if f.row.test == OBJECT_TEST and f.headline]:
            _print_table(found)
        output.line()
    return printed
