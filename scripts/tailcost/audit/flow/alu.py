# SPDX-License-Identifier: GPL-2.0
"""Arithmetic and comparisons. No bound here may be tighter than the verifier's own."""

from collections.abc import Callable
from functools import lru_cache

from tailcost.audit.flow import spans
from tailcost.audit.flow.values import (
    MAX_CONSTANTS,
    MAX_RANGE,
    From,
    Number,
    Provenance,
    Scalar,
    as_scalar,
    blamed,
    possible,
    settle,
    unclear,
)
from tailcost.results import bpf

_PAIRS = {
    bpf.JEQ: bpf.JNE,
    bpf.JGT: bpf.JLE,
    bpf.JGE: bpf.JLT,
    bpf.JSGT: bpf.JSLE,
    bpf.JSGE: bpf.JSLT,
    bpf.JSET: bpf.JCLEAR,
}
OPPOSITE = _PAIRS | {b: a for a, b in _PAIRS.items()}
_MIRRORS = {bpf.JGT: bpf.JLT, bpf.JGE: bpf.JLE, bpf.JSGT: bpf.JSLT, bpf.JSGE: bpf.JSLE}
MIRRORED = {op: op for op in OPPOSITE} | _MIRRORS | {b: a for a, b in _MIRRORS.items()}

# Linux 6.12 forgets even a constant in these, and 7.3 does not.
UNTRACKED = Provenance(
    From.UNCLEAR,
    "whether this kernel's verifier follows a division, a negation or a byte swap",
)


def _each(value: Number, function: Callable[[int], int]) -> frozenset[int] | None:
    values = possible(value)
    return None if values is None else frozenset(map(function, values))


def truncate(value: Number, bits: int) -> Number:
    top = (1 << bits) - 1
    if isinstance(value, int):
        return value & top
    if value.high <= top:
        return value
    open_, actual = spans.truncate(value.open, bits), _each(value, top.__and__)
    return settle(Scalar(0, top, value.bits & top, value.mask & top, open_, value.origin, actual))


def sign_extend(value: Number, bits: int, to_bits: int) -> Number:
    def extend(number: int) -> int:
        return bpf.signed(number, bits) & (1 << to_bits) - 1

    if isinstance(value, int):
        return extend(value)
    if value.high < 1 << (bits - 1):
        return value
    open_ = spans.sign_extend(spans.truncate(value.open, bits), bits, to_bits)
    return unclear(value.origin, to_bits)._replace(open=open_, actual=_each(value, extend))


def permute(value: Number, function: Callable[[int], int], bits: int) -> Scalar:
    """Apply a negation or a byte swap. Either maps the numbers of that width onto themselves."""
    old = as_scalar(truncate(value, bits), UNTRACKED)
    is_whole = old.open == spans.between(0, (1 << bits) - 1)
    open_ = old.open if is_whole else spans.mapped(old.open, function)
    return unclear(old.origin)._replace(open=open_, actual=_each(old, function))


def _bounds(op: int, a: Scalar, b: Scalar, top: int) -> tuple[int, int, int, int]:
    """Return the fields low, high, bits and mask of the result."""
    low, high, bits, mask = 0, top, 0, top
    if op == bpf.ADD:
        least = a.bits + b.bits
        mask = (least + a.mask + b.mask) ^ least | a.mask | b.mask
        low, high, bits = a.low + b.low, a.high + b.high, least
    elif op == bpf.SUB:
        low, high = a.low - b.high, a.high - b.low
    elif op == bpf.AND:
        bits, high = a.bits & b.bits, min(a.high, b.high)
        mask = (a.bits | a.mask) & (b.bits | b.mask) & ~bits
    elif op == bpf.OR:
        bits = a.bits | b.bits
        mask = (a.mask | b.mask) & ~bits
    elif op == bpf.XOR:
        bits, mask = a.bits ^ b.bits, a.mask | b.mask
    elif op == bpf.MUL and max(a.high, b.high) < 1 << 15:
        low, high = a.low * b.low, a.high * b.high
    elif not b.mask and b.low < top.bit_length():
        if op == bpf.LSH:
            low, high, bits, mask = (field << b.low for field in a[:4])
        elif op == bpf.RSH or (op == bpf.ARSH and a.high <= top >> 1):
            low, high, bits, mask = (field >> b.low for field in a[:4])
    if low < 0 or high > top:
        low, high = 0, top
    return low, high, bits & ~mask & top, mask & top


