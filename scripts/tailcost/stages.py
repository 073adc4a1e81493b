# SPDX-License-Identifier: GPL-2.0
"""A user's own objects on each kernel: whether they load, their paths, and each stage's cost."""

from collections import Counter
from collections.abc import Sequence

from tailcost import output
from tailcost.results import figures
from tailcost.results.case import OBJECT_TEST
from tailcost.results.figures import Figure
from tailcost.results.records import Failure, LoadedSite, Note, ObjectLoad
from tailcost.results.subject import Subject

MAX_NAMED = 12  # sites on a kernel's line, before the direct ones are only counted


def _cell(figure: Figure | None) -> str:
    if not figure:
        return "-"
    text = output.number(figure.value, exact=figure.is_count)
    if not figure.is_count:
        text = f"{text} {output.interval(figure.interval)}".strip()
    if figure.caveat and figure.row.source == "replay":
        return f"{text} ({figure.caveat})"
    return text


def _print_table(found: Sequence[Figure]) -> None:
    """Print a column for each source. Jumps come from the kernel's figures: replay has only one."""
    at = {(figure.row.case, figure.row.source): figure for figure in found}
    columns = {figure.row.source: figure for figure in found}
    jumps = {figure.row.case: figure.jump for figure in found if figure.row.source != "replay"}
    caveats = {f.row.case: f.caveat for f in found if f.row.source != "replay"}
    rows = [
        [
            case,
            jumps.get(case, ""),
            *(_cell(at.get((case, source))) for source in columns),
            caveats.get(case, ""),
        ]
        for case in dict.fromkeys(case for case, _ in at)
    ]
    units = (
        ">insns" if f.is_count else f">{f.row.unit}, {source}" for source, f in columns.items()
    )
    output.table(("", "jump", *units, ""), rows, "  ")
    for source, figure in columns.items():
        if not figure.is_count:
            output.paragraph(f"  Times: {figures.provenance(source, figure.cpu)}.", "  ")


def _jumps(sites: Sequence[LoadedSite]) -> str:
    """Name each site's jump. Of a large object's sites, only count the direct ones."""
    if not sites:
        return "no tail calls"
    alike = Counter(sites)
    counted = sum(site.jump == "direct" for site in sites) if len(alike) > MAX_NAMED else 0
    named = [
        f"{site.program}{f' ({site.source})' * bool(site.source)} {site.jump}"
        + f" {n} times" * (n > 1)
        for site, n in alike.items()
        if not (counted and site.jump == "direct")
    ]
    return ", ".join([f"{counted} direct"] * bool(counted) + named)


def _print_loads(subjects: Sequence[Subject]) -> bool:
    """Print a line for each kernel and object. Several boots of a kernel say the same."""
    lines = dict.fromkeys(
        f"{load.object} on {subject.name}: "
        + (f"refused: {load.refusal}" if load.refusal else f"loaded: {_jumps(load.sites)}")
        for subject in subjects
        for run in subject.runs
        for load in run.all(ObjectLoad)
    )
    for line in lines:
        output.line(line)
    if lines:
        output.line()
    return bool(lines)


def _print_details(subject: Subject) -> bool:
    records = [record for run in subject.runs for record in run.records]
    notes = [r.text for r in records if isinstance(r, Note) and r.test == OBJECT_TEST]
    failures = [r.text for r in records if isinstance(r, Failure) and r.test == OBJECT_TEST]
    found = [f for f in subject.figures if f.row.test == OBJECT_TEST and f.headline]
    if not (notes or failures or found):
        return False
    output.paragraph(f"On {subject.name}: {'FAILED' if failures else 'accepted by the verifier'}")
    for text in (line for failure in dict.fromkeys(failures) for line in failure.splitlines()):
        output.line(f"  {text}")
    for text in dict.fromkeys(notes):
        output.paragraph(f"  {text}", "    ")
    if found:
        _print_table(found)
    output.line()
    return True


def print_stages(subjects: Sequence[Subject]) -> bool:
    """Return whether any subject has an object to show."""
    printed = [_print_loads(subjects), *map(_print_details, subjects)]
    return any(printed)
