# SPDX-License-Identifier: GPL-2.0
"""Gathers what the judge needs from the boots of a kernel and of its base."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tailcost import results
from tailcost.compare import decision
from tailcost.compare.changes import Comparison, Rules, compare, native_obstacle
from tailcost.compare.decision import Decision, Evidence
from tailcost.errors import TailcostError
from tailcost.jit.diff import first_difference
from tailcost.replay import Replay
from tailcost.results import records
from tailcost.results.case import COST_TEST, OBJECT_TEST
from tailcost.results.subject import Subject
from tailcost.suites import COMMAND, Status, Suite
from vmtest.errors import EXIT_SKIP
from vmtest.guests.guest import Guest
from vmtest.guests.matrix import Boots

OWN_SUITE = "test_progs"
WORST_LAST: Sequence[Status] = ("SKIP", "OK", "FAIL")


def suite_of(subject: Subject | None, boots: Boots | None = None) -> Suite:
    """From a results file, and from how its boots ended if they were made just now."""
    statuses: dict[str, Status] = {}
    behaviours: dict[str, str] = {}
    for run in subject.runs if subject else ():
        for outcome in run.all(records.Outcome):
            name = "/".join(filter(None, (outcome.test, outcome.subtest)))
            statuses[name] = max(outcome.status, statuses.get(name, "SKIP"), key=WORST_LAST.index)
        behaviours |= {each.name: each.value for each in run.all(records.Behaviour)}
    if not boots:
        return Suite(OWN_SUITE, statuses, behaviours=behaviours)
    if boots.crash:
        # The results name that test as failed, so that they cannot pass for sound.
        statuses.pop(boots.crash.during, None)
        statuses.pop(boots.crash.during.partition("/")[0], None)
    elif boots.status == EXIT_SKIP:
        return Suite(
            OWN_SUITE, statuses, obstacle=boots.problem.partition("\n")[0] or "see the log"
        )
    elif "FAIL" not in statuses.values() and (boots.status or not statuses):
        statuses[COMMAND] = "FAIL" if boots.status else "OK"
    return Suite(OWN_SUITE, statuses, boots.crash, behaviours=behaviours)


def dynamic_jump(subject: Subject | None) -> str | None:
    """The retpoline mode as the JIT's bytes show it, whatever the label says."""
    graphs = subject.graphs.values() if subject else ()
    jumps = (g.jump for g in graphs if (g.test, g.key) == (COST_TEST, "dynamic"))
    return next((jump for jump in jumps if jump != "unknown"), None)


@dataclass(eq=False)
class Side:
    subject: Subject | None
    suites: list[Suite]
    replay: Replay | None = None

    @classmethod
    def of(cls, boots: Boots, others: Mapping[Guest, Sequence[Suite]]) -> "Side":
        path = boots.results
        subject = Subject(boots.guest.name, results.read_file(path)) if path else None
        return cls(subject, [suite_of(subject, boots), *others.get(boots.guest, ())])

    @property
    def has_figures(self) -> bool:
        runs = self.subject.runs if self.subject else ()
        return any(run.graphs or run.all(records.Samples) for run in runs)


@dataclass
class Match:
    """A kernel in one mode, against its base."""

    guest: Guest
    base: Side
    ours: Side
    same_tree: bool
    comparison: Comparison | None = None
    untimed: list[str] = field(default_factory=list)

    @property
    def suites(self) -> list[tuple[Suite, Suite]]:
        """A baseline may lack a suite that ran now."""
        bases = {suite.name: suite for suite in self.base.suites}
        return [(bases.get(each.name, Suite(each.name)), each) for each in self.ours.suites]

    @property
    def replays(self) -> list[Replay]:
        return [self.base.replay, self.ours.replay] if self.base.replay and self.ours.replay else []

    @property
    def is_broken(self) -> bool:
        return decision.decide(Evidence(self.suites, same_tree=self.same_tree)).broken

    def refusals(self, *, of_objects: bool) -> list[str]:
        """Most users' objects call helpers, so that replay cannot time them on any kernel."""
        titles: dict[str, dict[str, None]] = defaultdict(dict)
        for replay in self.replays:
            for name, reason in replay.refused.items():
                graph = replay.subject.graphs[name]
                if (graph.test == OBJECT_TEST) == of_objects:
                    titles[reason][graph.title] = None
        return [f"{decision.some_of(list(own))} not replayed: {why}" for why, own in titles.items()]

    def _not_replayed(self, a: Subject, b: Subject) -> Iterator[str]:
        yield from self.refusals(of_objects=False)
        lost = [graph.title for name, graph in a.graphs.items() if name not in b.graphs]
        if lost and self.same_tree:
            yield f"there is no code of {decision.some_of(lost)} to time"

    def compare(self, rules: Rules) -> None:
        a, b = self.base.subject, self.ours.subject
        if not a or not b or not (self.base.has_figures and self.ours.has_figures):
            return
        try:
            self.comparison = compare(a, b, self.replays, rules)
        except TailcostError as error:
            self.untimed.append(str(error).rstrip("."))
        if native_obstacle(a, b, rules) is None:
            self.untimed.clear()  # the kernel's own times decide
        else:
            self.untimed += self._not_replayed(a, b)

    def _code_is_the_same(self) -> bool:
        a, b = (side.subject.graphs if side.subject else {} for side in (self.base, self.ours))
        return (
            bool(a)
            and a.keys() == b.keys()
            and all(
                a[name].has_code and b[name].has_code and not first_difference(a[name], b[name])
                for name in a
            )
        )

    def decide(self, *, no_replay: bool) -> Decision:
        changes = self.comparison.changes if self.comparison else []
        only_counts = no_replay and all(change.row.source == "insns" for change in changes)
        # A baseline is there to be timed against, but a command under --patch may only test.
        measures = not self.same_tree or self.base.has_figures or self.ours.has_figures
        return decision.decide(
            Evidence(
                self.suites,
                changes,
                needs_times=measures and not (only_counts and self._code_is_the_same()),
                untimed=self.untimed,
                counts_decide=only_counts,
                same_tree=self.same_tree,
            )
        )
