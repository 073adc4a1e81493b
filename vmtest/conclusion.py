# SPDX-License-Identifier: GPL-2.0
"""What follows the boots: replay, and then a verdict or a survey of the kernels."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from tailcost import output, replay, results, summary
from tailcost.compare import decision, sampling
from tailcost.compare.changes import Rules, compare
from tailcost.compare.decision import Decision
from tailcost.errors import TailcostError
from tailcost.results import subject
from tailcost.results.records import Failure, Samples
from tailcost.results.subject import Subject
from tailcost.suites import Suite
from vmtest import evidence, letter
from vmtest.arguments import Options
from vmtest.errors import VmtestError, say
from vmtest.evidence import Match, Side
from vmtest.guests import selftests
from vmtest.guests.guest import Guest, Mode
from vmtest.guests.matrix import Boots
from vmtest.kernels.patches import Patch

VERDICT_BUDGET = 6  # seconds of replay, before any that undecided rows get


def read_baseline(path: Path, modes: Sequence[Mode | None] = ()) -> list[Subject]:
    """Refuses at once a baseline that lacks one of the modes."""
    subjects = subject.group(results.read([path]))
    if not any(graph.has_code for each in subjects for graph in each.graphs.values()):
        raise VmtestError(f"{path} holds no JIT output to replay. Make it with -k KERNEL -o DIR.")
    for mode in filter(None, modes):
        _baseline_for(subjects, mode.jump, mode.label)
    return subjects


def _baseline_for(bases: Sequence[Subject], jump: str | None, name: str) -> Subject:
    matching = [b for b in bases if not jump or evidence.dynamic_jump(b) in {jump, None}]
    if not matching:
        theirs = ", ".join(f"{b.name} has a {evidence.dynamic_jump(b)} jump" for b in bases)
        raise VmtestError(
            f"the baseline is of another retpoline mode: {theirs}, and {name} a {jump} jump.\n"
            "Make both with the same --retpoline."
        )
    if len(matching) > 1:
        raise VmtestError("the baseline holds several kernels. Name one of its files.")
    return matching[0]


def _keep_replays(sides: Sequence[Side]) -> None:
    for side in sides:
        if side.subject and side.replay:
            results.append(side.subject.runs[0].path, side.replay.records())
            side.subject.runs[-1].records += side.replay.records()


def _replay_matches(matches: Sequence[Match], rules: Rules) -> None:
    """Everything in one run, now that no guest is left to disturb it."""
    ready = [m for m in matches if all(s.subject and s.subject.graphs for s in (m.base, m.ours))]
    if not ready:
        return
    say("timing the JIT's output on this CPU")
    try:
        for match in ready:
            a, b = match.base.subject, match.ours.subject
            assert a
            assert b
            match.base.replay, match.ours.replay = replay.prepare([a, b])
        pairs = [(match.replays[0], match.replays[1]) for match in ready]
        sampling.until_decided(pairs, rules, VERDICT_BUDGET, replay.ALL_LENGTHS)
    except TailcostError as error:
        for match in ready:
            match.base.replay = match.ours.replay = None
            match.untimed.append(str(error).rstrip("."))


def _judge_kernel(matches: list[Match], series: Sequence[Patch], options: Options) -> Decision:
    """In all of its modes. One that nobody asked for is left out if the base lacks it."""
    absent = [m for m in matches if m.guest.by_default and m.base.suites[0].obstacle]
    matches = [match for match in matches if match not in absent]
    rules = Rules(options.threshold, trust_same_code=True)
    if not any(match.is_broken for match in matches):
        if not options.no_replay:
            _replay_matches(matches, rules)
        for match in matches:
            match.compare(rules)
        _keep_replays([m.ours for m in matches] + [m.base for m in matches if m.same_tree])
    verdict = decision.worst([match.decide(no_replay=options.no_replay) for match in matches])
    output.line()
    letter.print_verdict(
        matches, verdict, series, [m.guest.mode.label for m in absent if m.guest.mode]
    )
    letter.print_evidence(matches, verdict)
    return verdict


def _judge(sides: Mapping[Guest, Side], series: Sequence[Patch], options: Options) -> int:
    bases = read_baseline(options.baseline) if options.baseline else []
    by_kernel: dict[str, list[Match]] = {}
    for guest, side in sides.items():
        if bases:
            base = _baseline_for(bases, evidence.dynamic_jump(side.subject), guest.name)
            match = Match(guest, Side(base, [evidence.suite_of(base)]), side, same_tree=False)
        elif guest.base:
            match = Match(guest, sides[guest.base], side, same_tree=True)
        else:
            continue
        by_kernel.setdefault(guest.kernel.origin, []).append(match)
    verdicts = [_judge_kernel(matches, series, options) for matches in by_kernel.values()]
    return decision.worst(verdicts).state.value


def _replay_all(sides: Sequence[Side]) -> None:
    subjects = [side.subject for side in sides if side.subject]
    budget = replay.default_budget(subjects)
    say(f"timing the JIT's output on this CPU for {budget:.0f} s")
    try:
        replays = replay.measure(subjects, budget)
    except TailcostError as error:
        say(str(error))
        return
    for side, each in zip(sides, replays, strict=True):
        side.replay = each


def _print_two(a: Side, b: Side, options: Options) -> None:
    """A kernel that failed a test gets no verdict on its speed."""
    assert a.subject
    assert b.subject
    if any(side.suites[0].having("FAIL") or side.suites[0].crash for side in (a, b)):
        return
    replays = [a.replay, b.replay] if a.replay and b.replay else []
    try:
        letter.print_comparison(compare(a.subject, b.subject, replays, Rules(options.threshold)))
    except TailcostError as error:
        say(str(error))


def _survey(sides: Mapping[Guest, Side], options: Options, *, emulated: bool) -> None:
    """Each kernel against the one before it in the same mode, and then the summary."""
    having = {guest: side for guest, side in sides.items() if side.subject and side.subject.graphs}
    if having and emulated and not options.no_replay:
        _replay_all(list(having.values()))
    for mode in dict.fromkeys(guest.mode for guest in having):
        for a, b in itertools.pairwise(s for guest, s in having.items() if guest.mode == mode):
            assert a.subject
            assert b.subject
            letter.print_diff(a.subject, b.subject)
            if len(sides) == 2:
                _print_two(a, b, options)
    _keep_replays(list(having.values()))
    subjects = [side.subject for side in sides.values() if side.subject]
    if having or any(run.all(Failure) or run.all(Samples) for s in subjects for run in s.runs):
        output.line()
        summary.print_summary(subjects)


def draw(
    outcomes: Sequence[Boots],
    series: Sequence[Patch],
    args: Options,
    *,
    emulated: bool,
    suites: Mapping[Guest, Sequence[Suite]] = {},
) -> int:
    """suites holds what else was run on each guest, beside test_progs."""
    sides = {boots.guest: Side.of(boots, suites) for boots in outcomes}
    if series or args.baseline:
        status = _judge(sides, series, args)
    else:
        _survey(sides, args, emulated=emulated)
        for guest, own in suites.items():
            letter.print_suites(guest.name, own, sides[guest])
        others = [suite for own in suites.values() for suite in own]
        status = max(boots.status for boots in outcomes) or selftests.exit_status(others)
    if saved := next((boots.results for boots in outcomes if boots.results), None):
        say(f"the results are in {saved.parent}")
    return status
