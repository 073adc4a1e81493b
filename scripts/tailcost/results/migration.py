# SPDX-License-Identifier: GPL-2.0
"""Brings the records of formats 1 and 2 up to today's.

A new field whose default is right for older files needs nothing here. The facts about a graph's
machine code are added by format2.py, and only when a command asks for graphs.
"""

import re
import statistics
from collections.abc import Sequence
from typing import TypeVar

from msgspec import structs

from tailcost.results import format1, steadiness
from tailcost.results.case import Case
from tailcost.results.fields import Record
from tailcost.results.graph import Graph
from tailcost.results.records import Histogram, Reference, Samples

AnyCase = TypeVar("AnyCase", bound=Case)
PACKED_STAGE = re.compile(r"stage(0[1-9]|[1-9]\d{1,3})/(.+)", re.ASCII)


def _with_stage(case: AnyCase) -> AnyCase:
    """Format 2 kept a stage's number and program in the metric."""
    if not (found := PACKED_STAGE.fullmatch(case.metric)):
        return case
    return structs.replace(case, metric="", stage=int(found[1]), stage_program=found[2])


def migrate(record: Record) -> Record:
    if isinstance(record, format1.Chain):
        return record.as_graph()
    # Format 1 had only a case's name, and in format 2 a test could still leave the fields out.
    if isinstance(record, Samples | Histogram) and record.name != record.case:
        case = format1.parse_case(record.test, record.prog_type, record.case)
        return structs.replace(record, **structs.asdict(case))
    if isinstance(record, Samples):
        return _with_stage(record)
    if isinstance(record, Graph):
        return structs.replace(record, deltas=list(map(_with_stage, record.deltas)))
    return record


def mark_slow_figures(records: Sequence[Record]) -> list[Record]:
    """Add the caveat that a run of format 1 or 2 lacks, as helpers/steadiness.c would have.

    A native reference comes before its samples, and a replay's after all of them.
    """
    loops = [each for each in records if isinstance(each, Reference)]
    current: dict[str, Reference] = {each.source: each for each in loops if each.source == "replay"}

    def is_slow(loop: Reference) -> bool:
        usual = statistics.median(loop.values)
        best = min(statistics.median(each.values) for each in loops if each.source == loop.source)
        return steadiness.is_shared(usual, loop.least) or usual > best * steadiness.UNSTEADY

    slow = {id(loop) for loop in loops if is_slow(loop)}
    marked: list[Record] = []
    for record in records:
        if isinstance(record, Reference):
            current[record.source] = record
        if isinstance(record, Samples) and id(current.get(record.source)) in slow:
            marked.append(structs.replace(record, caveat=record.caveat or steadiness.SLOW_MACHINE))
        else:
            marked.append(record)
    return marked
