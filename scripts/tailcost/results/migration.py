# SPDX-License-Identifier: GPL-2.0
"""Brings the records of formats 1 and 2 up to today's.

A new field whose default is right for older files needs nothing here. The facts about a graph's
machine code are added by format2.py, and only when a command asks for graphs.
"""

from msgspec import structs

from tailcost.results import format1
from tailcost.results.fields import Record
from tailcost.results.records import Histogram, Samples


def migrate(record: Record) -> Record:
    if isinstance(record, format1.Chain):
        return record.as_graph()
    # Format 1 had only a case's name, and in format 2 a test could still leave the fields out.
    if isinstance(record, Samples | Histogram) and record.name != record.case:
        case = format1.parse_case(record.test, record.prog_type, record.case)
        return structs.replace(record, **structs.asdict(case))
    return record
