# SPDX-License-Identifier: GPL-2.0
"""What the runner places in memory. The encoding mirrors scripts/replay/plan.h."""

import struct
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

PAGE_SIZE = 4096


class Kind(IntEnum):
    FUNCTION = 0  # placed as the JIT's allocator would
    THUNK = 1  # keeps its offset in a page
    DATA = 2  # at a multiple of its alignment


class Reloc(NamedTuple):
    """An address in code or data that leads into another piece."""

    at: int
    piece: int
    offset: int
    absolute: bool  # 64 bits, and not a rel32


@dataclass
class Piece:
    kind: Kind
    code: bytearray
    size: int = 0  # if more than the bytes given; the rest is zero
    place: int = 0  # a thunk's offset in the thunks' pages, or the alignment of data
    relocs: list[Reloc] = field(default_factory=list)


class Allocator(NamedTuple):
    """How a kernel places its JIT output."""

    packed: bool  # programs share pages, as since 5.18
    align: int
    preamble: int = 0  # bytes before each function


@dataclass
class Plan:
    """A graph's code and data with all addresses taken out. Equal plans mean equal code."""

    allocator: Allocator
    pieces: list[Piece]
    context: int  # the piece that a run gets as its argument
    entries: list[tuple[int, int]]  # a piece, and the result that proves a run of it
    fresh: bool = False  # the context and the piece before it, the packet, are reset for each run
    no_fence: bool = False  # between its runs, even where other plans get one

    def has_code_of(self, other: "Plan") -> bool:
        """Whether two plans differ at most in where their thunks lie, as after any relinking."""

        def unplaced(plan: Plan) -> Plan:
            pieces = [replace(p, place=0) if p.kind is Kind.THUNK else p for p in plan.pieces]
            return replace(plan, pieces=pieces)

        return unplaced(self) == unplaced(other)

    def add_cut(self, entry: int, at: int, by: int) -> None:
        """Give an entry its own copy of the code and the arrays, with piece by in place of at."""
        own = [
            number
            for number, piece in enumerate(self.pieces[: self.context])
            if piece.kind is Kind.FUNCTION or (piece.kind is Kind.DATA and piece.relocs)
        ]
        copies = {old: len(self.pieces) + n for n, old in enumerate(own)}
        targets = copies | {at: copies[by]}
        for piece in (self.pieces[number] for number in own):
            relocs = [r._replace(piece=targets.get(r.piece, r.piece)) for r in piece.relocs]
            self.pieces.append(replace(piece, relocs=relocs))
        start, result = self.entries[entry]
        self.entries[entry] = copies[start], result

    def __bytes__(self) -> bytes:
        relocs = [(n, *reloc) for n, piece in enumerate(self.pieces) for reloc in piece.relocs]
        counts = len(self.pieces), len(relocs), len(self.entries)
        rows = [
            (*self.allocator, self.context, self.fresh, self.no_fence, *counts),
            *((p.kind, len(p.code), max(p.size, len(p.code)), p.place) for p in self.pieces),
            *relocs,
            *self.entries,
        ]
        words = [word for row in rows for word in row]
        return struct.pack(f"<{len(words)}I", *words) + b"".join(p.code for p in self.pieces)
