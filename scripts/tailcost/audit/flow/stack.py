# SPDX-License-Identifier: GPL-2.0
"""Models the stack as check_stack_write_fixed_off() and check_stack_read_fixed_off() see it.

A store at the start of an 8-byte word is a spill, and keeps its value. Of any other store the
verifier remembers only whether it was zero. Verifiers differ in what is left of a spill after such
a store into its word, and in what they make of a load that is not of the spill's first bytes.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from tailcost.audit.flow import alu, spans, values
from tailcost.audit.flow.values import Area, From, Provenance, Ptr, Scalar, Value

WORD = 8
MAX_DEPTH = 512
FRAME = 2 * MAX_DEPTH  # the frames lie apart, in one range of addresses

FROM_STACK = Provenance(From.RUN_TIME, "read from a buffer on the stack")
FORGOTTEN = Provenance(
    From.FORGOTTEN, "kept in a part of the stack that the verifier does not track"
)
ZEROS = Provenance(From.UNCLEAR, "whether the verifier still knows that a stack slot is zero")
PARTS = Provenance(From.UNCLEAR, "whether this kernel's verifier tracks a part of a stack slot")


class Cell(NamedTuple):
    """The bytes that one store wrote."""

    start: int  # within its word
    size: int
    value: Value  # what a load of just these bytes gives


Word = tuple[Cell, ...]  # 8 bytes, which the verifier calls a stack slot
Words = dict[int, Word]  # by address. The verifier knows nothing of bytes that are in no cell.


def frame_pointer(frame: int) -> Ptr:
    return Ptr(Area.STACK, (frame + 1) * FRAME)


def _forget(value: Value, size: int) -> Scalar:
    number = alu.truncate(values.as_number(value), 8 * size)
    origin = FORGOTTEN
    if isinstance(number, Scalar) and number.origin.kind is From.RUN_TIME:
        origin = number.origin
    return values.unknown(origin, 8 * size)._replace(actual=values.possible(number))


def _may_be_known_zero(value: Value) -> bool:
    if not isinstance(value, Scalar):
        return value == 0 or value == values.ANYTHING
    is_nonzero = value.low or spans.clip(value.open, 1, value.high)
    return not is_nonzero and 0 in (value.actual or [0])


def _untracked(value: Value, size: int) -> Value:
    """Return what the verifier remembers of a store that is no spill."""
    if value == 0:
        return 0
    forgotten = _forget(value, size)
    if not _may_be_known_zero(value):
        return forgotten
    origin = values.blamed(ZEROS, value.origin) if isinstance(value, Scalar) else ZEROS
    return forgotten._replace(open=spans.of([0]), origin=origin)


def _is_opaque(cell: Cell) -> bool:
    return isinstance(cell.value, Scalar) and cell.value.open == spans.between(
        0, 256**cell.size - 1
    )


def _fitted(value: Value, size: int) -> Value:
    """Cut a value's bounds down to a cell of this size."""
    if not isinstance(value, Scalar):
        return value
    return value._replace(high=min(value.high, 256**size - 1), mask=value.mask & 256**size - 1)


def _beside_store(cell: Cell) -> Cell:
    """Weaken a cell beside a store: Linux 6.12 forgets it, and a later verifier may not."""
    number = values.as_number(cell.value)
    kept = values.as_scalar(values.as_number(values.weaken(number, PARTS)))
    return cell._replace(value=_fitted(kept._replace(actual=values.possible(number)), cell.size))


def store(stack: Words, address: int, size: int, value: Value) -> None:
    start = address % WORD
    if size == WORD and not start:
        stack[address] = (Cell(0, WORD, value),)
        return
    old = stack.get(address - start, ())
    spoils = start and any(cell.start == 0 for cell in old)
    kept = []
    for cell in old:
        if cell.start >= start + size or start >= cell.start + cell.size:
            kept.append(_beside_store(cell) if spoils else cell)
        elif (start or cell.start) and not _is_opaque(cell):
            rest = set(range(cell.start, cell.start + cell.size)) - set(range(start, start + size))
            kept += [Cell(byte, 1, values.unclear(PARTS, 8)) for byte in rest]
    stored = _untracked(value, size) if start else alu.truncate(values.as_number(value), 8 * size)
    kept.append(Cell(start, size, stored))
    stack[address - start] = tuple(sorted(kept, key=lambda cell: cell[:2]))


