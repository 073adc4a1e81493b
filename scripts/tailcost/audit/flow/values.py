# SPDX-License-Identifier: GPL-2.0
"""What a register or a stack slot holds. A plain int is a constant that the verifier knows."""

from enum import Enum, auto
from typing import NamedTuple

from tailcost.audit.flow import spans
from tailcost.audit.flow.spans import Spans
from tailcost.results.bpf import U64

MAX_CONSTANTS = 256  # in a set of values that the code spells out
MAX_RANGE = 64  # in a range that is worth listing


class From(Enum):
    """Where a value came from."""

    CONTEXT = auto()  # the pointer itself
    LOOKUP = auto()  # likewise
    RUN_TIME = auto()  # any other value that no verifier can know
    ARGUMENT = auto()  # of a global function
    VARIABLE = auto()  # a global that may be written
    FORGOTTEN = auto()  # in a stack slot that the verifier does not track
    UNCLEAR = auto()  # the verifier may know it, or only some versions do
    SETTING = auto()  # fixed by the loader, so the verifier knows it and the file does not


class Origin(NamedTuple):
    kind: From
    text: str
    at: int = 0  # tells two settings apart that were worked out from one


PATHS = Origin(From.UNCLEAR, "which paths the verifier can rule out")


class Link(NamedTuple):
    """A comparison also narrows the copies of a register: see sync_linked_regs()."""

    kin: frozenset[int]  # it may be a copy of any value that shares one of these
    ident: int = 0  # it is a copy of all that share this, plus delta
    delta: int = 0
    is_exact: bool = True  # every kernel gives it the very bounds of its exact copies
    # Linux 6.12 narrows nothing else, but a later verifier may narrow all that shares a source.
    sources: frozenset[int] = frozenset()
    is_lossy: bool = False  # it has fewer values than a source

    @property
    def family(self) -> frozenset[int]:
        return self.kin | self.sources

    def loosened(self) -> "Link":
        return self._replace(ident=0, delta=0, is_exact=True)


class Scalar(NamedTuple):
    """Also stands for pointers to memory whose content the verifier does not track."""

    # The verifier knows at least these bounds, and the bits that are not in the mask.
    low: int
    high: int
    bits: int
    mask: int
    open: Spans  # values that the verifier cannot rule out, on every path that this stands for
    origin: Origin
    actual: frozenset[int] | None = None  # all that it can be at run time, if they are few
    link: Link | None = None


class Area(Enum):
    STACK = auto()
    DATA = auto()
    CONSTANTS = auto()
    JUMP_TABLE = auto()
    FUNCTION = auto()
    ANY = auto()  # paths disagree, so it may be anything, even a scalar


class Ptr(NamedTuple):
    area: Area
    offset: "int | Scalar" = 0
    name: str = ""
    targets: tuple[int, ...] = ()  # of a jump table


class Maps(NamedTuple):
    """A pointer to one of these maps, by their ids."""

    ids: frozenset[int]


Number = int | Scalar
Value = Number | Ptr | Maps
ANYTHING = Ptr(Area.ANY)


def unknown(origin: Origin, bits: int = 64) -> Scalar:
    """The verifier knows nothing of it but its width."""
    top = (1 << bits) - 1
    return Scalar(0, top, 0, top, spans.between(0, top), origin)


def unclear(origin: Origin, bits: int = 64) -> Scalar:
    """The verifier may know all of it, or nothing."""
    top = (1 << bits) - 1
    return Scalar(0, top, 0, top, (), origin)


def as_number(value: Value | None) -> Number:
    if isinstance(value, int | Scalar):
        return value
    if isinstance(value, Ptr) and value.name:
        return unclear(Origin(From.SETTING, f"what the loader puts in for {value.name}"))
    return unclear(PATHS)


def as_scalar(value: Number, origin: Origin = PATHS) -> Scalar:
    if isinstance(value, Scalar):
        return value
    return Scalar(value, value, value, 0, ((value, value, 1),), origin, frozenset([value]))


def settle(value: Scalar) -> Number:
    """Bounds and bits inform each other, as in reg_bounds_sync()."""
    loose = (1 << (value.low ^ value.high).bit_length()) - 1
    mask = value.mask & loose
    bits = (value.bits | value.low & ~loose) & ~mask
    low, high = max(value.low, bits), min(value.high, bits | mask)
    if low > high or (value.bits ^ value.low) & ~value.mask & ~loose:
        return unclear(value.origin)._replace(actual=frozenset())
    return low if low == high else Scalar(low, high, bits, mask, *value[4:])


def possible(value: Number) -> frozenset[int] | None:
    """All that it can be at run time, or None if they are many."""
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
    """The result, marked as worked out from these."""
    linked = [(each, each.link) for each in operands if isinstance(each, Scalar) and each.link]
    if not linked or not isinstance(result, Scalar) or result in operands:
        return result
    sources = frozenset().union(*(link.family for _, link in linked))
    count = spans.count(result.open)
    is_lossy = any(link.is_lossy or count < spans.count(each.open) for each, link in linked)
    link = result.link or Link(frozenset())
    return result._replace(link=link._replace(sources=sources, is_lossy=is_lossy))


def blamed(a: Origin, b: Origin) -> Origin:
    """The one that says more about a value that was made of both."""
    return b if b.kind.value > a.kind.value else a


def weaken(value: Value, origin: Origin) -> Value:
    """It may have been overwritten with something that the verifier does not know."""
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
    a, b = (link or Link(frozenset()) for link in (a, b))
    return Link(a.kin | b.kin, sources=a.sources | b.sources, is_lossy=a.is_lossy or b.is_lossy)


def _join_numbers(left: Number, right: Number, cause: Origin) -> Number:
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


def join(a: Value, b: Value, cause: Origin) -> Value:
    """What holds on both of two paths. The cause is what chooses between them."""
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
    """Gives up on a value that a loop keeps changing."""
    if new == old or isinstance(new, int | Maps):
        return new
    if isinstance(new, Ptr):
        same = new.area is Area.ANY or (isinstance(old, Ptr) and old.offset == new.offset)
        return new if same else new._replace(offset=unclear(PATHS))
    kept = new.open if isinstance(old, Scalar) and old.open == new.open else ()
    return Scalar(0, U64, 0, U64, kept, new.origin, None, new.link)
