# SPDX-License-Identifier: GPL-2.0
"""The shape of the graph: its entries, its longest path, its cycles, and what nothing reaches."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tailcost.audit import digraph
from tailcost.audit.calls import Call
from tailcost.audit.unit import Filling, Unit

LIMIT = 33  # MAX_TAIL_CALL_CNT
# Among cycles, finding the longest path is NP-hard. The search for it may look at so many edges.
MAX_SEARCH_STEPS = 300_000


class Edge(NamedTuple):
    call: Call
    target: int


Route = list[Edge]


@dataclass(frozen=True)
class Paths:
    entries: list[int]
    longest: Route  # passes no program twice
    is_longest_proved: bool  # the search ended, so no such route is longer
    longest_by_known_keys: Route
    farthest: Route  # the shortest way to the program that is farthest from all entries
    depths: dict[int, int]  # the fewest calls that lead to each program
    cycles: list[list[int]]  # the programs of each reach one another
    unreached: list[int]
    is_open: bool  # some call may lead to a program that the input does not name
    is_guessed: bool  # some call leads through slots that are known only by a convention

    @property
    def most_calls(self) -> int | None:
        """The length of the longest route, or None if nothing is known of it."""
        return None if self.is_open and not self.longest else len(self.longest)

    @property
    def is_exact(self) -> bool:
        """Whether no chain can make more calls than the longest route."""
        return not (self.is_open or self.is_guessed or self.cycles)


def programs_on(route: Route) -> list[int]:
    return [route[0].call.program, *(edge.target for edge in route)] if route else []


class _CallGraph:
    """The programs, and after them a node for each array.

    A call into a crowded array leads to the array's node, and that to the array's programs. So
    the number of edges stays linear.
    """

    def __init__(self, unit: Unit, calls: Iterable[Call]) -> None:
        self.count = len(unit.graph.programs)
        nodes = {array: self.count + number for number, array in enumerate(unit.arrays)}
        self._calls: list[dict[int, Call]] = [{} for _ in range(self.count)]
        # Of two calls between the same programs the indirect one is kept, which costs more.
        for call in sorted(calls, key=lambda call: call.is_indirect):
            arrays = [nodes[slot.array] for slot in call.slots if slot.is_whole_array]
            self._calls[call.program] |= dict.fromkeys(call.targets + arrays, call)
        used = {node for each in self._calls for node in each}
        self.successors = [list(each) for each in self._calls] + [
            list(dict.fromkeys(unit.arrays[array].slots.values())) if node in used else []
            for array, node in nodes.items()
        ]
        self.components = digraph.components(self.successors, range(self.count))

    def edge(self, caller: int, target: int) -> Edge:
        own = self._calls[caller]
        arrays = (n for n in own if n >= self.count and target in self.successors[n])
        return Edge(own[next(arrays, target)], target)

    def route(self, programs: Sequence[int]) -> Route:
        return list(map(self.edge, programs, programs[1:]))

    def programs(self, nodes: Iterable[int]) -> list[int]:
        return [node for node in nodes if node < self.count]

    def cycles(self) -> list[list[int]]:
        looped = (g for g in self.components if len(g) > 1 or g[0] in self.successors[g[0]])
        return sorted(sorted(self.programs(group)) for group in looped)

    def sources(self) -> list[int]:
        """Return a program of each component that no other component leads to."""
        labels = {node: label for label, group in enumerate(self.components) for node in group}
        entered = {labels[b] for a in labels for b in self.successors[a] if labels[a] != labels[b]}
        return [min(group) for label, group in enumerate(self.components) if label not in entered]

    def nearest(self, entries: Sequence[int]) -> tuple[dict[int, int], Route]:
        """Return the fewest calls that lead to each program, and the way to the farthest one."""
        depths: dict[int, int] = {}
        callers: dict[int, int | None] = {}
        for node, parent in digraph.nearest_first(self.successors, entries).items():
            if node < self.count:
                is_array = parent is not None and parent >= self.count
                caller = callers[node] = callers[parent] if parent and is_array else parent
                depths[node] = 0 if caller is None else depths[caller] + 1
            else:
                callers[node] = parent
        way = [max(depths, key=depths.__getitem__)] if depths else []
        while way and (caller := callers[way[-1]]) is not None:
            way.append(caller)
        return depths, self.route(way[::-1])

    def _bounds(self) -> dict[int, int]:
        """Return the most programs that a path from each node can pass. Exact without cycles."""
        bounds: dict[int, int] = {}
        for group in reversed(self.components):
            onward = (bounds.get(to, 0) for node in group for to in self.successors[node])
            bounds |= dict.fromkeys(group, len(self.programs(group)) + max(onward, default=0))
        return bounds

    def longest(self, entries: Sequence[int]) -> tuple[Route, bool]:
        """Return the longest route that passes no program twice, and whether it surely is.

        This is a depth-first search that tries the highest bound first, and drops each branch
        whose bound cannot beat the best route so far.
        """
        bounds = self._bounds()

        def promise(node: int) -> int:
            return -bounds[node]

        ordered = [sorted(each, key=promise) for each in self.successors]

        def targets(program: int) -> Iterator[int]:
            arrays = (ordered[node] for node in ordered[program] if node >= self.count)
            return iter(heapq.merge(self.programs(ordered[program]), *arrays, key=promise))

        best: list[int] = []
        path: dict[int, None] = {}  # an ordered set
        choices = [iter(sorted(entries, key=promise))]
        most = max((bounds[entry] for entry in entries), default=0)
        for _ in range(MAX_SEARCH_STEPS):
            program = next(choices[-1], None)
            if program is not None and len(path) + bounds[program] > len(best):
                if program not in path:
                    path[program] = None
                    choices.append(targets(program))
                continue
            best = list(path) if len(path) > len(best) else best
            if not path or len(best) == most:
                return self.route(best), True
            path.popitem()
            choices.pop()
        return self.route(max(best, list(path), key=len)), False


def _entries(unit: Unit, graph: _CallGraph, callers: set[int]) -> list[int]:
    """Return the programs that no slot holds. If none of those calls, the entry sits in a slot."""
    held = {program for array in unit.graph.arrays for program in array.slots.values()}
    free = [program for program in range(graph.count) if program not in held]
    if callers.intersection(free):
        return free
    return sorted(free + [program for program in graph.sources() if program in callers])


def find(unit: Unit, calls: Sequence[Call]) -> Paths:
    graph = _CallGraph(unit, calls)
    entries = _entries(unit, graph, {call.program for call in calls})
    depths, farthest = graph.nearest(entries)
    is_open = any(call.is_open for call in calls)
    # A call of an unknown map may reach anything, and so may a program that user space adds.
    is_blind = any(not call.prediction.maps and call.is_open for call in calls)
    targeted = {node for nodes in graph.successors for node in nodes} if is_open else set()
    unreached = [n for n in range(graph.count) if n not in depths and n not in targeted]
    by_known_keys = _CallGraph(unit, (call for call in calls if call.prediction.keys))
    return Paths(
        entries,
        *graph.longest(entries),
        by_known_keys.longest(entries)[0],
        farthest,
        depths,
        graph.cycles(),
        [] if is_blind else unreached,
        is_open,
        any(unit.fillings.get(s.array) is Filling.GUESS for call in calls for s in call.slots),
    )
