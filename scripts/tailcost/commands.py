# SPDX-License-Identifier: GPL-2.0
"""One function for each command. Each returns the exit status."""

from argparse import Namespace
from pathlib import Path

from tailcost import compare, jit, output, replay, results, show, summary
from tailcost.compare import tables
from tailcost.errors import EXIT_SLOWER, EXIT_UNUSABLE, TailcostError, warn
from tailcost.results import subject
from tailcost.results.figures import KEYS
from tailcost.results.subject import Subject


def _subjects(*paths: Path) -> list[Subject]:
    return subject.group(results.read(paths))


def show_command(args: Namespace) -> int:
    if not args.summary:
        printer = (
            show.as_csv if args.csv else show.as_benchstat if args.benchstat else show.as_tables
        )
        printer(results.read(args.results))
    elif not summary.print_summary(_subjects(*args.results)):
        raise TailcostError("these results hold no figure of tailcall_cost.")
    return 0


def jit_command(args: Namespace) -> int:
    keys = [args.key] if args.key else KEYS
    found = []
    if args.b:
        for a, b in compare.pair_up(_subjects(args.a), _subjects(args.b)):
            found.append(jit.print_diff(a, b, keys, unified=args.unified))
    else:
        for each in _subjects(args.a):
            if found:
                output.line()
            found.append(jit.print_hop(each, keys))
    return 0 if all(found) else EXIT_UNUSABLE


def replay_command(args: Namespace) -> int:
    subjects = _subjects(*args.results)
    replays = replay.measure(subjects, args.budget or replay.default_budget(subjects))
    timed = [each for each in replays if each.samples]
    if args.csv:
        show.as_csv(each.as_run() for each in timed)
    else:
        summary.print_summary([each.as_subject() for each in timed])
    for each in replays:
        for text in each.refusals + each.notes:
            warn(f"{each.subject.runs[0].path}: {text}")
    return EXIT_UNUSABLE if any(each.refusals for each in replays) else 0


def _compare_pair(a: Subject, b: Subject, args: Namespace) -> compare.Comparison:
    rules = compare.Rules(args.threshold, args.all, args.any_order)
    replays = []
    needs_replay = compare.native_obstacle(a, b, rules) is not None
    if needs_replay and a.captures and b.captures and not args.no_replay:
        lengths = replay.ALL_LENGTHS if args.all else replay.SUMMARY_LENGTHS
        replays = replay.measure([a, b], args.budget or replay.COMPARISON_BUDGET, lengths)
    for each in replays:
        if each.broken:
            raise TailcostError(f"{each.subject.runs[0].path}: {' '.join(each.refusals)}")
    return compare.compare(a, b, replays, rules)


def compare_command(args: Namespace) -> int:
    pairs = compare.pair_up(_subjects(args.a), _subjects(args.b))
    comparisons = [_compare_pair(a, b, args) for a, b in pairs]
    load = tables.Load(args.pps, args.calls or 4) if args.pps else None
    if args.csv:
        tables.print_csv(comparisons, load)
        for text in (text for each in comparisons for text in each.remarks):
            warn(text)
    else:
        for number, each in enumerate(comparisons):
            if number:
                output.line()
            tables.print_sides(each)
            tables.print_table(each, load)
    return EXIT_SLOWER if any(each.slower for each in comparisons) else 0


def report_command(args: Namespace) -> int:
    from tailcost import report  # only this command needs Plotly

    report.write(_subjects(*args.results), args.output)
    return 0


COMMANDS = {
    "show": show_command,
    "jit": jit_command,
    "replay": replay_command,
    "compare": compare_command,
    "report": report_command,
}
