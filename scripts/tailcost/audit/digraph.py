# SPDX-License-Identifier: GPL-2.0
"""Walks of a directed graph: of basic blocks, of functions or of programs. None recurses."""

from collections.abc import Iterable, Mapping

Edges = Mapping[int, Iterable[int]]


def postorder(edges: Edges, roots: Iterable[int], seen: set[int] | None = None) -> list[int]:
    """All that the roots reach. An edge leads to an earlier node, unless it closes a cycle."""
    seen = set() if seen is None else seen
    order = []
    path = [(-1, iter(roots))]
    while path:
        node, successors = path[-1]
        for successor in successors:
            if successor not in seen:
                seen.add(successor)
                path.append((successor, iter(edges[successor])))
                break
        else:
            order.append(node)
            path.pop()
    return order[:-1]


def components(edges: Edges, roots: Iterable[int]) -> list[list[int]]:
    """The strongly connected components in topological order, each in reverse postorder."""
    order = postorder(edges, roots)[::-1]
    rank = {node: index for index, node in enumerate(order)}
    reverse: dict[int, list[int]] = {node: [] for node in order}
    for node in order:
        for successor in edges[node]:
            reverse[successor].append(node)
    seen: set[int] = set()
    return [
        sorted(postorder(reverse, [node], seen), key=rank.__getitem__)
        for node in order
        if node not in seen
    ]
