# SPDX-License-Identifier: GPL-2.0
"""Replays both sides of comparisons until their rows are decided."""

import dataclasses
import time
from collections.abc import Collection, Sequence

from tailcost import replay
from tailcost.compare import changes
from tailcost.compare.changes import Change, Comparison, Rules
from tailcost.errors import TailcostError
from tailcost.replay import Replay
from tailcost.replay.timed import Timed
from tailcost.results.subject import Subject

Pair = tuple[Replay, Replay]

ROUND = 1.5  # seconds
PATIENCE = 4  # rows that stay undecided are sampled for up to this many times the budget


def _could_go_either_way(change: Change, threshold: float) -> bool:
    """Whether more samples could change a verdict: it is unsure, or near the threshold."""
    beyond = {change.exceeds(threshold, bound) for bound in change.difference.interval or ()}
    return change.verdict == "unsure" or len(beyond) > 1


def _undecided_graphs(pairs: Sequence[Pair], rules: Rules) -> set[Timed]:
    """Return the graphs that need more samples, or whose samples came from a shared core."""
    found = set()
    for a, b in pairs:
        names, shared = changes.graph_names(a.subject.graphs.values()), a.lacking_own_core()
        for change in changes.sampled_changes(a.subject, b.subject, (a, b), rules):
            if change.row.source != "replay" or change.same_code or change.unchecked:
                continue
            name = names[change.row[:3]]
            if name in shared or _could_go_either_way(change, rules.threshold):
                found |= {side.graphs[name] for side in (a, b)}
    return found


def _changed_graphs(pairs: Sequence[Pair]) -> set[Timed]:
    return {
        side.graphs[name]
        for a, b in pairs
        for name in (a.graphs.keys() & b.graphs.keys()) - changes.same_code(a, b)
        for side in (a, b)
    }


def until_decided(
    pairs: Sequence[Pair], rules: Rules, budget: float, lengths: Collection[int]
) -> None:
    """Time every graph for the budget, and then go on with those that are still undecided."""
    replays = list(dict.fromkeys(side for pair in pairs for side in pair))
    deadline = time.monotonic() + PATIENCE * budget
    if rules.trust_same_code:
        replay.sample(replays, budget / 4, lengths)
        replay.sample(replays, budget * 3 / 4, lengths, only=_changed_graphs(pairs))
    else:
        replay.sample(replays, budget, lengths)
    headlines = dataclasses.replace(rules, every_row=False, only_jit=False)
    while time.monotonic() < deadline and (graphs := _undecided_graphs(pairs, headlines)):
        replay.sample(replays, min(ROUND, budget), lengths, only=graphs)


def replay_and_compare(a: Subject, b: Subject, rules: Rules, budget: float) -> Comparison:
    """Compare two subjects, with a replay of the graphs they share unless native times decide."""
    shared = a.graphs.keys() & b.graphs.keys()
    can_replay = shared and a.is_x86 and b.is_x86
    if rules.no_replay or not can_replay or changes.native_times_decide(a, b, rules):
        return changes.compare(a, b, [], rules)

    old, new = replay.prepare([a, b], lambda graph: graph.name in shared)
    for each in (old, new):
        if each.broken:
            raise TailcostError(f"{each.subject.runs[0].path}: {' '.join(each.refusals)}")
    lengths = replay.ALL_LENGTHS if rules.every_row else replay.SUMMARY_LENGTHS
    until_decided([(old, new)], rules, budget, lengths)
    return changes.compare(a, b, [old, new], rules)