def _actual(op: int, a: Scalar, b: Scalar, bits: int) -> frozenset[int] | None:
    ours, theirs = possible(a), possible(b)
    if ours is not None and theirs is not None and len(ours) * len(theirs) <= MAX_CONSTANTS:
        return frozenset(bpf.compute(op, x, y, bits) for x in ours for y in theirs)
    if op == bpf.MOD and b.low > 0 and b.high <= MAX_RANGE:
        return frozenset(range(b.high))
    return None


@lru_cache(spans.CACHE_SIZE)
def compute(op: int, left: Number, right: Number, bits: int) -> Number:
    left, right = truncate(left, bits), truncate(right, bits)
    if isinstance(left, int) and isinstance(right, int):
        wild_shift = op in (bpf.LSH, bpf.RSH, bpf.ARSH) and right >= bits
        if op not in (bpf.DIV, bpf.MOD) and not wild_shift:
            return bpf.compute(op, left, right, bits)
    origins = [each.origin for each in (left, right) if isinstance(each, Scalar)] or [UNTRACKED]
    a, b = as_scalar(left), as_scalar(right)
    # Where both operands may be one value, x - x and its like have fewer results than it seems.
    related = a.link and b.link and a.link.kin & b.link.kin
    open_ = () if related else spans.compute(op, a.open, b.open, bits)
    top = bpf.U64 if op in (bpf.DIV, bpf.MOD) else (1 << bits) - 1
    origin = blamed(origins[0], origins[-1])
    return settle(Scalar(*_bounds(op, a, b, top), open_, origin, _actual(op, a, b, bits)))


def holds(op: int, a: int, b: int, bits: int) -> bool:
    a, b = a & (1 << bits) - 1, b & (1 << bits) - 1
    if op in (bpf.JSET, bpf.JCLEAR):
        return bool(a & b) == (op == bpf.JSET)
    return any(low <= a <= high for low, high in spans.satisfying(op, b, bits))


def _narrow_bounds(value: Scalar, op: int, c: int, bits: int) -> Scalar | None:
    """Narrow the bounds to where "value op c" holds. None if the verifier sees that it cannot."""
    view, top = as_scalar(truncate(value, bits)), (1 << bits) - 1
    if not view.mask:
        return value if holds(op, view.low, c, bits) else None
    # The verifier's signed bounds do not always follow from unsigned ones of both signs.
    mixed = view.low <= top >> 1 < view.high and (view.low, view.high) != (0, top)
    if op in (bpf.JSET, bpf.JCLEAR) or (op in spans.SIGNED and mixed):
        return value
    intervals = spans.satisfying(op, c, bits)
    pieces = spans.clip(tuple((low, high, 1) for low, high in intervals), view.low, view.high)
    if not pieces:
        return None
    low, high = pieces[0][0], pieces[-1][1]
    if value.high <= top:
        return value._replace(low=low, high=high)
    lower = as_scalar(settle(view._replace(low=low, high=high)))
    return value._replace(
        bits=value.bits & ~top | lower.bits & top, mask=value.mask & ~top | lower.mask & top
    )


@lru_cache(spans.CACHE_SIZE)
def narrow(value: Number, op: int, other: Number, bits: int) -> Scalar | None:
    """Return the value on the branch where "value op other" holds, before settle().

    The result is None if the verifier does not follow that branch.
    """
    ours, other = as_scalar(value), truncate(other, bits)
    open_ = spans.where(ours.open, op, as_scalar(other).open, bits)
    if isinstance(other, Scalar):
        origin = ours.origin if open_ else blamed(ours.origin, other.origin)
        return ours._replace(open=open_, origin=origin)
    narrowed = _narrow_bounds(ours, op, other, bits)
    if narrowed is None:
        return None
    actual = ours.actual and frozenset(x for x in ours.actual if holds(op, x, other, bits))
    return narrowed._replace(open=open_, actual=actual)
