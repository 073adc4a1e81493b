# SPDX-License-Identifier: GPL-2.0
"""Reads the sections, symbols and relocations of a BPF object.

libbpf would do that too, but it refuses many objects that were made for other loaders.
"""

import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tailcost.audit.code import UnusableError

MAGIC = b"\x7fELF"
MAX_SECTIONS = 20_000
MAX_SYMBOLS = 1_000_000
MAX_NAME = 1024
STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION = range(4)
STB_LOCAL = 0
STV_INTERNAL, STV_HIDDEN = 1, 2
_ENTRIES = {"SHT_REL": "QQ", "SHT_RELA": "QQ8x"}

Address = tuple[int, int]  # a section, and an offset in it


class ElfSection(NamedTuple):
    name: str
    type: str
    flags: int
    link: int
    info: int
    offset: int  # in the file
    data: memoryview

    @property
    def is_code(self) -> bool:
        return self.type == "SHT_PROGBITS" and bool(self.flags & SH_FLAGS.SHF_EXECINSTR)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & SH_FLAGS.SHF_WRITE)


class Symbol(NamedTuple):
    name_offset: int
    info: int
    other: int
    section: int
    value: int
    size: int

    @property
    def type(self) -> int:
        return self.info & 15

    @property
    def is_local(self) -> bool:
        return self.info >> 4 == STB_LOCAL

    @property
    def is_hidden(self) -> bool:
        return self.other & 3 in (STV_INTERNAL, STV_HIDDEN)

    def target(self, addend: int) -> "Address":
        """Return what a relocation against this symbol points at.

        Only a section's symbol takes the addend. A named function, map or variable is the target
        itself: clang leaves 0 in place, and GNU as up to 2.40 the symbol's own value.
        """
        return self.section, self.value + (addend if self.type == STT_SECTION else 0)


def string_at(table: bytes | memoryview, offset: int) -> str:
    if offset >= max(len(table), 1):
        raise UnusableError("a name lies outside its table")
    return bytes(table[offset : offset + MAX_NAME]).partition(b"\0")[0].decode(errors="replace")


class Elf:
    """An object file. pyelftools reads its headers, but is too slow for the long tables."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        try:
            file = ELFFile(io.BytesIO(data))
            self._check_header(file, len(data))
            self.order = "<" if file.little_endian else ">"
            self.sections = self._read_sections(file, memoryview(data))
        except (ELFError, ConstructError, OverflowError, ValueError) as error:
            raise UnusableError("its ELF headers are damaged or cut off") from error
        table = next((each for each in self.sections if each.type == "SHT_SYMTAB"), None)
        if not table or table.link >= len(self.sections):
            raise UnusableError("it has no symbol table. Strip only debug data, with llvm-strip -g")
        if len(table.data) > MAX_SYMBOLS * 24:
            raise UnusableError(f"it has more than {MAX_SYMBOLS:,} symbols, the limit")
        self.symbols = list(map(Symbol._make, self._unpack("IBBHQQ", table)))
        self._names = self.sections[table.link].data
        # GNU objcopy turns the tables into SHT_RELA, and leaves the addends where they were.
        self._relocations = {each.info: each for each in self.sections if each.type in _ENTRIES}

    @staticmethod
    def _check_header(file: ELFFile, size: int) -> None:
        # LLVM wrote EM_NONE until BPF got its number.
        if file["e_machine"] not in ("EM_BPF", "EM_NONE") or file.elfclass != 64:
            raise UnusableError(f"it is no BPF object, but an ELF file for {file['e_machine']}")
        if file["e_shnum"] > MAX_SECTIONS:
            raise UnusableError(f"it has more than {MAX_SECTIONS:,} sections, the limit")
        if file["e_shoff"] + file["e_shnum"] * file.structs.Elf_Shdr.sizeof() > size:
            raise UnusableError("it is cut off")
        if file["e_shstrndx"] >= file["e_shnum"]:
            raise UnusableError("its sections have no names")

    @staticmethod
    def _read_sections(file: ELFFile, data: memoryview) -> list[ElfSection]:
        layout = file.structs.Elf_Shdr
        size = layout.sizeof()
        starts = range(file["e_shoff"], file["e_shoff"] + file["e_shnum"] * size, size)
        headers = [layout.parse(bytes(data[start : start + size])) for start in starts]
        contents = []
        for header in headers:
            length = 0 if header.sh_type in ("SHT_NOBITS", "SHT_NULL") else header.sh_size
            if length and header.sh_offset + length > len(data):
                raise UnusableError("a section lies past its end")
            contents.append(data[header.sh_offset : header.sh_offset + length])
        if sum(map(len, contents)) > len(data):
            raise UnusableError("its sections overlap")
        names = contents[file["e_shstrndx"]]
        return [
            ElfSection(
                string_at(names, h.sh_name),
                h.sh_type,
                h.sh_flags,
                h.sh_link,
                h.sh_info,
                h.sh_offset,
                bytes_,
            )
            for h, bytes_ in zip(headers, contents, strict=True)
        ]

    def _unpack(self, fields: str, section: ElfSection) -> Iterator[tuple[int, ...]]:
        if len(section.data) % struct.calcsize(self.order + fields):
            raise UnusableError(f"the section {section.name} ends within an entry")
        return struct.iter_unpack(self.order + fields, section.data)

    def name(self, symbol: Symbol) -> str:
        return string_at(self._names, symbol.name_offset)

    def named(self, name: str) -> bytes:
        """Return the content of a section, or nothing if the file lacks it."""
        return next((bytes(each.data) for each in self.sections if each.name == name), b"")

    def relocations(self, section: int) -> dict[int, Symbol]:
        """Return the symbol for each relocated offset of a section. The addend is at the offset."""
        if not (table := self._relocations.get(section)):
            return {}
        entries = list(self._unpack(_ENTRIES[table.type], table))
        if any(info >> 32 >= len(self.symbols) for _, info in entries):
            raise UnusableError("a relocation names no symbol")
        return {offset: self.symbols[info >> 32] for offset, info in entries}
