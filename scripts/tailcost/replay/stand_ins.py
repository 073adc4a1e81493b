# SPDX-License-Identifier: GPL-2.0
"""What replay puts in the place of the kernel's data: maps, the context and the packet."""

import itertools
from typing import NamedTuple

from tailcost.jit import x86
from tailcost.jit.x86_flow import Value
from tailcost.replay.pieces import PAGE_SIZE, Kind, Piece, Reloc
from tailcost.replay.vet import MAX_OFFSET, CannotReplayError, Layout
from tailcost.results import bpf
from tailcost.results.graph import Graph, ProgArray, ValueArray

MAX_DATA = 64 << 20
CONTEXT_SIZE = 1024 + 8
HEADROOM = 256  # XDP_PACKET_HEADROOM

# An inlined array lookup adds the offset of the values to r1, and then loads the key into r0.
ADD_TO_R1 = bpf.ALU64 | bpf.ADD, 1, 0
LOAD_KEY = bpf.BpfInsn(bpf.LDX | bpf.MEM, dst=0, src=2, off=0, imm=0)


class Pointer(NamedTuple):
    """What a kernel address in the code stands for."""

    map: ProgArray | ValueArray | None  # None for a constant
    value: int | None = None  # an offset into the values, if it is not the map's own address

    @property
    def kind(self) -> Value:
        if self.map is None:
            return Value.KERNEL
        return Value.MAP if isinstance(self.map, ProgArray) else Value.VALUES


def pointers(graph: Graph) -> dict[int, Pointer]:
    """What each 64-bit number in the kernel's range stands for. Raises if a map is missing."""
    maps: dict[int, ProgArray | ValueArray] = {each.id: each for each in graph.arrays}
    maps |= {each.id: each for each in graph.values}
    numbers = (insn.kernel_pointer for each in graph.functions for insn in x86.decode(each))
    found = dict.fromkeys(filter(None, numbers), Pointer(None))
    for reference in (each for function in graph.functions for each in function.references):
        if reference.kind in {"data", "blinded"}:
            raise CannotReplayError("it names kernel data that was not captured")
        if reference.kind != "code":
            if reference.map not in maps:
                raise CannotReplayError("it uses a map that is no array, or one too large to keep")
            value = reference.value if reference.kind == "value" else None
            found[reference.address] = Pointer(maps[reference.map], value)
    return found


def _values_offset(graph: Graph) -> int:
    """Where the values start in this kernel's struct bpf_array, or 0 if the code does not show."""
    for function in graph.functions:
        for add, load in itertools.pairwise(function.bpf_insns):
            if add[:3] == ADD_TO_R1 and load == LOAD_KEY and 0 < add.imm < MAX_OFFSET:
                return add.imm
    return 0


class StandIns:
    """Appends the maps, the packet and the context to a plan's pieces."""

    def __init__(self, graph: Graph, layout: Layout, pieces: list[Piece], mains: list[int]) -> None:
        self.graph, self.layout, self.pieces, self.mains = graph, layout, pieces, mains
        self.values_offset = _values_offset(graph) if graph.values else 0
        self.maps: dict[int, int] = {}
        self.progs: dict[int, int] = {}
        self.size = 0

    def _add(self, data: bytes, size: int, align: int, relocs: list[Reloc]) -> int:
        self.size += max(size, len(data))
        if self.size > MAX_DATA:
            raise CannotReplayError(
                f"its maps take over {MAX_DATA >> 20} MiB, the limit for replay"
            )
        self.pieces.append(Piece(Kind.DATA, bytearray(data), size, align, relocs))
        return len(self.pieces) - 1

    def _prog(self, program: int) -> int:
        """Add a struct bpf_prog. Each starts a page, as in the kernel, so all share a cache set."""
        if program not in self.progs:
            code = Reloc(self.layout.bpf_func, self.mains[program], 0, absolute=True)
            self.progs[program] = self._add(b"", code.at + 8, PAGE_SIZE, [code])
        return self.progs[program]

    def _prog_array(self, array: ProgArray) -> int:
        header = bytes(self.layout.max_entries) + array.max_entries.to_bytes(4, "little")
        ptrs = self.layout.ptrs
        if ptrs is None:
            return self._add(header, 0, 1024, [])
        slots = [
            Reloc(ptrs + 8 * key, self._prog(program), 0, absolute=True)
            for key, program in array.slots.items()
        ]
        return self._add(header, ptrs + 8 * array.max_entries, 1024, slots)

    def place_of(self, pointer: Pointer) -> tuple[int, int]:
        """Return the piece that a pointer leads into, and the offset in it."""
        target = pointer.map
        assert target
        if id(target) not in self.maps:
            if isinstance(target, ProgArray):
                self.maps[id(target)] = self._prog_array(target)
            else:
                data = bytes(self.values_offset) + bytes.fromhex(target.values)
                self.maps[id(target)] = self._add(data, 8, 1024, [])
        offset = 0 if pointer.value is None else self.values_offset + pointer.value
        if not 0 <= offset < MAX_DATA:
            raise CannotReplayError("it names a value outside its map")
        return self.maps[id(target)], offset

    def context(self) -> int:
        """Add the packet and then the context, and return the context's piece."""
        packet = bytes.fromhex(self.graph.packet)
        queue = self._add(b"", 256, 256, [])
        buffer = self._add(bytes(HEADROOM) + packet, PAGE_SIZE, PAGE_SIZE, [])
        if self.graph.context is None:
            # Format 1's programs read one field that is 0: skb->mark, or xdp->rxq->queue_index.
            words = range(0, 256, 8) if self.graph.prog_type == "xdp" else ()
            return self._add(b"", 256, 256, [Reloc(at, queue, 0, absolute=True) for at in words])

        addresses = {
            "data": (buffer, HEADROOM),
            "data_meta": (buffer, HEADROOM),
            "data_end": (buffer, HEADROOM + len(packet)),
            "rx_queue_index": (queue, 0),
        }
        numbers = {"len": len(packet).to_bytes(4, "little"), "protocol": packet[12:14]}
        size = max((field.offset + 8 for field in self.graph.context), default=0)
        data, relocs = bytearray(size), []
        for field in self.graph.context:
            if field.name in addresses:
                relocs.append(Reloc(field.offset, *addresses[field.name], absolute=True))
            elif number := numbers.get(field.name):
                data[field.offset : field.offset + len(number)] = number
        return self._add(bytes(data), CONTEXT_SIZE, 256, relocs)
