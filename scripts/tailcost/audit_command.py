# SPDX-License-Identifier: GPL-2.0
"""tailcost audit."""

import gc
from collections.abc import Sequence
from pathlib import Path

from tailcost import output, results
from tailcost.arguments import AuditOptions
from tailcost.audit import audits, export, loaded, text
from tailcost.audit.audits import Audit, Inputs
from tailcost.audit.findings import Finding
from tailcost.audit.kernels import Target
from tailcost.audit.kinds import Severity
from tailcost.errors import EXIT_UNUSABLE, TailcostError, warn
from tailcost.results import subject

EXIT_FINDING = 1


def _is_results(word: str) -> bool:
    """A word after --loaded may name a file of prices. A pin cannot be opened as a file."""
    return word.endswith(".jsonl") or (Path(word).is_dir() and any(Path(word).rglob("*.jsonl")))


def _gather(options: AuditOptions) -> Inputs:
    inputs, selectors = Inputs(Target(options.kernel, options.arch)), []
    for word in options.inputs:
        if options.loaded and not _is_results(word) and not word.endswith(".o"):
            selectors.append(word)
            continue
        with inputs.trying():
            inputs.add(Path(word))
    if options.loaded:
        with inputs.trying():
            run = loaded.take_snapshot(selectors)
            inputs.audits += audits.of_graphs(run, audits.snapshots(run), "loaded")
    elif not inputs.audits and not inputs.problems:
        for run in inputs.runs:
            with inputs.trying():
                inputs.audits += _of_tests(run)
    return inputs


def _of_tests(run: results.Run) -> list[Audit]:
    """With nothing else to audit, a results file stands for the programs that its tests loaded."""
    graphs = [graph for graph in run.graphs if any(each.insns for each in graph.functions)]
    if not graphs:
        raise TailcostError(f"{run.path} holds no programs. 'test_progs --snapshot' writes some.")
    return audits.of_graphs(run, graphs, str(run.path))


def _print(found: Sequence[Audit], options: AuditOptions) -> None:
    if options.csv:
        export.print_csv(found)
    elif options.json:
        export.print_json(found)
    elif options.dot:
        export.print_dot(found)
    else:
        for number, audit in enumerate(found):
            if number:
                output.line()
            text.print_audit(audit)


def _fails(finding: Finding, fail_on: Sequence[str]) -> bool:
    """Whether --fail-on names the finding's kind, its severity or a milder one."""
    named = [Severity.ERROR, *(each for each in Severity if each in fail_on)]
    return finding.kind in fail_on or finding.severity.rank <= named[-1].rank


def run(options: AuditOptions) -> int:
    gc.disable()  # the analysis makes no cycles, and looking for them took a quarter of its time
    inputs = _gather(options)
    subjects = subject.group(inputs.runs)
    found = [audit.priced(subjects) for audit in inputs.audits]
    if found:
        _print(found, options)
    has_figures = any(each.figures for each in subjects)
    if found and has_figures and not found[0].prices:
        warn("no estimates: these results hold no times of tailcall_cost's chains.")
    for problem in inputs.problems:
        warn(problem)

    failing = [
        (audit, finding)
        for audit in found
        for finding in audit.findings
        if _fails(finding, options.fail_on)
    ]
    if options.csv or options.dot:  # which do not show findings
        for audit, finding in failing:
            warn(text.as_line(audit, finding))
    if inputs.problems:
        return EXIT_UNUSABLE
    return EXIT_FINDING if failing else 0
