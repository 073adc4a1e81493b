# SPDX-License-Identifier: GPL-2.0
"""Reads from a vmlinux which instructions came from which lines of source."""

import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from elftools.dwarf.lineprogram import LineProgram
from elftools.elf.elffile import ELFFile

Addresses = dict[tuple[str, int], set[int]]  # by file and line


def _file_names(program: LineProgram, wanted: Collection[str]) -> dict[int, str]:
    """Number the wanted files as this table does. DWARF 5 counts from 0, and the others from 1."""
    first = 0 if program.header.version >= 5 else 1
    folders = [b""] * first + list(program.header.include_directory)
    names = {}
    for number, entry in enumerate(program.header.file_entry, first):
        path = os.path.normpath(b"/" + folders[entry.dir_index] + b"/" + entry.name).decode()
        for name in wanted:
            if path.endswith(f"/{name}"):
                names[number] = name
    return names


def read(vmlinux: Path, compiled: Collection[str], wanted: Collection[str]) -> Addresses:
    """Return the addresses of the wanted files' lines, in the objects of the compiled files.

    The compiler moves instructions out of the branches that they belong to, but it marks where
    each statement begins. A line that has such marks gets only those.
    """
    statements: Addresses = defaultdict(set)
    others: Addresses = defaultdict(set)
    with vmlinux.open("rb") as file:
        elf = ELFFile(file)
        if not elf.get_section_by_name(".debug_line"):
            return {}
        dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        for unit in dwarf.iter_CUs():
            program = dwarf.line_program_for_CU(unit)
            if not program or not _file_names(program, compiled):
                continue
            names = _file_names(program, wanted)
            for state in (entry.state for entry in program.get_entries()):
                if state and not state.end_sequence and state.file in names:
                    table = statements if state.is_stmt else others
                    table[names[state.file], state.line].add(state.address)
    return others | statements
