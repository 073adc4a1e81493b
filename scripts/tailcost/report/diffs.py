# SPDX-License-Identifier: GPL-2.0
"""The JIT diff between any two subjects, as data for the page's script."""

import itertools
from collections.abc import Sequence
from typing import Any

from tailcost.errors import printable
from tailcost.jit.diff import pairs
from tailcost.jit.listing import Line, listing, why_missing
from tailcost.results.graph import Graph
from tailcost.results.subject import Subject


def _for_graph(graphs: Sequence[Graph | None]) -> dict[str, Any]:
    """Diff one graph between every two kernels. Kernels with the same listing share their diffs."""
    shapes: dict[tuple[Line, ...], int] = {}
    sides: list[dict[str, Any]] = []
    for graph in graphs:
        if graph and (lines := tuple(listing(graph))):
            shape = shapes.setdefault(lines, len(shapes))
            sides.append({"shape": shape, "jump": printable(graph.jump or "no")})
        else:
            sides.append({"missing": printable(why_missing(graph))})
    rows = {
        f"{shapes[a]},{shapes[b]}": [list(map(printable, pair.cells)) for pair in pairs(a, b)]
        for a, b in itertools.product(shapes, repeat=2)
    }
    return {"sides": sides, "rows": rows}


def between_all(subjects: Sequence[Subject]) -> dict[str, Any] | None:
    """Return the diffs of every graph, and which to show first. None if there is no code."""
    by_title = [{graph.title: graph for graph in each.graphs.values()} for each in subjects]
    titles = dict.fromkeys(title for own in by_title for title in own)
    diffs = {printable(title): _for_graph([own.get(title) for own in by_title]) for title in titles}
    keys = {title: found for title, found in diffs.items() if found["rows"]}
    if not keys:
        return None
    names = [printable(each.name) for each in subjects]
    key = "static" if "static" in keys else next(iter(keys))
    having = [n for n, side in zip(names, keys[key]["sides"], strict=True) if "shape" in side]
    return {"names": names, "by_key": keys, "first": {"key": key, "a": having[0], "b": having[-1]}}
