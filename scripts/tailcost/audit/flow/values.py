# SPDX-License-Identifier: GPL-2.0
"""The values that a register or the stack may hold.

A plain int is a constant that the verifier knows.
"""

from enum import Enum, IntEnum, auto
from functools import lru_cache
from typing import NamedTuple

from tailcost.audit.flow import spans
from tailcost.audit.flow.spans import CACHE_SIZE, Spans
from tailcost.results.bpf import U64

MAX_CONSTANTS = 256  # in a set of values that the code spells out
MAX_RANGE = 64  # in a range that is worth listing


class From(IntEnum):
    """Where a value came from. A later member explains a verdict better than an earlier one."""

    CONTEXT = auto()  # the pointer to the context
    LOOKUP = auto()  # the pointer that a map lookup returned
    RUN_TIME = auto()  # any other value that no verifier can know
    ARGUMENT = auto()  # of a global function
    VARIABLE = auto()  # a global that may be written
    FORGOTTEN = auto()  # in a stack word that the verifier does not track
    UNCLEAR = auto()  # the verifier may know it, or only some versions do
    SETTING = auto()  # fixed by the loader, so the verifier knows it and the file does not


class Provenance(NamedTuple):
    """Where a value came from, with the words that tell the user."""

    kind: From
    text: str
    at: int = 0  # tells two settings apart that were worked out from one


PATHS = Provenance(From.UNCLEAR, "which paths the verifier can rule out")


class Link(NamedTuple):
    """Ties a value to its copies, which a comparison narrows with it: see sync_linked_regs()."""

    kin: frozenset[int]  # it may be a copy of any value that shares one of these ids
    ident: int = 0  # it surely is a copy, plus delta, of each value with this id
    delta: int = 0
    is_exact: bool = True  # every kernel gives it the same bounds as the other exact copies
    # The ids of the values that it was computed from. Linux 6.12 narrows only copies, but a later
    # verifier may narrow all values that share a source.
    sources: frozenset[int] = frozenset()
    is_lossy: bool = False  # it has fewer values than a source

    @property
    def family(self) -> frozenset[int]:
        return self.kin | self.sources

    def loosened(self) -> "Link":
        """Return the link of a value that may still be a copy, but is not surely one."""
        return Link(self.kin, 0, 0, True, self.sources, self.is_lossy)


UNLINKED = Link(frozenset())


class Scalar(NamedTuple):
    """A number that is not one known constant, or a pointer to memory that is not tracked."""

    # The verifier knows at least these bounds, and the bits that are not in the mask.
    low: int
    high: int
    bits: int
    mask: int
    open: Spans  # values that the verifier cannot rule out, on every path that this stands for
    origin: Provenance
    actual: frozenset[int] | None = None  # all that it can be at run time, if they are few
    link: Link | None = None


class Area(Enum):
    """What a pointer points into."""

    STACK = auto()
    DATA = auto()
    CONSTANTS = auto()
    JUMP_TABLE = auto()
    FUNCTION = auto()
    ANY = auto()  # paths disagree, so it may be anything, even a scalar


class Ptr(NamedTuple):
    """A pointer whose target matters to the analysis."""

    area: Area
    offset: "int | Scalar" = 0
    name: str = ""  # of the variable or the function
    targets: tuple[int, ...] = ()  # of a jump table
    content: bytes = b""  # of a constant that the user has set


class Maps(NamedTuple):
    """A pointer to one of these maps, by their ids."""

    ids: frozenset[int]


Number = int | Scalar
Value = Number | Ptr | Maps
ANYTHING = Ptr(Area.ANY)


def unknown(origin: Provenance, bits: int = 64) -> Scalar:
    """Return a value of which the verifier knows only the width."""
    top = (1 << bits) - 1
    return Scalar(0, top, 0, top, spans.between(0, top), origin)


def unclear(origin: Provenance, bits: int = 64) -> Scalar:
    """Return a value of which the verifier may know everything or nothing."""
    top = (1 << bits) - 1
    return Scalar(0, top, 0, top, (), origin)


def as_number(value: Value | None) -> Number:
    if isinstance(value, int | Scalar):
        return value
    if isinstance(value, Ptr) and value.name:
        return unclear(Provenance(From.SETTING, f"what the loader puts in for {value.name}"))
    return unclear(PATHS)


def as_scalar(value: Number, origin: Provenance = PATHS) -> Scalar:
    if isinstance(value, Scalar):
        return value
    return Scalar(value, value, value, 0, ((value, value, 1),), origin, frozenset([value]))


