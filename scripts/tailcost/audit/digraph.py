# SPDX-License-Identifier: GPL-2.0
"""Hands the audit's directed graphs to SciPy's csgraph: of blocks, of functions and of programs.

A graph is a list that gives the successors of each node, and nodes are numbered from 0.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import scipy  # loads csgraph on first use, so only an audit with a tail call waits for it

Successors = Sequence[Collection[int]]


def _matrix(graph: Successors, roots: Collection[int]) -> Any:
    """Add a last node that leads to all of the roots, since SciPy starts from one node."""
    rows = [*graph, roots]
    heads = list(itertools.chain.from_iterable(rows))
    ends = [0, *itertools.accumulate(map(len, rows))]
    return scipy.sparse.csr_matrix(([1.0] * len(heads), heads, ends), (len(rows), len(rows)))


def nearest_first(graph: Successors, roots: Collection[int]) -> dict[int, int | None]:
    """Map each node that the roots reach to the node before it on a shortest way, or to None."""
    order, parents = scipy.sparse.csgraph.breadth_first_order(_matrix(graph, roots), len(graph))
    pairs = zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True)
    return {node: None if parent == len(graph) else parent for node, parent in pairs}


def components(graph: Successors, roots: Collection[int]) -> list[list[int]]:
    """Return the strongly connected components that the roots reach, in topological order.

    The nodes of each are in reverse postorder, so only an edge that closes a cycle leads back.
    """
    matrix = _matrix(graph, roots)
    preorder, parents = scipy.sparse.csgraph.depth_first_order(matrix, len(graph))
    labels = scipy.sparse.csgraph.connected_components(matrix, connection="strong")[1].tolist()
    path, postorder = [len(graph)], []
    for node, parent in zip(preorder[1:].tolist(), parents[preorder[1:]].tolist(), strict=True):
        while path[-1] != parent:
            postorder.append(path.pop())
        path.append(node)
    groups: dict[int, list[int]] = {}
    for node in path[1:] + postorder[::-1]:
        groups.setdefault(labels[node], []).append(node)
    return list(groups.values())


def in_order(graph: Successors, roots: Collection[int]) -> list[int]:
    """Return all that the roots reach. Each edge leads onward, unless it closes a cycle."""
    return list(itertools.chain.from_iterable(components(graph, roots)))
