# SPDX-License-Identifier: GPL-2.0
"""Builds the graph of an object file: its programs, the functions that they call, and its maps."""

import bisect
import struct
from collections import defaultdict
from collections.abc import Sequence

from tailcost.audit import btf, dwarf, elf, maps, sections
from tailcost.audit.code import Body, Instruction, UnusableError
from tailcost.audit.elf import Address
from tailcost.audit.flow import values
from tailcost.audit.flow.values import Area, From, Maps, Provenance, Ptr, Value
from tailcost.audit.unit import Inlinings, Unit
from tailcost.results import bpf
from tailcost.results.graph import (
    MAX_PROGRAMS,
    Function,
    Graph,
    Program,
    SourceLine,
)

MAX_SIZE = 256 << 20
MAX_INSNS = 4_000_000
MAX_ALL_FUNCTIONS = 50_000
MAX_JUMP_TABLE = 4096
CORE = Provenance(From.SETTING, "a CO-RE relocation")


class _Reader:
    def __init__(self, file: elf.Elf) -> None:
        self.file = file
        self.code = self._read_code()
        self.relocations = {index: file.relocations(index) for index in self.code}
        self.symbols: dict[Address, elf.Symbol] = {}  # of functions and variables
        for symbol in file.symbols:
            is_label = symbol.type == elf.STT_NOTYPE and symbol.is_local
            if symbol.type != elf.STT_SECTION and not is_label:
                self.symbols.setdefault((symbol.section, symbol.value), symbol)
        raw_btf = file.named(".BTF")
        self.types = btf.Types(raw_btf)
        self.extension = btf.Extension(raw_btf, file.named(".BTF.ext"), file.order)
        self.maps = maps.definitions(file, self.types)
        self.calls = {index: self._find_calls(index) for index in self.code}
        self.bodies = self._split()
        for address, body in self.bodies.items():
            self._link(address, body)

    def _read_code(self) -> dict[int, Body]:
        """Return each section of code, as if it were one function."""
        found = {n: each for n, each in enumerate(self.file.sections) if each.is_code and each.data}
        if sum(len(section.data) for section in found.values()) > MAX_INSNS * bpf.SIZE:
            raise UnusableError(f"it has more than {MAX_INSNS:,} instructions, the limit")
        code = {}
        for index, section in found.items():
            if len(section.data) % bpf.SIZE:
                raise UnusableError(f"the section {section.name} ends within an instruction")
            data = bytes(section.data)
            data = bpf.from_big_endian(data) if self.file.order == ">" else data
            code[index] = Body(Function(None, "", section.name, data.hex()))
        return code

    def _find_calls(self, section: int) -> dict[int, Address]:
        """Return the function that each instruction calls, or takes the address of."""
        whole, relocations = self.code[section], self.relocations[section]
        calls = {}
        for index, insn in whole.find(bpf.JMP | bpf.CALL):
            symbol = relocations.get(index * bpf.SIZE)
            if insn.src == bpf.PSEUDO_CALL and not symbol:
                calls[index] = section, (index + 1 + insn.imm) * bpf.SIZE
            elif insn.src == bpf.PSEUDO_CALL and symbol and symbol.section:
                calls[index] = symbol.target((insn.imm + 1) * bpf.SIZE)
        for index, insn in whole.find(bpf.LD_IMM64):
            if (symbol := relocations.get(index * bpf.SIZE)) and symbol.section in self.code:
                calls[index] = symbol.target(insn.imm)
        return calls

    def _function_starts(self) -> dict[int, list[int]]:
        """Return where functions start in each section. Old compilers give symbols no type."""
        typed = {symbol.section for symbol in self.symbols.values() if symbol.type == elf.STT_FUNC}
        starts = {(section, 0) for section in self.code}
        starts.update(address for calls in self.calls.values() for address in calls.values())
        starts.update(
            address
            for address, symbol in self.symbols.items()
            if symbol.section in self.code
            and (symbol.type == elf.STT_FUNC or symbol.section not in typed)
            and symbol.value != len(self.code[symbol.section].code)
        )
        if len(starts) > MAX_ALL_FUNCTIONS:
            raise UnusableError(f"it has more than {MAX_ALL_FUNCTIONS:,} functions, the limit")
        by_section = defaultdict(list)
        for section, offset in sorted(starts):
            size = len(self.code[section].code) if section in self.code else 0
            if offset % bpf.SIZE or not 0 <= offset < size:
                raise UnusableError("a function lies outside its code")
            by_section[section].append(offset)
        return by_section

    def _lines(self, section: str, first: int, end: int) -> tuple[SourceLine, ...]:
        lines = self.extension.lines[section]
        low, high = (bisect.bisect_left(lines, n, key=lambda line: line.insn) for n in (first, end))
        return tuple(
            SourceLine(each.insn - first, each.file, each.line) for each in lines[low:high]
        )

    def _split(self) -> dict[Address, Body]:
        bodies = {}
        for section, starts in self._function_starts().items():
            whole = self.code[section]
            for start, end in zip(starts, [*starts[1:], len(whole.code)], strict=True):
                symbol = self.symbols.get((section, start))
                place = f"{whole.name}+{start:#x}" if start else whole.name
                name = (symbol and self.file.name(symbol)) or place
                lines = self._lines(whole.name, start // bpf.SIZE, end // bpf.SIZE)
                function = Function(None, "", name, whole.code[start:end].hex(), lines)
                signature = self.types.signature(name)
                if symbol and symbol.is_hidden:  # libbpf makes it static for the verifier
                    signature = signature._replace(is_global=False)
                bodies[section, start] = Body(
                    function, signature, big_endian=self.file.order == ">"
                )
        return bodies

    def _jump_table(self, symbol: elf.Symbol, function_start: int) -> Ptr:
        data = self.file.sections[symbol.section].data[symbol.value :][: symbol.size]
        if len(data) % bpf.SIZE or len(data) > MAX_JUMP_TABLE * bpf.SIZE:
            raise UnusableError(f"a jump table is damaged, or has over {MAX_JUMP_TABLE:,} entries")
        offsets = struct.iter_unpack(f"{self.file.order}Q", data)
        targets = tuple((offset - function_start) // bpf.SIZE for [offset] in offsets)
        return Ptr(Area.JUMP_TABLE, targets=targets)

    def _operand(self, symbol: elf.Symbol, addend: int, function_start: int) -> Value:
        """Return the value that a relocated 64-bit load gives."""
        address = symbol.target(addend)
        if address in self.maps:
            return Maps(frozenset([self.maps[address].id]))
        if not 0 < symbol.section < len(self.file.sections):  # __kconfig, __ksym or extern
            return Ptr(Area.CONSTANTS, 0, self.file.name(symbol))
        section = self.file.sections[symbol.section]
        if address in self.bodies:
            return Ptr(Area.FUNCTION, 0, self.bodies[address].name)
        variable = self.symbols.get(address, symbol)
        if section.name == ".jumptables":
            return self._jump_table(variable, function_start)
        name = self.file.name(variable) if variable.type != elf.STT_SECTION else "a variable"
        is_constant = section.name.startswith(".rodata") or not section.is_writable
        return Ptr(Area.CONSTANTS if is_constant else Area.DATA, 0, f"{name} in {section.name}")

    def _link(self, address: Address, body: Body) -> None:
        """Fill in what a function's instructions refer to."""
        if any(body.find(bpf.JMP | bpf.CALL | bpf.X)):
            raise UnusableError(
                f"{body.name} calls through a register, as code built with -O0 does. That hides "
                "which helper it calls, and the kernel refuses it too. Build it with -O2"
            )
        section, start = address
        first, relocations = start // bpf.SIZE, self.relocations[section]
        for opcode in (bpf.LD_IMM64, bpf.JMP | bpf.CALL):
            for index, insn in body.find(opcode):
                if callee := self.calls[section].get(first + index):
                    body.callees[index] = self.bodies[callee]
                symbol = relocations.get(start + index * bpf.SIZE)
                if symbol and opcode == bpf.LD_IMM64:
                    body.operands[index] = self._operand(symbol, insn.imm, start)
                elif symbol and not callee:
                    body.kfuncs[index] = self.types.signature(self.file.name(symbol))
        if relocated := self.extension.relocated[self.code[section].name]:
            for index in range(len(body)):
                if first + index in relocated:
                    body.operands[index] = values.unclear(CORE._replace(at=first + index))

    def variables(self) -> dict[str, int]:
        """Return the size of each global variable."""
        found = (each for at, each in self.symbols.items() if at not in self.maps)
        return {self.file.name(each): each.size for each in found if each.type == elf.STT_OBJECT}

    def inlinings(self, wanted: Sequence[Instruction]) -> Inlinings | None:
        starts = {body: address for address, body in self.bodies.items()}
        places = [(starts[body][0], starts[body][1] + index * bpf.SIZE) for body, index in wanted]
        found = dwarf.inlinings(self.file, places)
        return (
            None
            if found is None
            else dict(zip(wanted, map(found.__getitem__, places), strict=True))
        )

    def programs(self) -> list[Address]:
        """Return the programs: all functions that nothing calls, and all that a slot holds."""
        called = {address for calls in self.calls.values() for address in calls.values()}
        held = {address for _, _, address in maps.initial_values(self.file, self.maps)}
        return [address for address in self.bodies if address not in called or address in held]


def read(name: str, data: bytes) -> Unit:
    file = elf.Elf(data)
    reader = _Reader(file)
    addresses = reader.programs()
    if len(addresses) > MAX_PROGRAMS:
        raise UnusableError(f"it has more than {MAX_PROGRAMS:,} programs, the limit")
    mains = [reader.bodies[address] for address in addresses]
    order = {body: number for number, body in enumerate(reader.bodies.values())}
    bodies = [[main, *sorted(main.with_callees()[1:], key=order.__getitem__)] for main in mains]
    homes = [file.sections[section].name for section, _ in addresses]
    traits = list(map(sections.traits, homes))
    programs = [
        Program(each[0].name, [body.function for body in each], 0, own.type)
        for each, own in zip(bodies, traits, strict=True)
    ]
    names = {address: main.name for address, main in zip(addresses, mains, strict=True)}
    arrays, fillings, misfits = maps.fill(file, reader.types, reader.maps, names)
    # libbpf loads nothing of .text on its own, unless that is all there is.
    unloaded = ("?", ".text") if set(homes) != {".text"} else ("?",)
    return Unit(
        name,
        Graph(test="audit", prog_type="", programs=programs, arrays=arrays),
        bodies,
        {each.id: each.shape for each in reader.maps.values()},
        fillings,
        traits,
        optional={index for index, home in enumerate(homes) if home.startswith(unloaded)},
        misfits=misfits,
        lacks_map_btf=bool(file.named(".maps")) and not file.named(".BTF"),
        lacks_function_btf=not reader.extension.describes_functions,
        variables=reader.variables(),
        big_endian=file.order == ">",
        read_inlinings=reader.inlinings,
    )
