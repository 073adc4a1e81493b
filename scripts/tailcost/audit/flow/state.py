# SPDX-License-Identifier: GPL-2.0
"""The registers and the stack at one point, on one path or on several that were joined."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tailcost.audit.flow import blocks, spans, stack, values
from tailcost.audit.flow.values import From, Link, Provenance, Scalar, Value
from tailcost.results import bpf

SAVED = 4  # registers that a call keeps
MAX_DOUBTS = 16
# The verifier unlinks the copies past its sixth (LINKED_REGS_MAX), and may count dead ones.
MAX_COPIES = 4


class Doubt(NamedTuple):
    """A branch that this path took, and that the verifier may rule out."""

    edge: tuple[object, ...]  # the same on all paths that take it for the same reason
    origin: Provenance
    fork: int = 0  # shared with the other branch, if the verifier follows at least one of them


def _shorter_detour(
    a: tuple[Doubt, ...] | None, b: tuple[Doubt, ...] | None
) -> tuple[Doubt, ...] | None:
    """Join two detours. The two branches of a fork cancel, since the verifier takes one of them."""
    if a is None or b is None:
        return b if a is None else a
    if a and b and a[-1].fork and a[-1].fork == b[-1].fork and a[-1].edge != b[-1].edge:
        return a[:-1]
    return min(a, b, key=len)


@dataclass(slots=True)
class PathState:
    regs: list[Value | None]  # None if it is dead. The callers' r6 to r9 follow.
    stack: stack.Words
    doubts: tuple[Doubt, ...] = ()
    # Set by a join that lost track of the doubts. While it is not set, a verifier that takes the
    # doubtful branches gets here on one of the state's paths.
    blurred: bool = False
    # The doubts that stand between here and the last place that the verifier surely reaches, on
    # one of the state's paths. Unlike the doubts above they survive a join. None if too many.
    detour: tuple[Doubt, ...] | None = field(default=(), compare=False)
    # For each Link.ident, the stack words that held a copy and were forgotten as dead. The
    # verifier still counts them. All states of a walk share this.
    dead_copies: dict[int, set[int]] = field(default_factory=dict, compare=False)

    @property
    def is_certain(self) -> bool:
        """Whether the verifier surely gets here, once it has started this function."""
        return self.detour == ()

    @property
    def frame_pointers(self) -> list[int]:
        """The r10 of each frame, from the outermost on."""
        frames = (len(self.regs) - bpf.REGISTERS) // SAVED + 1
        return [(frame + 1) * stack.FRAME for frame in range(frames)]

    def copy(self) -> "PathState":
        regs, words = self.regs.copy(), self.stack.copy()
        return PathState(regs, words, self.doubts, self.blurred, self.detour, self.dead_copies)

    def doubt(self, doubt: Doubt) -> None:
        if self.detour is not None:
            self.detour = (*self.detour, doubt) if len(self.detour) < MAX_DOUBTS else None
        if len(self.doubts) == MAX_DOUBTS:
            self.blurred = True
        elif not self.blurred or doubt.origin.kind is From.SETTING:
            self.doubts += (doubt,)

    def contents(self) -> Iterator[tuple[int, Value]]:
        """Yield each value with its address, which is negative for a register."""
        yield from ((-1 - n, value) for n, value in enumerate(self.regs) if value is not None)
        for address, word in self.stack.items():
            yield from ((address + cell.start, cell.value) for cell in word)

    def _related(self, ids: frozenset[int]) -> list[tuple[int, Scalar, Link]]:
        """Return the registers and spills that are linked to one of these ids, with addresses."""
        held = [(~n, value) for n, value in enumerate(self.regs) if value]
        held += [(address, word[0].value) for address, word in self.stack.items()]
        return [
            (address, value, link)
            for address, value in held
            if type(value) is Scalar
            and (link := value.link)
            and not (ids.isdisjoint(link.kin) and ids.isdisjoint(link.sources))
        ]

    def _replace(self, address: int, value: Value) -> None:
        if address < 0:
            self.regs[~address] = value
        else:
            first, *rest = self.stack[address]
            self.stack[address] = (stack.Cell(first.start, first.size, value), *rest)

    def share(self, value: Value, ident: int) -> Value:
        """Link a value that is about to be copied, under this id unless it has one."""
        if not isinstance(value, Scalar) or (value.link and value.link.ident):
            return value
        kin = frozenset([ident])
        # Copies that an earlier round of a loop made here are of another value.
        for address, old, link in self._related(kin):
            self._replace(address, old._replace(link=link.loosened()))
        link = value.link or Link(kin)
        return value._replace(link=link._replace(kin=link.kin | kin, ident=ident))

    def learn(self, register: int, narrowed: Scalar, tests_bits: bool) -> None:
        """Narrow a register after a comparison, and its copies with it."""
        settled, ours = values.settle(narrowed), narrowed.link
        if ours:
            before = spans.count(values.as_scalar(values.as_number(self.regs[register])).open)
            is_pinned = tests_bits or not spans.several(narrowed.open)
            is_shrunk = 2 * spans.count(narrowed.open) < before

            def follow(value: Scalar, link: Link) -> Value:
                if not link.kin & ours.kin:
                    is_lost = is_pinned or (link.is_lossy and is_shrunk)
                    return value._replace(open=()) if is_lost else value
                if not link.ident or link.ident != ours.ident:
                    return value._replace(open=())
                if link.is_exact and ours.is_exact and copies <= MAX_COPIES:
                    return settled
                moved = spans.shift(narrowed.open, link.delta - ours.delta)
                return value._replace(open=spans.intersect(value.open, moved))

            family = self._related(ours.family)
            copies = sum(not link.kin.isdisjoint(ours.kin) for _, _, link in family)
            copies += len(self.dead_copies.get(ours.ident, ()))
            for address, value, link in family:
                if address != ~register:
                    self._replace(address, follow(value, link))
        self.regs[register] = settled

    def keep_live(self, live: int) -> None:
        """Forget the registers, and the words of the innermost frame, that nothing will read."""
        self.regs[: bpf.FP] = [self.regs[n] if live >> n & 1 else None for n in range(bpf.FP)]
        top = self.frame_pointers[-1]
        for address in [each for each in self.stack if blocks.word_bit(each - top) & ~live]:
            value = self.stack.pop(address)[0].value
            if isinstance(value, Scalar) and value.link and value.link.ident:
                self.dead_copies.setdefault(value.link.ident, set()).add(address)

    def join(self, other: "PathState", cause: Provenance, big_endian: bool) -> "PathState":
        regs = [
            b if a is None else a if b is None or a is b else values.join(a, b, cause)
            for a, b in zip(self.regs, other.regs, strict=True)
        ]
        edges = {doubt.edge for doubt in other.doubts}
        doubts = tuple(Doubt(d.edge, d.origin) for d in self.doubts if d.edge in edges)
        detour = _shorter_detour(self.detour, other.detour)
        words = stack.join(self.stack, other.stack, cause, big_endian)
        return PathState(regs, words, doubts, True, detour, self.dead_copies)

    def widen(self, old: "PathState") -> None:
        for n, value in enumerate(self.regs):
            if value is not None:
                self.regs[n] = values.widen(old.regs[n], value)
        stack.widen(old.stack, self.stack)
