# SPDX-License-Identifier: GPL-2.0
"""The shape of the graph: its entries, its longest path, its cycles, and what nothing reaches."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tailcost.audit import digraph
from tailcost.audit.calls import Call
from tailcost.audit.unit import Unit

LIMIT = 33  # MAX_TAIL_CALL_CNT

Edges = dict[int, dict[int, Call]]  # from a program to those that it may call


class Hop(NamedTuple):
    call: Call
    target: int


Path = list[Hop]


@dataclass(frozen=True)
class Paths:
    entries: list[int]
    longest: Path  # passes no program twice. With cycles, there may be a longer one.
    longest_by_known_keys: Path
    farthest: Path  # the shortest way to the program that is farthest from all entries
    depths: dict[int, int]  # the fewest calls that lead to each program
    cycles: list[list[int]]  # the programs of each reach one another
    unreached: list[int]
    is_open: bool  # some call may lead to a program that the input does not name


def programs_on(path: Path) -> list[int]:
    return [path[0].call.program, *(hop.target for hop in path)] if path else []


def _edges(count: int, calls: Iterable[Call]) -> Edges:
    """Of two calls between the same programs, an indirect one is kept, which costs more."""
    edges: Edges = {program: {} for program in range(count)}
    for call in sorted(calls, key=lambda call: call.is_indirect):
        edges[call.program] |= dict.fromkeys(call.targets, call)
    return edges


def _entries(unit: Unit, edges: Edges, groups: list[list[int]], callers: set[int]) -> list[int]:
    """The programs that no slot holds. If none of those calls, the entry sits in a slot too."""
    held = {program for array in unit.graph.arrays for program in array.slots.values()}
    free = [program for program in edges if program not in held]
    if callers.intersection(free):
        return free
    group_of = {program: group[0] for group in groups for program in group}
    entered = {group_of[to] for at in edges for to in edges[at] if group_of[to] != group_of[at]}
    return sorted(free + [min(g) for g in groups if g[0] not in entered and g[0] in callers])


def _longest(edges: Edges, entries: Sequence[int]) -> Path:
    lengths: dict[int, int] = {}
    onward: dict[int, int] = {}
    for program in digraph.postorder(edges, entries):
        if finished := [target for target in edges[program] if target in lengths]:
            onward[program] = max(finished, key=lengths.__getitem__)
        lengths[program] = lengths[onward[program]] + 1 if finished else 0
    path, at = [], max(entries, key=lengths.__getitem__, default=-1)
    while at in onward:
        path.append(Hop(edges[at][onward[at]], onward[at]))
        at = onward[at]
    return path


def _nearest(edges: Edges, entries: Sequence[int]) -> tuple[dict[int, int], Path]:
    depths, came_by = dict.fromkeys(entries, 0), {}
    queue, at = deque(entries), -1
    while queue:
        at = queue.popleft()
        for target, call in edges[at].items():
            if target not in depths:
                depths[target], came_by[target] = depths[at] + 1, Hop(call, target)
                queue.append(target)
    path = []
    while at in came_by:
        path.append(came_by[at])
        at = came_by[at].call.program
    return depths, path[::-1]


def find(unit: Unit, calls: Sequence[Call]) -> Paths:
    count = len(unit.graph.programs)
    edges = _edges(count, calls)
    groups = digraph.components(edges, edges)
    entries = _entries(unit, edges, groups, {call.program for call in calls})
    depths, farthest = _nearest(edges, entries)
    is_open = any(call.is_open for call in calls)
    # A call of an unknown map may reach anything, and so may a program that user space adds.
    blind = any(not call.verdict.maps and call.is_open for call in calls)
    targeted = {target for targets in edges.values() for target in targets}
    unreached = [n for n in edges if n not in depths and not (is_open and n in targeted)]
    return Paths(
        entries,
        _longest(edges, entries),
        _longest(_edges(count, (call for call in calls if call.site.keys)), entries),
        farthest,
        depths,
        sorted(sorted(g) for g in groups if len(g) > 1 or g[0] in edges[g[0]]),
        [] if blind else unreached,
        is_open,
    )
