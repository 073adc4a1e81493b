# SPDX-License-Identifier: GPL-2.0
"""An object's maps, and each way in which a file says what its prog arrays hold."""

import bisect
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tailcost.audit import btf, elf
from tailcost.audit.code import MAP_TYPE_PROG_ARRAY, MapShape, UnusableError
from tailcost.audit.elf import Address
from tailcost.audit.unit import Filling, Misfit
from tailcost.results.graph import MAX_MAPS, ProgArray

POINTER_SIZE = 8
_NUMBER = r"(0[xX][0-9a-fA-F]{1,8}|[0-9]{1,10})"


@dataclass(frozen=True)
class Definition:
    id: int
    address: Address
    shape: MapShape
    values_offset: int | None = None
    iproute2_id: int = 0


class _Entry(NamedTuple):
    array: int
    key: int
    program: int
    filling: Filling


def _is_legacy(section: elf.ElfSection) -> bool:
    return section.name == "maps" or section.name.startswith("maps/")


def _legacy(file: elf.Elf, symbol: elf.Symbol, size: int) -> tuple[MapShape, int]:
    """Read a struct bpf_map_def, or iproute2's bpf_elf_map, which has an id after the flags."""
    data = file.sections[symbol.section].data[symbol.value :][: min(size, 24)]
    if len(data) < 16:
        raise UnusableError(f"the definition of the map {file.name(symbol)} is cut off")
    *fields, map_id = struct.unpack(f"{file.order}6I", bytes(data).ljust(24, b"\0"))
    return MapShape(file.name(symbol), *fields), map_id


def definitions(file: elf.Elf, types: btf.Types) -> dict[Address, Definition]:
    by_section: dict[int, list[elf.Symbol]] = {
        index: []
        for index, section in enumerate(file.sections)
        if section.name == ".maps" or _is_legacy(section)
    }
    for symbol in file.symbols:
        if symbol.section in by_section and symbol.type != elf.STT_SECTION:
            by_section[symbol.section].append(symbol)
    if sum(map(len, by_section.values())) > MAX_MAPS:
        raise UnusableError(f"it has more than {MAX_MAPS:,} maps, the limit")
    found: dict[Address, Definition] = {}
    for index, symbols in by_section.items():
        section = file.sections[index]
        for symbol in {each.value: each for each in symbols}.values():
            map_id, address = len(found) + 1, (index, symbol.value)
            if _is_legacy(section):
                shape, iproute2_id = _legacy(
                    file, symbol, symbol.size or len(section.data) // len(symbols)
                )
                found[address] = Definition(map_id, address, shape, None, iproute2_id)
            else:
                found[address] = Definition(
                    map_id, address, *types.map_definition(file.name(symbol))
                )
    return found


def initial_values(
    file: elf.Elf, maps: Mapping[Address, Definition]
) -> Iterator[tuple[Definition, int, Address]]:
    """Yield the prog array, the key and the function of each entry in a .values initializer."""
    starts = sorted(maps)
    for index in sorted({section for section, _ in starts}):
        data = file.sections[index].data
        for offset, symbol in sorted(file.relocations(index).items()):
            owner = maps[starts[bisect.bisect_right(starts, (index, offset)) - 1]]
            if owner.shape.type != MAP_TYPE_PROG_ARRAY or owner.values_offset is None:
                continue
            key = (offset - owner.address[1] - owner.values_offset) // POINTER_SIZE
            if key < 0 or offset + POINTER_SIZE > len(data):
                raise UnusableError(f"a value of the map {owner.shape.name} lies outside it")
            [addend] = struct.unpack_from(f"{file.order}Q", data, offset)
            yield owner, key, symbol.target(addend)


def _number(text: str) -> int:
    return int(text, 16 if text[:2].lower() == "0x" else 10)


def _by_tags(
    arrays: Sequence[Definition], types: btf.Types, names: Sequence[str]
) -> Iterator[_Entry]:
    """Yield the slots that programs claim as in Cilium, with btf_decl_tag("tail:MAP/KEY")."""
    ids = {array.shape.name: array.id for array in arrays}
    programs = {name: index for index, name in enumerate(names)}
    for function, tag in types.function_tags:
        match = re.fullmatch(rf"tail:(.+)/{_NUMBER}", tag)
        if match and match[1] in ids and function in programs:
            yield _Entry(ids[match[1]], _number(match[2]), programs[function], Filling.TAGS)


def _by_sections(arrays: Sequence[Definition], sections: Sequence[str]) -> Iterator[_Entry]:
    """Yield the slots that section names claim.

    iproute2 has ID/KEY, the kernel's samples have socket/KEY, and Open vSwitch has tail-KEY.
    """
    ids = {array.iproute2_id: array.id for array in arrays if array.iproute2_id}
    for program, section in enumerate(sections):
        if match := re.fullmatch(rf"{_NUMBER}/{_NUMBER}", section):
            if _number(match[1]) in ids:
                yield _Entry(ids[_number(match[1])], _number(match[2]), program, Filling.MAP_ID)
        elif (match := re.fullmatch(rf"(?:[^/]+/|tail-){_NUMBER}", section)) and len(arrays) == 1:
            yield _Entry(arrays[0].id, _number(match[1]), program, Filling.GUESS)


def fill(
    file: elf.Elf,
    types: btf.Types,
    maps: Mapping[Address, Definition],
    programs: Mapping[Address, str],
) -> tuple[list[ProgArray], dict[int, Filling], list[Misfit]]:
    """Return the prog arrays, how each was filled, and the programs that lie past an array's end.

    The programs are given by address, with their names, in the order of the graph.
    """
    arrays = [each for each in maps.values() if each.shape.type == MAP_TYPE_PROG_ARRAY]
    indices = {address: index for index, address in enumerate(programs)}
    entries = [
        _Entry(owner.id, key, indices[address], Filling.VALUES)
        for owner, key, address in initial_values(file, maps)
        if address in indices
    ]
    entries += _by_tags(arrays, types, list(programs.values()))
    entries += _by_sections(arrays, [file.sections[section].name for section, _ in programs])

    sizes = {array.id: array.shape.max_entries for array in arrays}
    fillings = dict.fromkeys(sizes, Filling.UNKNOWN)
    slots: dict[int, dict[int, int]] = defaultdict(dict)
    misfits = []
    for array, key, program, filling in entries:
        if filling is Filling.GUESS and fillings[array].is_certain:
            continue
        if key < (sizes[array] or (1 << 32) - 1):
            slots[array].setdefault(key, program)
            fillings[array] = filling
        elif filling.is_certain:
            misfits.append(Misfit(array, key, program))
    filled = [
        # Where the loader sets the size, it must at least hold the file's own programs.
        ProgArray(
            array.shape.name,
            sizes[array.id] or max(slots[array.id], default=-1) + 1,
            dict(sorted(slots[array.id].items())),
            array.id,
        )
        for array in arrays
    ]
    return filled, fillings, misfits
