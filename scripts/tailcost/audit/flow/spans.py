# SPDX-License-Identifier: GPL-2.0
"""Sets of values that the verifier cannot rule out.

The verifier is sound and keeps each register's bounds apart, so its result of an operation covers
the true result for any two operands that it cannot rule out. Each function here returns a subset
of those true results. Leaving values out is always safe: it can only turn a verdict to "depends".
"""

from collections.abc import Callable, Iterable
from functools import lru_cache

from tailcost.results import bpf

Span = tuple[int, int, int]  # first, last, step
Spans = tuple[Span, ...]

MAX_SPANS = 32
CACHE_SIZE = 4096  # paths bring the same operands to an instruction again and again
SIGNED = {bpf.JSGT: bpf.JGT, bpf.JSGE: bpf.JGE, bpf.JSLT: bpf.JLT, bpf.JSLE: bpf.JLE}


def between(first: int, last: int) -> Spans:
    return ((first, last, 1),)


def of(values: Iterable[int]) -> Spans:
    return tuple((value, value, 1) for value in sorted(set(values))[:MAX_SPANS])


def _tidy(spans: Iterable[Span]) -> Spans:
    """Put the largest span first, and drop those that lie within it."""
    kept = {(first, last, step if first < last else 1) for first, last, step in spans}
    ordered = sorted(kept, key=lambda span: ((span[0] - span[1]) // span[2], span))
    rest = [span for span in ordered[1:] if _common(span, ordered[0]) != (span,)]
    return tuple(ordered[:1] + rest)[:MAX_SPANS]


def count(spans: Spans) -> int:
    """Count the values. One that is in two spans counts twice."""
    return sum((last - first) // step + 1 for first, last, step in spans)


def several(spans: Spans) -> bool:
    """Whether the spans hold more than one value."""
    return any(last != spans[0][0] for _, last, _ in spans)


def samples(spans: Spans) -> list[int]:
    """Return all values of a small span, and the ends and the middle of a large one."""
    found: list[int] = []
    for first, last, step in spans:
        steps = (last - first) // step
        picks = range(steps + 1) if steps < 16 else (0, 1, 2, 3, steps // 2, steps // 2 + 1, steps)
        found += (first + pick * step for pick in picks)
    return found[: 2 * MAX_SPANS]


def mapped(spans: Spans, function: Callable[[int], int]) -> Spans:
    return of(map(function, samples(spans)))


def clip(spans: Spans, low: int, high: int) -> Spans:
    kept = []
    for first, last, step in spans:
        start = first if first >= low else low + (first - low) % step
        end = last if last <= high else high - (high - last) % step
        if start <= end:
            kept.append((start, end, step if start < end else 1))
    return tuple(kept)


def _common(a: Span, b: Span) -> Spans:
    if a[0] != a[1] and (b[0] == b[1] or a[2] < b[2]):
        a, b = b, a
    if (a[0] - b[0]) % b[2] or (a[0] != a[1] and a[2] % b[2]):
        return ()
    return clip((a,), b[0], b[1])


@lru_cache(CACHE_SIZE)
def intersect(a: Spans, b: Spans) -> Spans:
    return a if a == b else _tidy(span for x in a for y in b for span in _common(x, y))


def shift(spans: Spans, delta: int, low: int = 0, high: int = bpf.U64) -> Spans:
    return clip(
        tuple((first + delta, last + delta, step) for first, last, step in spans), low, high
    )


@lru_cache(CACHE_SIZE)
def truncate(spans: Spans, bits: int) -> Spans:
    top = (1 << bits) - 1
    kept: list[Span] = []
    for span in spans:
        for base in {span[0] & ~top, span[1] & ~top}:
            kept += shift((span,), -base, 0, top)
    return _tidy(kept)


def sign_extend(spans: Spans, bits: int, to_bits: int) -> Spans:
    half = 1 << (bits - 1)
    negative = clip(spans, half, 2 * half - 1)
    return clip(spans, 0, half - 1) + shift(negative, (1 << to_bits) - 2 * half)


def _whole_bits(span: Span) -> int:
    """Return a mask of adjacent bits, such that the span holds every number within the mask."""
    first, last, step = span
    if first or step & (step - 1):
        return 0
    return ((1 << (last + step).bit_length() - 1) - 1) & -step


def _span_with_constant(op: int, span: Span, c: int, bits: int) -> Spans:
    """Return true results of "x op c" for x in the span, or nothing if no rule fits."""
    first, last, step = span
    top = (1 << bits) - 1
    if op in (bpf.ADD, bpf.SUB):
        delta = c if op == bpf.ADD else -c & top
        return shift((span,), delta, 0, top) + shift((span,), delta - top - 1, 0, top)
    if op in (bpf.MUL, bpf.LSH) and (factor := c if op == bpf.MUL else 1 << c % bits):
        return clip(((first * factor, last * factor, step * factor),), 0, top)
    if op in (bpf.RSH, bpf.DIV) and (divisor := c if op == bpf.DIV else 1 << c % bits):
        if step <= divisor or step % divisor == 0:
            return ((first // divisor, last // divisor, max(step // divisor, 1)),)
    elif op == bpf.ARSH:
        shifted = _span_with_constant(bpf.RSH, span, c, bits)
        return sign_extend(shifted, bits - c % bits, bits)
    elif op == bpf.MOD and step == 1 and 0 < c <= last - first + 1:
        return between(0, c - 1)
    elif op == bpf.AND:
        covers = step == 1 and last - first >= (1 << c.bit_length()) - 1
        if free := c if covers else c & _whole_bits(span):
            lowest = free & -free
            return ((0, free & ~(free + lowest), lowest), (free, free, 1))
    elif (free := _whole_bits(span)) and (op == bpf.XOR or (op == bpf.OR and not free & c)):
        return ((c & ~free, c | free, step),)
    return ()


def _interleaved(a: Span, b: Span) -> Spans:
    """Return a | b if b fills the gaps in a, as when a field is put together from its bytes."""
    fits = b[1] == _whole_bits(b) and b[1] + b[2] == a[2] and a[0] % a[2] == 0
    return ((a[0], a[1] + b[1], b[2]),) if fits else ()


@lru_cache(CACHE_SIZE)
def compute(op: int, a: Spans, b: Spans, bits: int) -> Spans:
    if not a or not b:
        return ()
    found: list[Span] = []
    if op in (bpf.OR, bpf.XOR, bpf.ADD):
        found += _interleaved(a[0], b[0]) + _interleaved(b[0], a[0])
    if op in (bpf.OR, bpf.XOR, bpf.ADD, bpf.AND, bpf.MUL) and count(a) < count(b):
        a, b = b, a
    constants = samples(b)
    for c in {*constants[:2], constants[-1]}:
        for span in a:
            results = (bpf.compute(op, value, c, bits) for value in samples((span,)))
            found += _span_with_constant(op, span, c, bits) or of(results)
    return _tidy(found)


def satisfying(op: int, c: int, bits: int) -> list[tuple[int, int]]:
    """Return the unsigned intervals of x in which "x op c" holds. The op is no test of bits."""
    top, half = (1 << bits) - 1, 1 << (bits - 1)
    if op in SIGNED:
        [(low, high)] = satisfying(SIGNED[op], c ^ half, bits)
        return [(max(low, half) - half, high - half), (low + half, min(high, half - 1) + half)]
    return {
        bpf.JEQ: [(c, c)],
        bpf.JNE: [(0, c - 1), (c + 1, top)],
        bpf.JGT: [(c + 1, top)],
        bpf.JGE: [(c, top)],
        bpf.JLT: [(0, c - 1)],
        bpf.JLE: [(0, c)],
    }[op]


def _where_constant(spans: Spans, op: int, c: int, bits: int) -> Spans:
    top = (1 << bits) - 1
    if op in (bpf.JSET, bpf.JCLEAR):
        tries = samples(spans) + samples(intersect(spans, of([c, c & -c])))
        return of(value for value in tries if bool(value & c) == (op == bpf.JSET))
    # A 32-bit comparison leaves the upper half alone.
    bases = {end & ~top for span in spans for end in span[:2]}
    intervals = satisfying(op, c, bits)
    return _tidy(
        span
        for base in bases
        for low, high in intervals
        for span in clip(spans, base + low, base + high)
    )


@lru_cache(CACHE_SIZE)
def where(spans: Spans, op: int, others: Spans, bits: int) -> Spans:
    """Return the values x for which "x op y" holds with some y of the others."""
    others = truncate(others, bits)
    if not others:
        return ()
    if op == bpf.JNE and several(others):
        return spans
    if op == bpf.JEQ and several(others):
        return intersect(spans, others)
    tries = sorted(samples(others))
    extremes = {tries[0], tries[-1]}
    if op in SIGNED:
        by_sign = sorted(tries, key=lambda value: bpf.signed(value, bits))
        extremes = {by_sign[0], by_sign[-1]}
    return max((_where_constant(spans, op, c, bits) for c in sorted(extremes)), key=count)
