# SPDX-License-Identifier: GPL-2.0
"""The stack as check_stack_write_fixed_off() and check_stack_read_fixed_off() see it.

A store at the start of an 8-byte slot is a spill, and keeps its value. Of any other store the
verifier remembers only whether it was zero. Verifiers differ in what is left of a spill after such
a store into its slot, and in what they make of a load that is not of the spill's first bytes.
"""

from collections.abc import Callable
from typing import NamedTuple

from tailcost.audit.flow import alu, spans, values
from tailcost.audit.flow.values import Area, From, Origin, Ptr, Scalar, Value

SLOT = 8
MAX_DEPTH = 512
FRAME = 2 * MAX_DEPTH  # the frames lie apart, in one range of addresses

FROM_STACK = Origin(From.RUN_TIME, "read from a buffer on the stack")
FORGOTTEN = Origin(From.FORGOTTEN, "kept in a part of the stack that the verifier does not track")
ZEROS = Origin(From.UNCLEAR, "whether the verifier still knows that a stack slot is zero")
PARTS = Origin(From.UNCLEAR, "whether this kernel's verifier tracks a part of a stack slot")


class Cell(NamedTuple):
    start: int  # within its slot
    size: int
    value: Value  # what a load of just these bytes gives


Slot = tuple[Cell, ...]
Stack = dict[int, Slot]  # by address. The verifier knows nothing of bytes that are in no cell.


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
    """What is left of a value that was stored, and not as a spill."""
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
    """A value that was weakened in a cell of this size."""
    if not isinstance(value, Scalar):
        return value
    return value._replace(high=min(value.high, 256**size - 1), mask=value.mask & 256**size - 1)


def _beside_store(cell: Cell) -> Cell:
    """Linux 6.12 forgets it, and a later verifier may not."""
    number = values.as_number(cell.value)
    kept = values.as_scalar(values.as_number(values.weaken(number, PARTS)))
    return cell._replace(value=_fitted(kept._replace(actual=values.possible(number)), cell.size))


def store(stack: Stack, address: int, size: int, value: Value) -> None:
    start = address % SLOT
    if size == SLOT and not start:
        stack[address] = (Cell(0, SLOT, value),)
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


def _load(slot: Slot, start: int, size: int, big_endian: bool) -> Value:
    for cell in slot:
        if cell[:2] == (start, size):
            return cell.value
    touched = [c for c in slot if c.start < start + size and start < c.start + c.size]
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


def load(stack: Stack, address: int, size: int, big_endian: bool) -> Value:
    start = address % SLOT
    return _load(stack.get(address - start, ()), start, size, big_endian)


def load_somewhere(stack: Stack, offset: Scalar, size: int) -> Value:
    """At an offset that varies, the verifier knows a value only if all bytes in reach are zero."""
    if not spans.several(offset.open):
        return values.ANYTHING
    for address in spans.samples(offset.open):
        slot = stack.get(address - address % SLOT, ())
        if not any(_may_be_known_zero(cell.value) for cell in slot):
            return values.unknown(FROM_STACK, 8 * size)
    return values.unclear(ZEROS, 8 * size)


def change(stack: Stack, low: int, high: int, function: Callable[[Value], Value]) -> None:
    """Applies the function to all in the slots that the addresses low to high touch."""
    for address, slot in stack.items():
        if address <= high and low < address + SLOT:
            cells = []
            for cell in slot:
                value = function(cell.value)
                cells.append(Cell(cell.start, cell.size, _fitted(value, cell.size)))
            stack[address] = tuple(cells)


def mix_in(stack: Stack, low: int, high: int, value: Value) -> None:
    """A store to one of the addresses low to high, which the verifier may know."""
    for address in range(low - low % SLOT, high + 1, SLOT):
        held = [cell.value for cell in stack.get(address, ())]
        is_pointer = any(isinstance(each, Ptr) for each in (value, *held))
        mixed = values.ANYTHING if is_pointer else values.unclear(values.PATHS)
        stack[address] = (Cell(0, SLOT, mixed),)


def overwrite(stack: Stack, address: int, size: int) -> None:
    """A helper fills these bytes."""
    end = address + size
    for base in range(address - address % SLOT, end, SLOT):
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


def join(a: Stack, b: Stack, cause: Origin, big_endian: bool) -> Stack:
    joined = {}
    for address in a.keys() | b.keys():
        ours, theirs = a.get(address, ()), b.get(address, ())
        if ours == theirs:
            joined[address] = ours
            continue
        cells = []
        for start, size in sorted({cell[:2] for cell in ours + theirs}):
            x, y = (_load(slot, start, size, big_endian) for slot in (ours, theirs))
            cells.append(Cell(start, size, values.join(x, y, cause)))
        joined[address] = tuple(cells)
    return joined


def widen(old: Stack, new: Stack) -> None:
    for address, slot in new.items():
        if slot != old.get(address):
            before = {cell[:2]: cell.value for cell in old.get(address, ())}
            new[address] = tuple(
                Cell(start, size, _fitted(values.widen(before.get((start, size)), value), size))
                for start, size, value in slot
            )
