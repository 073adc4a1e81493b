# SPDX-License-Identifier: GPL-2.0
"""tailcost audit."""

import gc
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tailcost import output, results, snapshot
from tailcost.arguments import AuditOptions
from tailcost.audit import baseline, export, inputs, text
from tailcost.audit.audits import Audit, Auditor
from tailcost.audit.baseline import AuditDiff, SavedAudit
from tailcost.audit.choices import Choices
from tailcost.audit.findings import Finding
from tailcost.audit.inputs import Inputs
from tailcost.audit.kernels import Target
from tailcost.audit.kinds import Severity
from tailcost.errors import EXIT_UNUSABLE, TailcostError, warn
from tailcost.results import subject

EXIT_FINDING = 1


def _is_file(word: str) -> bool:
    """Whether a word after --loaded names an object or results, and no loaded program."""
    path = Path(word)
    with suppress(OSError):  # a pin looks like a file, but cannot be opened
        if "." in path.name and inputs.is_object(path):
            return True
    return path.suffix in (".o", ".jsonl") or (path.is_dir() and any(path.rglob("*.jsonl")))


def _gather(options: AuditOptions) -> Inputs:
    found, selectors = Inputs(), []
    for word in options.inputs:
        if options.loaded and not _is_file(word):
            selectors.append(word)
            continue
        with found.trying():
            found.add(Path(word))
    if options.loaded:
        with found.trying():
            found.units += inputs.read_snapshots(snapshot.take(selectors), "loaded")
    elif not found.units and not found.problems:
        for run in found.runs:
            with found.trying():
                found.units += inputs.read_tests(run)
    return found


def _read_baseline(path: Path, auditor: Auditor) -> list[SavedAudit]:
    """Read saved JSON, or audit an object or a snapshot in the same way as the new one."""
    if inputs.is_object(path):
        units = [inputs.read_object(path)]
    elif path.is_file() and results.is_results_file(path):
        units = [u for run in results.read([path]) for u in inputs.read_snapshots(run, str(path))]
    else:
        return baseline.read_json(path)
    if not units:
        raise TailcostError(f"the baseline {path} holds results, but no snapshot.")
    return [baseline.from_fields(export.fields(auditor.audit(unit))) for unit in units]


def _compare(audits: Sequence[Audit], olds: Sequence[SavedAudit]) -> list[AuditDiff | None]:
    """Compare each audit with its old self. A snapshot beside objects only gives them slots."""
    has_objects = not all(audit.unit.is_loaded for audit in audits)
    return [
        baseline.compare(olds, baseline.from_fields(export.fields(audit)))
        if olds and not (has_objects and audit.unit.is_loaded)
        else None
        for audit in audits
    ]


def _print(
    audits: Sequence[Audit], comparisons: Sequence[AuditDiff | None], options: AuditOptions
) -> None:
    if options.csv:
        export.print_csv(audits)
    elif options.json:
        export.print_json(audits, comparisons)
    elif options.dot:
        export.print_dot(audits)
    elif options.print_slots:
        export.print_slots(audits)
    elif options.baseline:
        for line in (line for each in comparisons if each for line in text.comparison(each)):
            output.line(line)
    else:
        for number, audit in enumerate(audits):
            if number:
                output.line()
            text.print_audit(audit)


def _fails(finding: Finding, fail_on: Sequence[str]) -> bool:
    """Whether --fail-on names the finding's kind, its severity or a milder one."""
    named = [Severity.ERROR, *(each for each in Severity if each in fail_on)]
    return finding.kind in fail_on or finding.severity.rank <= named[-1].rank


def run(options: AuditOptions) -> int:
    gc.disable()  # the analysis makes no cycles, and looking for them took a quarter of its time
    chosen, found = Choices.parse(options.slot, options.set), _gather(options)
    if not found.problems:
        chosen.check(found.objects)
    auditor = Auditor(Target(options.kernel, options.arch), chosen, found.snapshots)
    olds = [old for path in options.baseline for old in _read_baseline(path, auditor)]
    audits, subjects = [], subject.group(found.runs)
    for unit in found.units:
        with found.trying():
            audits.append(auditor.audit(unit).priced(subjects))
    comparisons = _compare(audits, olds)
    if audits:
        _print(audits, comparisons, options)
    if audits and not audits[0].prices and any(each.figures for each in subjects):
        warn("no estimates: these results hold no times of tailcall_cost's chains.")
    for problem in found.problems:
        warn(problem)

    if olds:
        failures = [line for c in comparisons if c and c.regressions for line in text.comparison(c)]
    else:
        failures = [
            text.as_line(audit, finding)
            for audit in audits
            for finding in audit.findings
            if _fails(finding, options.fail_on)
        ]
    if options.csv or options.dot or options.print_slots:  # which do not show them
        for failure in failures:
            warn(failure)
    if found.problems:
        return EXIT_UNUSABLE
    return EXIT_FINDING if failures else 0
