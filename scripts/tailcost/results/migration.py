# SPDX-License-Identifier: GPL-2.0
"""Brings the records of an older format up to today's, one format at a time.

A new field whose default is right for older files needs nothing here. Graphs are migrated in
format2.py, and only when a command asks for them.
"""

from tailcost.results.fields import Record


def _from_format_2(record: Record) -> Record:
    return record


def migrate(record: Record, version: int) -> Record:
    return _from_format_2(record) if version <= 2 else record
