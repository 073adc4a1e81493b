# SPDX-License-Identifier: GPL-2.0
"""The migration of a graph from format 2, which kept x86 code and no facts about it."""

import itertools

import msgspec

from tailcost.jit import x86
from tailcost.results.graph import Graph


def _returns(graph: Graph) -> str:
    thunks = {thunk.start: thunk.name for thunk in graph.thunks}
    for function in graph.functions:
        for first, second in itertools.pairwise(x86.decode(function)):
            if first.mnemonic == "leave" and second.mnemonic == "ret":
                return "plain"
            if first.mnemonic == "leave" and second.mnemonic == "jmp" and second.target:
                return thunks.get(second.target, "thunk")
    return "unknown"


def migrate_graph(graph: Graph) -> Graph:
    return msgspec.structs.replace(graph, returns=_returns(graph))
