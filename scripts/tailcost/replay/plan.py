# SPDX-License-Identifier: GPL-2.0
"""Turns a capture into a chain that the replay runner can place anywhere."""

import ctypes
import math
import re
from collections.abc import Sequence
from ctypes import c_uint8, c_uint32

from tailcost.jit import x86
from tailcost.jit.listing import why_missing
from tailcost.jit.x86 import Insn
from tailcost.replay import vet
from tailcost.replay.vet import BrokenError, UnfaithfulError
from tailcost.results.records import Capture, Code

PAGE_SIZE = 4096
REGISTERS = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi")
RETURN_THUNK = re.compile(r"return_thunk|safe_ret")

# These mirror scripts/replay/chain.h.
NR_PROGS = 34
MAX_PIECES = NR_PROGS + 6
MAX_CODE = 2048
MAX_RELOCS = 8
THE_MAP = MAX_PIECES


class Reloc(ctypes.Structure):
    _fields_ = tuple((name, c_uint32) for name in ("at", "piece", "offset"))


class Piece(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("len", "page_offset", "nr_relocs")),
        ("relocs", Reloc * MAX_RELOCS),
        ("code", c_uint8 * MAX_CODE),
    )


class Chain(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("xdp", "packed", "align")),
        *((name, c_uint32) for name in ("max_entries", "ptrs", "bpf_func", "nr_pieces")),
        ("pieces", Piece * MAX_PIECES),
    )


def _stand_in(thunk: Code) -> Code:
    """The usual form of a thunk whose bytes the guest would not show."""
    register = thunk.name.rpartition("_")[2]
    if RETURN_THUNK.search(thunk.name):
        return Code(thunk.addr, "c3", thunk.name)
    if register not in REGISTERS:
        raise UnfaithfulError(f"{thunk.name} could not be read, and has no stand-in")
    number = REGISTERS.index(register)
    jump = f"ff{0xE0 + number:02x}"
    # call 1f; int3; 1: mov [rsp], register; ret
    retpoline = f"e801000000cc4889{0x04 + 8 * number:02x}24c3"
    return Code(thunk.addr, jump if "_its_" in thunk.name else retpoline, thunk.name)


class Linker:
    """The pieces are the programs, and then the thunks that they turn out to need."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.codes = list(capture.images)
        self.insns = [x86.decode(image) for image in capture.images]
        self.stand_ins: list[str] = []

    def _add_thunk(self, thunk: Code) -> None:
        if not thunk.code:
            self.stand_ins.append(thunk.name)
            thunk = _stand_in(thunk)
        insns = x86.decode_thunk(thunk)
        self.codes.append(Code(thunk.addr, b"".join(i.code for i in insns).hex(), thunk.name))
        self.insns.append(insns)
        vet.check_instructions(insns)

    def _find(self, branch: Insn, *, in_thunk: bool) -> tuple[int, int]:
        """The piece that a branch leads to, and the offset in it."""
        if branch.mnemonic == "call" and not in_thunk:
            raise UnfaithfulError("it calls a helper or another kernel function")
        for number, code in enumerate(self.codes):
            if code.addr and any(insn.address == branch.target for insn in self.insns[number]):
                return number, (branch.target or 0) - code.start
        thunk = self._thunk_at(branch)
        if not thunk or len(self.codes) == MAX_PIECES:
            if in_thunk or self.capture.jump == "unknown":
                raise UnfaithfulError("it jumps to kernel code that was not captured")
            raise BrokenError("it jumps outside its images")
        self._add_thunk(thunk)
        return len(self.codes) - 1, 0

    def _thunk_at(self, branch: Insn) -> Code | None:
        return next((t for t in self.capture.thunks if t.addr and t.start == branch.target), None)

    def _is_exit(self, branch: Insn) -> bool:
        thunk = self._thunk_at(branch)
        return bool(branch.mnemonic == "jmp" and thunk and RETURN_THUNK.search(thunk.name))

    def piece(self, number: int) -> Piece:
        image, in_thunk = self.codes[number], number >= NR_PROGS
        code, relocs = bytearray.fromhex(image.code), []
        for insn in self.insns[number]:
            start, end = insn.address - image.start, insn.end - image.start
            if insn.kernel_pointer:
                relocs.append(Reloc(end - 8, THE_MAP, 0))
            elif insn.target is None or insn.target in range(image.start, image.end):
                continue
            elif not in_thunk and self._is_exit(insn):
                # It runs once a chain, so it cancels against len00 whatever its form.
                code[start:end] = b"\xc3".ljust(end - start, b"\xcc")
            elif len(insn.code) < 5:
                raise BrokenError("it jumps outside its images")
            else:
                relocs.append(Reloc(end - 4, *self._find(insn, in_thunk=in_thunk)))
        if len(relocs) > MAX_RELOCS:
            raise UnfaithfulError(f"a program refers to more than {MAX_RELOCS} other places")
        padded = (c_uint8 * MAX_CODE).from_buffer_copy(code.ljust(MAX_CODE, b"\xcc"))
        return Piece(len(code), image.start % PAGE_SIZE, len(relocs), tuple(relocs), padded)


def _check_shape(capture: Capture) -> None:
    if not capture.images:
        raise UnfaithfulError(why_missing(capture))
    if len(capture.images) != NR_PROGS or not all(image.code for image in capture.images):
        raise BrokenError(f"it does not hold {NR_PROGS} programs")
    if max(len(code.code) // 2 for code in (*capture.images, *capture.thunks)) > MAX_CODE:
        raise UnfaithfulError(f"a program is longer than {MAX_CODE} bytes, the limit for replay")


def _placement(images: Sequence[Code]) -> tuple[bool, int]:
    """Whether programs share pages, as since 5.18, and their alignment. 4.19 hides both."""
    starts = [image.start for image in images if image.addr]
    packed = len({start // PAGE_SIZE for start in starts}) < len(starts)
    return packed, math.gcd(64, *starts) if starts else 1


def prepare(capture: Capture) -> tuple[Chain, list[str]]:
    """Also gives the thunks that needed a stand-in. Raises if the code must not be timed."""
    _check_shape(capture)
    linker = Linker(capture)
    for insns in linker.insns:
        vet.check_instructions(insns)
    pieces: list[Piece] = []
    while len(pieces) < len(linker.codes):
        pieces.append(linker.piece(len(pieces)))
    layout = vet.find_layout(linker.insns)
    chain = Chain(
        capture.prog_type == "xdp",
        *_placement(capture.images),
        *(layout.max_entries, layout.ptrs, layout.bpf_func),
        len(pieces),
        tuple(pieces),
    )
    return chain, linker.stand_ins
