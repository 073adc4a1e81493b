# SPDX-License-Identifier: GPL-2.0
"""Replays both sides of comparisons until their rows are decided."""

import dataclasses
import time
from collections.abc import Collection, Sequence

from tailcost import replay
from tailcost.compare import changes
from tailcost.compare.changes import Change, Rules
from tailcost.replay import Replay, Timed
from tailcost.replay.caveats import BLIND

Pair = tuple[Replay, Replay]

ROUND = 1.5  # seconds
PATIENCE = 4  # times the budget, for rows that stay undecided


def _could_go_either_way(change: Change, threshold: float) -> bool:
    """Also a row that has a verdict, if its interval holds the threshold."""
    beyond = {change.exceeds(threshold, bound) for bound in change.difference.interval or ()}
    return change.verdict == "unsure" or len(beyond) > 1


def _open_graphs(pairs: Sequence[Pair], rules: Rules) -> set[Timed]:
    found = set()
    for a, b in pairs:
        names, shared = changes.graph_names(a), a.lacking_own_core()
        for change in changes.timed_changes(a.subject, b.subject, (a, b), rules):
            if change.row.source != "replay" or change.same_code or change.caveat == BLIND:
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
    """Every graph is timed once. The time after that goes to those that need it."""
    replays = list(dict.fromkeys(side for pair in pairs for side in pair))
    deadline = time.monotonic() + PATIENCE * budget
    if rules.trust_same_code:
        replay.sample(replays, budget / 4, lengths)
        replay.sample(replays, budget * 3 / 4, lengths, only=_changed_graphs(pairs))
    else:
        replay.sample(replays, budget, lengths)
    headlines = dataclasses.replace(rules, every_row=False)
    while time.monotonic() < deadline and (graphs := _open_graphs(pairs, headlines)):
        replay.sample(replays, min(ROUND, budget), lengths, only=graphs)
