# SPDX-License-Identifier: GPL-2.0
"""One function for each command. Each returns the exit status."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tailcost import audit_command as audit
from tailcost import (
    output,
    overview,
    profile_command,
    project,
    replay,
    results,
    show,
    stages,
    summary,
)
from tailcost.arguments import CompareOptions, JitOptions, ReplayOptions, ReportOptions, ShowOptions
from tailcost.audit import audits
from tailcost.compare import answer, changes, sampling, tables
from tailcost.errors import EXIT_REGRESSION, EXIT_UNUSABLE, TailcostError, warn
from tailcost.jit import diff, sketch
from tailcost.results import subject
from tailcost.results.case import KEYS
from tailcost.results.subject import Subject


def _subjects(*paths: Path) -> list[Subject]:
    return subject.group(results.read(paths))


def _with_sketches(*paths: Path) -> list[Subject]:
    """Read results files, and assemble any *.s file as a sketch."""
    sketches = [p for p in paths if p.suffix.lower() == sketch.SUFFIX and not p.is_dir()]
    runs = results.read(path for path in paths if path not in sketches)
    return subject.group([*runs, *map(sketch.read, dict.fromkeys(sketches))])


def _pairs(a: Path, b: Path) -> list[tuple[Subject, Subject]]:
    """Read A and B, and pair their subjects for a diff or a comparison."""
    pairs = changes.pair_up(_with_sketches(a), _with_sketches(b))
    for pair in pairs:
        subject.tell_apart(pair)
    return pairs


def _print_summary(subjects: Sequence[Subject]) -> bool:
    """Print the answer and then the tables. Return False if there was nothing to show."""
    shown = stages.print_stages(subjects)
    overview.print_overview(subjects)
    summary.print_remarks(subjects)
    return summary.print_tables(subjects) or shown


def show_command(options: ShowOptions) -> int:
    if options.csv:
        show.as_csv(results.read(options.results))
    elif options.benchstat:
        show.as_benchstat(results.read(options.results))
    elif not options.summary:
        show.as_tables(results.read(options.results))
    elif not _print_summary(_subjects(*options.results)):
        raise TailcostError("these results hold no figure of tailcall_cost.")
    return 0


def jit_command(options: JitOptions) -> int:
    keys = [options.key] if options.key else KEYS
    found = []
    if options.b:
        for a, b in _pairs(options.a, options.b):
            found.append(diff.print_diff(a, b, keys, unified=options.unified, part=options.graph))
    else:
        for each in _with_sketches(options.a):
            if found:
                output.line()
            found.append(diff.print_hop(each, keys, options.graph))
    return 0 if all(found) else EXIT_UNUSABLE


def replay_command(options: ReplayOptions) -> int:
    subjects = _with_sketches(*options.results)
    replays = replay.measure(subjects, options.budget)
    timed = [each for each in replays if each.samples]
    if options.csv:
        show.as_csv(each.as_run() for each in timed)
    else:
        _print_summary([each.as_subject() for each in timed])
    for each in replays:
        for text in each.refusals + each.remarks:
            warn(f"{each.subject.runs[0].path}: {text}")
    return EXIT_UNUSABLE if any(each.refusals for each in replays) else 0


def compare_command(options: CompareOptions) -> int:
    rules = changes.Rules(
        options.threshold,
        every_row=options.all,
        any_order=options.any_order,
        no_replay=options.no_replay,
    )
    budget = options.budget or replay.COMPARISON_BUDGET
    pairs = _pairs(options.a, options.b)
    comparisons = [sampling.replay_and_compare(a, b, rules, budget) for a, b in pairs]
    traffic = tables.Traffic(options.pps, options.calls or 4) if options.pps else None
    if options.csv:
        tables.print_csv(comparisons, traffic)
        for text in (text for each in comparisons for text in each.remarks):
            warn(text)
    else:
        for number, each in enumerate(comparisons):
            if number:
                output.line()
            answer.print_answer(each, traffic)
            if options.verbose or options.all:
                tables.print_table(replace(each, remarks=[]), traffic)
        if not (options.verbose or options.all):
            output.line(
                f"Every row, with its interval: add -v. The code: {project.command()} jit A B"
            )
    return EXIT_REGRESSION if any(each.has_regression for each in comparisons) else 0


def report_command(options: ReportOptions) -> int:
    from tailcost import report  # only this command needs Plotly

    gc.disable()  # all that is read stays in use, and going over it took a fifth of the time
    audited, subjects = audits.beside_results(options.results)
    report.write(subjects, options.output, audited)
    size = f", {options.output.stat().st_size / 1e6:.1f} MB" if options.output.is_file() else ""
    inputs = {"kernel": len(subjects), "audit": len(audited)}
    held = [f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in inputs.items() if count]
    warn(f"wrote {options.output}{size}: a page on {' and '.join(held)}. Open it in a browser.")
    return 0


COMMANDS: dict[str, Callable[[Any], int]] = {
    "show": show_command,
    "jit": jit_command,
    "replay": replay_command,
    "compare": compare_command,
    "audit": audit.run,
    "profile": profile_command.run,
    "report": report_command,
}
