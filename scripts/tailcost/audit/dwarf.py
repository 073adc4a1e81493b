# SPDX-License-Identifier: GPL-2.0
"""Reads from an object's DWARF through which calls an instruction was inlined."""

import bisect
import io
import posixpath
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile

from tailcost.audit.elf import Address, Elf

MAX_INFO = 16 << 20  # bytes of .debug_info. pyelftools takes about 2 s for a megabyte.
_WITH_ADDRESSES = (".debug_info", ".debug_addr", ".debug_ranges", ".debug_rnglists")


class Inlining(NamedTuple):
    function: str  # that was inlined
    file: str  # where it was called
    line: int


def _linked(file: Elf) -> bytes:
    """Return the file with its DWARF relocated, as if section N were at the address N << 32.

    Every section of an object starts at 0, so addresses would be ambiguous without this.
    """
    data = bytearray(file.data)
    for index, section in enumerate(file.sections):
        if section.name not in (*_WITH_ADDRESSES, ".debug_str_offsets"):
            continue
        for offset, symbol in file.relocations(index).items():
            is_code = file.sections[symbol.section].is_code if symbol.section < 0xFF00 else False
            if shift := symbol.value + (symbol.section << 32 if is_code else 0):
                field, at = file.order + ("Q" if is_code else "I"), section.offset + offset
                struct.pack_into(field, data, at, struct.unpack_from(field, data, at)[0] + shift)
    return bytes(data)


def _ranges(die: Any) -> Iterator[tuple[int, int]]:
    """Yield the addresses that an inlined function covers."""
    found, unit = die.attributes, die.cu
    if "DW_AT_ranges" in found:
        start = unit.get_top_DIE().attributes.get("DW_AT_low_pc")
        base, lists = start.value if start else 0, die.dwarfinfo.range_lists()
        for entry in lists.get_range_list_at_offset(found["DW_AT_ranges"].value, unit):
            if isinstance(entry, BaseAddressEntry):
                base = entry.base_address
            else:
                shift = 0 if entry.is_absolute else base
                yield shift + entry.begin_offset, shift + entry.end_offset
    elif "DW_AT_high_pc" in found:
        low, high = found["DW_AT_low_pc"].value, found["DW_AT_high_pc"]
        yield low, high.value + (0 if "addr" in high.form else low)


def _text(die: Any, attribute: str) -> str:
    found = die.attributes.get(attribute)
    return str(found.value.decode(errors="replace")) if found else ""


def _file_names(unit: Any) -> list[str]:
    """Return a unit's source files by number. Before DWARF 5, files and folders count from 1."""
    header = unit.dwarfinfo.line_program_for_CU(unit).header
    unused = [b""] if header.version < 5 else []
    folders, home = (
        [*unused, *header.include_directory],
        _text(unit.get_top_DIE(), "DW_AT_comp_dir"),
    )
    # Folder 0 is the unit's own.
    names = (
        posixpath.join(folders[f.dir_index] * bool(f.dir_index), f.name) for f in header.file_entry
    )
    return [posixpath.join(home, name.decode(errors="replace")) for name in (*unused, *names)]


def _read(file: Elf, addresses: Sequence[int]) -> dict[int, list[Inlining]]:
    chains: dict[int, list[Inlining]] = defaultdict(list)
    info = ELFFile(io.BytesIO(_linked(file))).get_dwarf_info(False, follow_links=False)
    for unit in info.iter_CUs():
        names = _file_names(unit)
        for die in unit.iter_DIEs():  # a caller comes before what it inlines
            if die.tag != "DW_TAG_inlined_subroutine" or "DW_AT_call_line" not in die.attributes:
                continue
            for low, high in _ranges(die):
                first, end = (bisect.bisect_left(addresses, each) for each in (low, high))
                for address in addresses[first:end]:
                    function = _text(
                        die.get_DIE_from_attribute("DW_AT_abstract_origin"), "DW_AT_name"
                    )
                    number, line = (
                        die.attributes[f"DW_AT_call_{x}"].value for x in ("file", "line")
                    )
                    chains[address].insert(0, Inlining(function, names[number], line))
    return chains


def inlinings(file: Elf, places: Sequence[Address]) -> dict[Address, list[Inlining]] | None:
    """Return the inlined calls around each place, from the innermost on. None without DWARF."""
    if not 0 < len(file.named(".debug_info")) <= MAX_INFO:
        return None
    try:
        chains = _read(file, sorted(section << 32 | offset for section, offset in places))
    except Exception:  # pyelftools raises all kinds on DWARF that it cannot read. BTF then serves.
        return None
    return {(section, offset): chains[section << 32 | offset] for section, offset in places}