def settle(value: Scalar) -> Number:
    """Tighten the bounds by the known bits and the reverse, as reg_bounds_sync() does."""
    loose = (1 << (value.low ^ value.high).bit_length()) - 1
    mask = value.mask & loose
    bits = (value.bits | value.low & ~loose) & ~mask
    low, high = max(value.low, bits), min(value.high, bits | mask)
    if low > high or (value.bits ^ value.low) & ~value.mask & ~loose:
        return unclear(value.origin)._replace(actual=frozenset())
    return low if low == high else Scalar(low, high, bits, mask, *value[4:])


def possible(value: Number) -> frozenset[int] | None:
    """Return every number that the value can be at run time, or None if they are many."""
    if isinstance(value, int):
        return frozenset([value])
    if value.actual is not None:
        return value.actual
    if value.high - value.low < MAX_RANGE:
        candidates = list(range(value.low, value.high + 1))
    elif 1 << value.mask.bit_count() <= MAX_RANGE:
        candidates = [value.bits]
        for bit in (1 << n for n in range(64) if value.mask >> n & 1):
            candidates += [each | bit for each in candidates]
    else:
        return None
    return frozenset(
        c for c in candidates if value.low <= c <= value.high and c & ~value.mask == value.bits
    )


def derived(result: Value, *operands: Value | None) -> Value:
    """Mark the result as computed from these operands."""
    linked = [(each, each.link) for each in operands if isinstance(each, Scalar) and each.link]
    if not linked or not isinstance(result, Scalar) or result in operands:
        return result
    sources = frozenset().union(*(link.family for _, link in linked))
    count = spans.count(result.open)
    is_lossy = any(link.is_lossy or count < spans.count(each.open) for each, link in linked)
    link = result.link or UNLINKED
    return result._replace(link=link._replace(sources=sources, is_lossy=is_lossy))


def blamed(a: Provenance, b: Provenance) -> Provenance:
    """Pick the origin that better explains a value that was made of both."""
    return b if b.kind > a.kind else a


def weaken(value: Value, origin: Provenance) -> Value:
    """Return what is left of a value that may have been overwritten with an unknown one."""
    if not isinstance(value, int | Scalar):
        return value  # a program that loads does not use an overwritten pointer
    old = as_scalar(value, origin)
    link = old.link.loosened() if old.link else None
    if spans.several(old.open) or old.origin.kind is From.SETTING:
        origin = old.origin
    return Scalar(0, U64, 0, U64, old.open, origin, None, link)


def _join_links(a: Link | None, b: Link | None) -> Link | None:
    if a == b:
        return a
    a, b = a or UNLINKED, b or UNLINKED
    return Link(a.kin | b.kin, 0, 0, True, a.sources | b.sources, a.is_lossy or b.is_lossy)


def _join_numbers(left: Number, right: Number, cause: Provenance) -> Number:
    if left == right:
        return left
    a, b = as_scalar(left, cause), as_scalar(right, cause)
    actual = None
    if a.actual is not None or b.actual is not None:
        ours, theirs = possible(a), possible(b)
        if ours is not None and theirs is not None and len(ours | theirs) <= MAX_CONSTANTS:
            actual = ours | theirs
    mask = a.mask | b.mask | a.bits ^ b.bits
    low, high = min(a.low, b.low), max(a.high, b.high)
    origin, link = blamed(a.origin, b.origin), _join_links(a.link, b.link)
    both = spans.intersect(a.open, b.open)
    return Scalar(low, high, a.bits & ~mask, mask, both, origin, actual, link)


@lru_cache(CACHE_SIZE)
def join(a: Value, b: Value, cause: Provenance) -> Value:
    """Return what holds on both of two paths. The cause is what chooses between the paths."""
    if a == b:
        return a
    if isinstance(a, Maps) and isinstance(b, Maps):
        return Maps(a.ids | b.ids)
    if isinstance(a, Ptr) and isinstance(b, Ptr) and (a.area, *a[2:]) == (b.area, *b[2:]):
        return a._replace(offset=_join_numbers(a.offset, b.offset, cause))
    if any(isinstance(each, Ptr) and each.area is not Area.DATA for each in (a, b)):
        return ANYTHING
    return _join_numbers(as_number(a), as_number(b), cause)


def widen(old: Value | None, new: Value) -> Value:
    """Drop the bounds of a value that a loop keeps changing, so that the walk ends."""
    if new == old or isinstance(new, int | Maps):
        return new
    if isinstance(new, Ptr):
        same = new.area is Area.ANY or (isinstance(old, Ptr) and old.offset == new.offset)
        return new if same else new._replace(offset=unclear(PATHS))
    kept = new.open if isinstance(old, Scalar) and old.open == new.open else ()
    return Scalar(0, U64, 0, U64, kept, new.origin, None, new.link)
