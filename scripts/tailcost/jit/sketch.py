# SPDX-License-Identifier: GPL-2.0
"""A sketch is one hop in assembly. This makes a chain of it, as if a kernel had emitted that."""

import dataclasses
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_RELOC_TYPE_x64

from tailcost.errors import TailcostError
from tailcost.jit import assembler
from tailcost.results import Run, format2
from tailcost.results.case import COST_TEST
from tailcost.results.format1 import MAX_TAIL_CALLS, Chain
from tailcost.results.graph import Code
from tailcost.results.records import FORMAT, Facts

SUFFIX = ".s"
MAX_SIZE = 16 << 10  # of the text, and of the code

# Addresses for the map and the code. Replay packs programs that lie this close, as kernels do.
MAP, TEXT, ALIGN = 0xFFFF888000100000, 0xFFFFFFFFA0000000, 64
REL32 = {ENUM_RELOC_TYPE_x64[name] for name in ("R_X86_64_PC32", "R_X86_64_PLT32")}
LAST_BODY = bytes((0xB8, MAX_TAIL_CALLS, 0, 0, 0, 0xC9, 0xC3))  # mov eax, 33; leave; ret

# "tailcost jit" leaves out the "ptr", without which the assembler adds the size to the address.
BARE_SIZE = re.compile(r"\b([dq]?word|byte)\s*\[", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Assembled:
    code: bytes
    tail_entry: int
    jumps: list[int]  # the offset of each rel32 that leads to the next program

    def at(self, address: int, following: int) -> Code:
        code = bytearray(self.code)
        for offset in self.jumps:
            distance = following + self.tail_entry - (address + offset + 4)
            code[offset : offset + 4] = distance.to_bytes(4, "little", signed=True)
        return Code(f"{address:x}", code.hex())


def _read_object(path: Path, elf: ELFFile) -> Assembled:
    """Take the code and its jumps from the object. Check every field: the sketch sets them all."""
    sections: list[Any] = list(elf.iter_sections())
    index = [section.name for section in sections].index(".text")
    if not 0 < sections[index].data_size <= MAX_SIZE:
        raise TailcostError(f"{path} must make from 1 to {MAX_SIZE} bytes of code in .text.")
    code = sections[index].data()
    (symbols,) = (section for section in sections if section["sh_type"] == "SHT_SYMTAB")
    entry = symbols.get_symbol_by_name("tail_entry")
    if not entry or entry[0]["st_shndx"] != index or entry[0]["st_value"] >= len(code):
        raise TailcostError(
            f"{path} needs the label tail_entry in its code, where a tail call enters it."
        )
    jumps = []
    tables = (s for s in sections if s["sh_type"] == "SHT_RELA" and s["sh_info"] == index)
    for each in (relocation for table in tables for relocation in table.iter_relocations()):
        name = symbols.get_symbol(each["r_info_sym"]).name or "an address of its own"
        is_jump = each["r_info_type"] in REL32 and each["r_addend"] == -4
        if name != "next" or not is_jump or each["r_offset"] + 4 > len(code):
            raise TailcostError(f"{path} uses {name}. A sketch has position, map and `jmp next`.")
        jumps.append(each["r_offset"])
    return Assembled(code, entry[0]["st_value"], jumps)


def _assemble(path: Path, text: str) -> Iterator[Assembled]:
    """Assemble the hop once for each position in the chain."""
    variants = ({"position": position, "map": MAP} for position in range(MAX_TAIL_CALLS))
    for elf in assembler.assemble(path, text, variants):
        try:
            yield _read_object(path, ELFFile(io.BytesIO(elf)))
        except TailcostError:
            raise
        except Exception as error:  # pyelftools has no one exception for a malformed section
            raise TailcostError(f"{path} makes a malformed section. Use only .text.") from error


def read(path: Path) -> Run:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(MAX_SIZE + 1)
    if len(text) > MAX_SIZE:
        raise TailcostError(f"{path} is larger than {MAX_SIZE >> 10} KiB, the limit for a sketch.")
    text = BARE_SIZE.sub(r"\1 ptr [", text) + "\n"
    hops = list(_assemble(path, text))
    if len({hop.tail_entry for hop in hops}) > 1:
        raise TailcostError(f"{path}: tail_entry must be at one offset in every position.")

    # As in tailcall_cost, the last program tries no call.
    last = hops[0].code[: hops[0].tail_entry] + LAST_BODY
    hops.append(Assembled(last, hops[0].tail_entry, []))
    stride = (max(len(hop.code) for hop in hops) // ALIGN + 1) * ALIGN
    images = [hop.at(TEXT + n * stride, TEXT + (n + 1) * stride) for n, hop in enumerate(hops)]
    key, jump = ("static", "direct") if hops[0].jumps else ("dynamic", "unknown")
    unknown: dict[str, Any] = dict.fromkeys(
        ("date", "label", "build", "cmdline", "cpu", "clock"), ""
    )
    facts = Facts(
        tool="tailcost",
        format=FORMAT,
        kernel=path.name,
        origin=f"a sketch in {path.parent}/",
        arch="x86_64",
        hypervisor=None,
        bpf_stats=False,
        mitigations={},
        sysctls={},
        **unknown,
    )
    # Like format 1, a sketch has machine code alone, so the migrations work out the rest.
    graph = Chain(COST_TEST, key, "tc", jump, None, images, []).as_graph()
    return Run(path, facts, [format2.migrate_graph(graph)])
