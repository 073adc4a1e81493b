# SPDX-License-Identifier: GPL-2.0
"""The migration from format 1, which named a case by one string and knew one shape of chain."""

import re
from typing import Annotated

from msgspec import Meta

from tailcost.results.case import KEYS, PER_CALL, PER_CALL_4, Case
from tailcost.results.fields import Record
from tailcost.results.graph import Code, Delta, Entry, Function, Graph, ProgArray, Program

MAX_TAIL_CALLS = 33
LENGTH = re.compile(r"len(\d\d)", re.ASCII)

# The words that start a metric, in the tests whose cases have no key to show where it starts.
METRICS = {
    "tailcall_cost_merged": {PER_CALL, "per_rule"},
    "tailcall_dispatch": {"added"},
    "tailcall_spread": {"median", "p90", "p99", "stddev", "mean", "step"},
    "tailcall_traffic": {PER_CALL, "difference", "throughput", "run_time", "clock", "veth_poll"},
}


def parse_case(test: str, prog_type: str, name: str) -> Case:
    """Split a name into fields. Joining them gives the same name again, whatever it was."""
    words = name.split("/")
    if not all(words):
        return Case(test, prog_type, name)
    if words[0] in KEYS:
        key, *rest = words
        if rest and (length := LENGTH.fullmatch(rest[0])):
            return Case(test, prog_type, "", key, int(length[1]), "/".join(rest[1:]))
        return Case(test, prog_type, "", key, None, "/".join(rest))
    split = next((i for i, word in enumerate(words) if word in METRICS.get(test, ())), len(words))
    return Case(test, prog_type, "/".join(words[:split]), metric="/".join(words[split:]))


class Chain(Record, tag="jit"):
    """The machine code of 34 programs of one function each, where slot i holds program i."""

    test: str
    key: str
    prog_type: str
    jump: str
    reason: str | None
    images: Annotated[list[Code], Meta(max_length=64)]
    thunks: Annotated[list[Code], Meta(max_length=256)]

    def as_graph(self) -> Graph:
        """The same chain as format 2 would have kept it."""
        count = len(self.images)
        graph = Graph(
            test=self.test,
            key=self.key,
            prog_type=self.prog_type,
            jump=self.jump,
            reason=self.reason,
            programs=[Program("", [Function(each.addr, each.code)]) for each in self.images],
            arrays=[ProgArray("slots", count, {slot: slot for slot in range(1, count)})],
            thunks=self.thunks,
        )
        if count == MAX_TAIL_CALLS + 1:
            graph.entries = [
                Entry(
                    program=MAX_TAIL_CALLS - length,
                    result=MAX_TAIL_CALLS,
                    key=self.key,
                    length=length,
                )
                for length in range(count)
            ]
            graph.deltas = [
                Delta(a=length, b=0, divisor=length, key=self.key, metric=metric, headline=True)
                for metric, length in ((PER_CALL, MAX_TAIL_CALLS), (PER_CALL_4, 4))
            ]
        return graph
