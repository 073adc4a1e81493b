# SPDX-License-Identifier: GPL-2.0
"""An object's BTF: map definitions, linkage, declaration tags, source lines and CO-RE.

bpftool reads the types. Neither it nor libbpf's API shows a file's .BTF.ext, so that is read here.
"""

import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from tailcost.audit.code import MapShape, Signature, UnusableError
from tailcost.audit.elf import string_at
from tailcost.errors import TailcostError
from tailcost.results import bpf
from tailcost.results.graph import SourceLine

MAX_DUMP = 128 << 20
MAX_NESTING = 32  # libbpf's MAX_RESOLVE_DEPTH
_TRANSPARENT = {"TYPEDEF", "VOLATILE", "CONST", "RESTRICT", "TYPE_TAG", "VAR"}


class _Member(msgspec.Struct):
    name: str = ""
    type_id: int = 0
    bits_offset: int = 0


class _Type(msgspec.Struct):
    id: int = 0
    kind: str = ""
    name: str = ""
    type_id: int = 0
    size: int = 0
    nr_elems: int = 0
    linkage: str = ""
    ret_type_id: int = 0
    vlen: int = 0
    members: list[_Member] = msgspec.field(default_factory=list)


class _Dump(msgspec.Struct):
    types: list[_Type]


def _dump(raw: bytes) -> list[_Type]:
    # Debian keeps bpftool in sbin, which is not on a user's PATH.
    bpftool = shutil.which("bpftool", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if not bpftool:
        raise TailcostError("bpftool is missing: install the package bpftool, or run 'make setup'.")
    with tempfile.NamedTemporaryFile() as file:
        file.write(raw)
        file.flush()
        command = [bpftool, "--json", "btf", "dump", "file", file.name]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            assert process.stdout
            text = process.stdout.read(MAX_DUMP).decode(errors="replace")
            process.kill()
    try:
        # bpftool leaves most control characters in names as they are, which JSON does not allow.
        return msgspec.json.decode(re.sub(r"[\0-\x1f]", " ", text), type=_Dump).types
    except msgspec.DecodeError as error:
        raise UnusableError(f"its BTF is damaged, or too new for {bpftool}") from error


class Types:
    """The types of one BTF. Without any BTF, every question gets an empty answer."""

    def __init__(self, raw: bytes) -> None:
        self._by_id = {each.id: each for each in (_dump(raw) if raw else [])}
        everything = self._by_id.values()
        self._by_name = {(each.kind, each.name): each for each in everything}
        self.function_tags = [
            (self._type(each.type_id).name, each.name)
            for each in everything
            if each.kind == "DECL_TAG" and self._type(each.type_id).kind == "FUNC"
        ]

    def _type(self, type_id: int) -> _Type:
        return self._by_id.get(type_id) or _Type()

    def _bare(self, type_id: int) -> _Type:
        for _ in range(MAX_NESTING):
            if (found := self._type(type_id)).kind not in _TRANSPARENT:
                return found
            type_id = found.type_id
        raise UnusableError("its BTF has a loop")

    def _size(self, type_id: int) -> int:
        count = 1
        for _ in range(MAX_NESTING):
            if (found := self._bare(type_id)).kind != "ARRAY":
                return count * (8 if found.kind == "PTR" else found.size)
            count, type_id = count * found.nr_elems, found.type_id
        raise UnusableError("its BTF has a loop")

    def signature(self, name: str) -> Signature:
        if not (function := self._by_name.get(("FUNC", name))):
            return Signature(name)
        prototype = self._type(function.type_id)
        result = self._bare(prototype.ret_type_id)
        returns_integer = result.kind in ("INT", "ENUM", "ENUM64") and result.size <= 8
        is_global = function.linkage == "global"
        return Signature(name, is_global, returns_integer, min(prototype.vlen, 5))

    def prototype(self, name: str) -> int | None:
        """Return the id of the prototype of a function, or of a typedef of a pointer to one."""
        if function := self._by_name.get(("FUNC", name)):
            return function.type_id
        typedef = self._by_name.get(("TYPEDEF", name))
        return self._bare(typedef.id).type_id if typedef else None

    def map_definition(self, name: str) -> tuple[MapShape, int | None]:
        """Return a map's shape, and the offset of .values in its definition if it has that."""
        variable = self._by_name.get(("VAR", name), _Type())
        members = {each.name: each for each in self._bare(variable.type_id).members[:64]}

        def pointee(field: str) -> int:
            return self._bare(members[field].type_id).type_id if field in members else 0

        def number(field: str) -> int:
            """__uint(field, N) declares a pointer to an array of N."""
            return self._bare(pointee(field)).nr_elems

        key_size, value_size = (
            number(f"{field}_size") or self._size(pointee(field)) for field in ("key", "value")
        )
        shape = MapShape(
            name, number("type"), key_size, value_size, number("max_entries"), number("map_flags")
        )
        return shape, members["values"].bits_offset // 8 if "values" in members else None


@cache
def of_running_kernel() -> Types:
    """Return the types of this machine's kernel, or none if it does not tell."""
    try:
        return Types(Path("/sys/kernel/btf/vmlinux").read_bytes())
    except (OSError, UnusableError):
        return Types(b"")


class Extension:
    """The tables of .BTF.ext, by the name of a section. Instructions count from its start."""

    def __init__(self, btf: bytes, ext: bytes, order: str) -> None:
        self.lines: dict[str, list[SourceLine]] = defaultdict(list)
        self.relocated: dict[str, set[int]] = defaultdict(set)  # by CO-RE
        self.describes_functions = False
        self._ext, self._order = ext, order
        if not btf or not ext:
            return
        try:
            header_size, _, _, start, size = struct.unpack_from(f"{order}5I", btf, 4)
            strings = btf[header_size + start :][:size]
            self._string = cache(lambda offset: string_at(strings, offset))
            self.describes_functions = any(self._records(0, 2))
            for section, (offset, file, _, place) in self._records(1, 4):
                found = SourceLine(offset // bpf.SIZE, self._string(file), place >> 10)
                self.lines[section].append(found)
            for section, (offset,) in self._records(2, 1):
                self.relocated[section].add(offset // bpf.SIZE)
        except struct.error as error:
            raise UnusableError("its .BTF.ext is damaged") from error
        for lines in self.lines.values():
            lines.sort(key=lambda line: line.insn)

    def _words(self, offset: int, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{self._order}{count}I", self._ext, offset)

    def _records(self, table: int, words: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield a table's records. Table 0 is of functions, 1 of lines, and 2 of CO-RE."""
        [header_size] = self._words(4, 1)
        entry = 8 + 8 * table
        start, length = self._words(entry, 2) if entry + 8 <= header_size else (0, 0)
        if not length:
            return
        at, end = header_size + start + 4, header_size + start + length
        [record_size] = self._words(at - 4, 1)
        if record_size < 4 * words:
            raise UnusableError("its .BTF.ext is damaged")
        while at < end:
            name, count = self._words(at, 2)
            first, at = at + 8, at + 8 + count * record_size
            for offset in range(first, at, record_size):
                yield self._string(name), self._words(offset, words)
