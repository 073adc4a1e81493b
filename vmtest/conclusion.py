# SPDX-License-Identifier: GPL-2.0
"""What follows the boots: replay, the JIT diff, the verdict and the exit status."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from tailcost import compare, jit, output, replay, results, summary
from tailcost.compare import tables
from tailcost.errors import TailcostError
from tailcost.replay import Replay
from tailcost.results import subject
from tailcost.results.figures import COST_TEST
from tailcost.results.records import Outcome as TestOutcome
from tailcost.results.subject import Subject
from vmtest.arguments import Options
from vmtest.errors import EXIT_SKIP, VmtestError, say
from vmtest.guests.matrix import Outcome
from vmtest.kernels.patches import Patch

EXIT_REGRESSION = 1


def read_baseline(path: Path) -> list[Subject]:
    subjects = subject.group(results.read([path]))
    if not any(capture.images for each in subjects for capture in each.captures.values()):
        raise VmtestError(f"{path} holds no JIT output to replay. Make it with -k KERNEL -o DIR.")
    return subjects


def _subject(outcome: Outcome) -> Subject | None:
    return (
        Subject(outcome.guest.name, results.read_file(outcome.results)) if outcome.results else None
    )


class Conclusion:
    def __init__(self, outcomes: Sequence[Outcome], args: Options) -> None:
        self.outcomes = outcomes
        self.rules = compare.Rules(args.threshold)
        self.subjects = {o.guest: found for o in outcomes if (found := _subject(o))}
        self.replays: dict[Subject, Replay] = {}

    def replay(self, others: Sequence[Subject] = ()) -> None:
        """Everything in one run, now that no guest is left to disturb it."""
        ours = [each for each in self.subjects.values() if each.captures]
        if not ours:
            return
        subjects = [*others, *ours]
        budget = replay.default_budget(subjects)
        say(f"timing the JIT's output on this CPU for {budget:.0f} s")
        try:
            self.replays = {each.subject: each for each in replay.measure(subjects, budget)}
        except TailcostError as error:
            say(str(error))
            return
        for each in ours:
            results.append(each.runs[0].path, self.replays[each].records())
            each.runs[-1].records += self.replays[each].records()

    def _compare(self, a: Subject, b: Subject) -> compare.Comparison | None:
        replays = [self.replays[each] for each in (a, b) if each in self.replays]
        try:
            return compare.compare(a, b, replays if len(replays) > 1 else [], self.rules)
        except TailcostError as error:
            say(str(error))
            return None

    def _judge(self, a: Subject, b: Subject) -> int:
        jit.print_diff(a, b, unified=True)
        comparison = self._compare(a, b)
        if not comparison:
            return EXIT_SKIP
        # The rulesets' counts would fill a cover letter, and cannot be replayed.
        comparison.changes = [
            change
            for change in comparison.changes
            if change.row.test == COST_TEST
            or change.row.source != "insns"
            or change.direction == change.verdict
        ]
        tables.print_table(comparison)
        return EXIT_REGRESSION if comparison.slower else 0

    def _correctness(self, outcome: Outcome) -> str:
        found = self.subjects.get(outcome.guest)
        tests = [test for run in found.runs for test in run.all(TestOutcome)] if found else []
        failed = [t for t in tests if t.status == "FAIL"]
        names = [f"{t.test}/{t.subtest}" for t in failed if t.subtest and t.test != COST_TEST]
        names += [t.test for t in failed if not any(n.startswith(f"{t.test}/") for n in names)]
        if outcome.status == EXIT_SKIP:
            return "did not run to the end"
        if outcome.status:
            return f"FAILED: {', '.join(dict.fromkeys(names)) or 'see the log'}"
        passed = dict.fromkeys(t.test for t in tests if t.status == "OK" and not t.subtest)
        return f"passed {', '.join(passed)}".strip()

    def against(self, base: Subject | None, outcome: Outcome) -> int:
        ours = self.subjects.get(outcome.guest)
        output.line()
        if base and ours:
            status = self._judge(base, ours)
            return EXIT_REGRESSION if outcome.status == 1 else outcome.status or status
        if not outcome.status:
            say("there is nothing to compare: one side has no results")
        return EXIT_REGRESSION if outcome.status not in {0, EXIT_SKIP} else EXIT_SKIP

    def patched(self, series: Sequence[Patch]) -> list[int]:
        by_guest = {outcome.guest: outcome for outcome in self.outcomes}
        statuses = []
        for outcome in self.outcomes:
            if not outcome.guest.base:
                continue
            base = by_guest[outcome.guest.base]
            output.line()
            rows = [("Patch:", patch.title) for patch in series]
            rows += [("Base:", self._correctness(base)), ("Patched:", self._correctness(outcome))]
            output.table(("", ""), rows)
            statuses.append(self.against(self.subjects.get(base.guest), outcome))
        return statuses

    def baseline(self, bases: Sequence[Subject]) -> list[int]:
        statuses = []
        for outcome in self.outcomes:
            mode = outcome.guest.mode
            matching = [b for b in bases if not mode or b.facts.label.endswith(mode.label)]
            if len(matching) != 1 and len(bases) > 1:
                raise VmtestError("the baseline holds several kernels. Name one of its files.")
            statuses.append(self.against((matching or bases)[0], outcome))
        return statuses

    def survey(self) -> None:
        """Each kernel against the one before it in the same mode, and then the one table."""
        for mode in dict.fromkeys(guest.mode for guest in self.subjects):
            alike = [s for guest, s in self.subjects.items() if guest.mode == mode and s.captures]
            for a, b in itertools.pairwise(alike):
                output.line()
                if len(self.subjects) == 2:
                    self._judge(a, b)
                else:
                    jit.print_diff(a, b, unified=True)
        if any(each.captures for each in self.subjects.values()):
            output.line()
            summary.print_summary(list(self.subjects.values()))


def draw(
    outcomes: Sequence[Outcome], series: Sequence[Patch], args: Options, *, emulated: bool
) -> int:
    conclusion = Conclusion(outcomes, args)
    bases = read_baseline(args.baseline) if args.baseline else []
    if bases or (emulated and not args.no_replay):
        conclusion.replay(bases)
    if series or bases:
        statuses = conclusion.patched(series) if series else conclusion.baseline(bases)
        status = EXIT_REGRESSION if EXIT_REGRESSION in statuses else max(statuses)
    else:
        conclusion.survey()
        status = max(outcome.status for outcome in outcomes)
    if saved := next((outcome.results for outcome in outcomes if outcome.results), None):
        say(f"the results are in {saved.parent}")
    return status