def _load(word: Word, start: int, size: int, big_endian: bool) -> Value:
    for cell in word:
        if cell[:2] == (start, size):
            return cell.value
    touched = [c for c in word if c.start < start + size and start < c.start + c.size]
    for cell in touched:
        if cell.start <= start and start + size <= cell.start + cell.size:
            if cell.value == 0:
                return 0
            if cell.start == 0 and big_endian:
                return values.unclear(values.PATHS, 8 * size)
            if start == 0:
                part = alu.truncate(values.as_number(cell.value), 8 * size)
                return values.derived(part, cell.value)
    if not all(map(_is_opaque, touched)):
        return values.unclear(PARTS, 8 * size)
    loaded = values.unknown(FORGOTTEN if touched else FROM_STACK, 8 * size)
    return values.derived(loaded, *(cell.value for cell in touched))


def load(stack: Words, address: int, size: int, big_endian: bool) -> Value:
    start = address % WORD
    return _load(stack.get(address - start, ()), start, size, big_endian)


def load_somewhere(stack: Words, offset: Scalar, size: int) -> Value:
    """Load at a variable offset. The verifier knows the value only if all in reach is zero."""
    if not spans.several(offset.open):
        return values.ANYTHING
    for address in spans.samples(offset.open):
        word = stack.get(address - address % WORD, ())
        if not any(_may_be_known_zero(cell.value) for cell in word):
            return values.unknown(FROM_STACK, 8 * size)
    return values.unclear(ZEROS, 8 * size)


def change(stack: Words, low: int, high: int, function: Callable[[Value], Value]) -> None:
    """Apply the function to each value in the words that the addresses low to high touch."""
    for address, word in stack.items():
        if address <= high and low < address + WORD:
            cells = []
            for cell in word:
                value = function(cell.value)
                cells.append(Cell(cell.start, cell.size, _fitted(value, cell.size)))
            stack[address] = tuple(cells)


def mix_in(stack: Words, low: int, high: int, value: Value) -> None:
    """Store to one of the addresses low to high. The verifier may know which, and we do not."""
    for address in range(low - low % WORD, high + 1, WORD):
        held = [cell.value for cell in stack.get(address, ())]
        is_pointer = any(isinstance(each, Ptr) for each in (value, *held))
        mixed = values.ANYTHING if is_pointer else values.unclear(values.PATHS)
        stack[address] = (Cell(0, WORD, mixed),)


def overwrite(stack: Words, address: int, size: int) -> None:
    """Forget these bytes, which a helper fills."""
    end = address + size
    for base in range(address - address % WORD, end, WORD):
        beside = []
        for cell in stack.pop(base, ()):
            own = range(base + cell.start, base + cell.start + cell.size)
            rest = [byte - base for byte in own if not address <= byte < end]
            if len(rest) == cell.size:
                beside.append(_beside_store(cell))
            elif not _is_opaque(cell):
                beside += [Cell(byte, 1, values.unclear(PARTS, 8)) for byte in rest]
        if beside:
            stack[base] = tuple(beside)


@lru_cache(spans.CACHE_SIZE)
def _join_words(a: Word, b: Word, cause: Provenance, big_endian: bool) -> Word:
    cells = []
    for start, size in sorted({cell[:2] for cell in a + b}):
        x, y = _load(a, start, size, big_endian), _load(b, start, size, big_endian)
        cells.append(Cell(start, size, values.join(x, y, cause)))
    return tuple(cells)


def join(a: Words, b: Words, cause: Provenance, big_endian: bool) -> Words:
    joined = {}
    for address in a.keys() | b.keys():
        ours, theirs = a.get(address, ()), b.get(address, ())
        is_same = ours is theirs or ours == theirs
        joined[address] = ours if is_same else _join_words(ours, theirs, cause, big_endian)
    return joined


def widen(old: Words, new: Words) -> None:
    for address, word in new.items():
        if word != old.get(address):
            before = {cell[:2]: cell.value for cell in old.get(address, ())}
            new[address] = tuple(
                Cell(start, size, _fitted(values.widen(before.get((start, size)), value), size))
                for start, size, value in word
            )
