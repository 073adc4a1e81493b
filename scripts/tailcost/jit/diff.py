# SPDX-License-Identifier: GPL-2.0
"""Prints the code of graphs, or how it differs between two kernels."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from tailcost import output
from tailcost.jit.listing import Line, in_order_of_interest, listing, why_missing
from tailcost.results.case import COST_TEST, KEYS
from tailcost.results.graph import Graph
from tailcost.results.subject import Subject

CONTEXT = 2
BLANK = Line("")


@dataclass(frozen=True)
class Pair:
    """One line of a side-by-side diff. The marks are those of diff -y."""

    a: Line
    mark: str
    b: Line

    @property
    def cells(self) -> tuple[str, str, str, str]:
        return self.a.text, self.mark, self.b.text, self.b.job or self.a.job


def _matcher(a: Sequence[Line], b: Sequence[Line]) -> SequenceMatcher[str]:
    return SequenceMatcher(None, [x.text for x in a], [x.text for x in b], autojunk=False)


def pairs(a: Sequence[Line], b: Sequence[Line]) -> Iterator[Pair]:
    for tag, a_start, a_end, b_start, b_end in _matcher(a, b).get_opcodes():
        sides = a[a_start:a_end], b[b_start:b_end]
        for left, right in itertools.zip_longest(*sides, fillvalue=BLANK):
            mark = ">" if left is BLANK else "<" if right is BLANK else "|"
            yield Pair(left, "" if tag == "equal" else mark, right)


def _print_side_by_side(a: Sequence[Line], b: Sequence[Line]) -> None:
    output.table(("A", "", "B", "job"), (pair.cells for pair in pairs(a, b)))


def _print_unified(a: Sequence[Line], b: Sequence[Line]) -> None:
    rows: list[tuple[str, str]] = []
    for group in _matcher(a, b).get_grouped_opcodes(CONTEXT):
        rows += [("   ...", "")] if rows else []
        for tag, a_start, a_end, b_start, b_end in group:
            if tag != "equal":
                rows += [("-" + x.text, x.job) for x in a[a_start:a_end]]
            sign = " " if tag == "equal" else "+"
            rows += [(sign + x.text, x.job) for x in b[b_start:b_end]]
    output.table(("", ""), rows, " ")  # the indent keeps git am from taking this for a patch


def heading(graph: Graph) -> str:
    return f"{graph.key} key" if graph.test == COST_TEST else graph.title


def _jumps(*graphs: Graph) -> str:
    jumps = " -> ".join(dict.fromkeys(graph.jump for graph in graphs if graph.jump))
    return f"{jumps} jump" if jumps else "no tail call"


def _is_chosen(graph: Graph, keys: Sequence[str], part: str) -> bool:
    return part in graph.name and (graph.key in keys or set(keys) == set(KEYS))


def print_hop(subject: Subject, keys: Sequence[str] = KEYS, part: str = "") -> bool:
    """Print the graphs that have part in their names. Return False if none has code."""
    output.line(subject.describe())
    graphs = [graph for graph in subject.graphs.values() if _is_chosen(graph, keys, part)]
    for graph in graphs:
        output.line()
        if lines := listing(graph):
            kind = f" ({graph.prog_type})" if graph.prog_type else ""  # a snapshot has several
            output.line(f"{heading(graph)}, {_jumps(graph)}{kind}")
            output.table(("", ""), [(line.text, line.job) for line in lines])
        else:
            output.line(f"{heading(graph)}: no code: {why_missing(graph)}.")
    if not graphs:
        output.line("No code: no test that keeps it ran, or none was chosen.")
    return any(graph.has_code for graph in graphs)


def _texts(lines: Sequence[Line]) -> list[str]:
    return [line.text for line in lines]


def first_difference(a: Graph, b: Graph) -> tuple[list[Line], list[Line]] | None:
    """Return both listings of the first program that differs. Both graphs must have code."""
    numbers = in_order_of_interest(a) if len(a.programs) == len(b.programs) else [None]
    for number in numbers:
        old, new = listing(a, number), listing(b, number)
        if _texts(old) != _texts(new) or number is None:
            return old, new
    return None


def _counterparts(a: Subject, b: Subject) -> list[tuple[Graph | None, Graph | None]]:
    """Pair the graphs of A and B by name. A tc graph may be paired with the same one for XDP."""
    left, found = dict(b.graphs), []
    twins = [(graph, left.pop(name, None)) for name, graph in a.graphs.items()]
    for graph, twin in twins:
        alike = (g for g in left.values() if (g.test, g.title) == (graph.test, graph.title))
        cousin = None if twin else next(alike, None)
        found.append((graph, left.pop(cousin.name) if cousin else twin))
    return [*found, *((None, graph) for graph in left.values())]


def print_diff(
    a: Subject,
    b: Subject,
    keys: Sequence[str] = KEYS,
    *,
    unified: bool,
    part: str = "",
    most: int | None = None,
) -> bool:
    """Print up to most diffs, and name the others. Return False if nothing could be compared."""
    signs = (" (-)", " (+)") if unified else ("", "")
    output.paragraph(f"A{signs[0]}: {a.describe()}")
    output.paragraph(f"B{signs[1]}: {b.describe()}")
    compared, printed = False, 0
    named: dict[str, list[str]] = defaultdict(list)
    for old, new in _counterparts(a, b):
        graph = old or new
        if not graph or not _is_chosen(graph, keys, part):
            continue
        if not old or not new or not old.has_code or not new.has_code:
            sides = {"A": old, "B": new}.items()
            why = "; ".join(f"{s}: {why_missing(g)}" for s, g in sides if not g or not g.has_code)
            named[f"For want of code ({why}), it cannot compare"].append(heading(graph))
            continue
        compared = True
        listings = first_difference(old, new)
        if not listings and graph.test == COST_TEST:
            output.line()
            output.line(f"{heading(graph)}, {_jumps(old, new)}: no difference.")
        elif not listings:
            named["The code is the same"].append(heading(graph))
        elif most is not None and printed >= most:
            named["These differ too, as `tailcost jit A B` shows"].append(heading(graph))
        else:
            printed += 1
            output.line()
            output.line(f"{heading(graph)}, {_jumps(old, new)}:")
            (_print_unified if unified else _print_side_by_side)(*listings)
    if not compared and not named:
        named["For want of code, it cannot compare"].append("anything")
    for text, names in named.items():
        output.line()
        output.paragraph(f"{text}: {', '.join(names)}.")
    return compared
