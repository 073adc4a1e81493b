# SPDX-License-Identifier: GPL-2.0
"""A user's own objects on each kernel: whether they load, their paths, and each stage's cost."""

import errno
import os
from collections import Counter
from collections.abc import Iterator, Sequence

from tailcost import names, output, ranking
from tailcost.booted import UserObjects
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
    counted = sum(site.jump == "direct" for site in sites) if len(sites) > MAX_NAMED else 0
    named = [
        f"{site.program}{f' ({site.source})' * bool(site.source)} {site.jump}"
        + f" {n} times" * (n > 1)
        for site, n in alike.items()
        if not (counted and site.jump == "direct")
    ]
    return ", ".join([f"{counted} direct"] * bool(counted) + named)


def _refusal(load: ObjectLoad, subject: Subject, objects: UserObjects) -> str:
    """Give the kernel's reason. Where that is only EINVAL, add the rules that the file breaks."""
    if not load.refusal.endswith(os.strerror(errno.EINVAL)):
        return load.refusal
    # Imported late, since only such a refusal needs the audit.
    from tailcost.audit.audits import explain_refusal

    kernel, arch = subject.facts.kernel, subject.facts.arch
    causes = dict.fromkeys(
        cause
        for path in objects.paths
        if path.name == load.file
        for cause in explain_refusal(path, kernel, arch, objects.slots, objects.settings)
    )
    return " ".join([f"{load.refusal}.", *causes])


def _print_loads(subjects: Sequence[Subject], objects: UserObjects) -> bool:
    """Print a line for each kernel and object. Several boots of a kernel say the same."""
    short = names.of_kernels(subjects)
    loads = {
        (subject, load.object): load
        for subject in subjects
        for run in subject.runs
        for load in run.all(ObjectLoad)
    }
    for (subject, name), load in loads.items():
        if load.refusal:
            output.line(f"{name} on {short[subject]}: refused: {_refusal(load, subject, objects)}")
        else:
            output.line(f"{name} on {short[subject]}: loaded: {_jumps(load.sites)}")
    if loads:
        output.line()
    return bool(loads)


def _answers(found: Sequence[Figure]) -> Iterator[str]:
    """Say what a run of each object takes, and where most of that goes. Prefer times to counts."""
    for name in dict.fromkeys(f.fields.variant for f in found if "/" not in f.fields.variant):
        own = [f for f in found if f.fields.variant == name]
        totals = [f for f in own if f.fields.metric == "total"]
        if not (total := min(totals, key=lambda f: f.is_count, default=None)):
            continue
        yield f"A run of {name} takes {ranking.quote(total)}."
        stages = [f for f in own if f.fields.stage and f.row.source == total.row.source]
        if len(stages) > 1:
            most = max(stages, key=lambda f: f.value)
            share = f"{ranking.brief(most)} {most.row.unit}"
            yield f"Its largest stage is {most.fields.stage_program}, with {share}."


def _print_details(subject: Subject) -> bool:
    records = [record for run in subject.runs for record in run.records]
    notes = [r.text for r in records if isinstance(r, Note) and r.test == OBJECT_TEST]
    failures = [r.text for r in records if isinstance(r, Failure) and r.test == OBJECT_TEST]
    found = [f for f in subject.figures if f.row.test == OBJECT_TEST and f.headline]
    if not (notes or failures or found):
        return False
    # Only a guest asks the verifier about all programs. A host loads those on a packet's path.
    verified = any(isinstance(record, ObjectLoad) for record in records)
    status = "FAILED" if failures else "accepted by the verifier." if verified else ""
    output.paragraph(" ".join(filter(None, (f"On {subject.name}:", status, *_answers(found)))))
    for text in (line for failure in dict.fromkeys(failures) for line in failure.splitlines()):
        output.line(f"  {text}")
    if found:
        _print_table(found)
    for text in dict.fromkeys(notes):
        output.paragraph(f"  {text}", "    ")
    output.line()
    return True


def print_stages(subjects: Sequence[Subject], objects: UserObjects | None = None) -> bool:
    """Return whether any subject has an object to show."""
    printed = [_print_loads(subjects, objects or UserObjects()), *map(_print_details, subjects)]
    return any(printed)
