# SPDX-License-Identifier: GPL-2.0
"""The registers and the stack at one point, on one path or on several that were joined."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tailcost.audit.flow import spans, stack, values
from tailcost.audit.flow.values import From, Link, Origin, Scalar, Value
from tailcost.results import bpf

SAVED = 4  # registers that a call keeps
MAX_DOUBTS = 16
# The verifier unlinks the copies past its sixth (LINKED_REGS_MAX), and may count dead ones.
MAX_COPIES = 4


class Doubt(NamedTuple):
    """A branch that this path took, and that the verifier may rule out."""

    edge: tuple[object, ...]  # the same on all paths that take it for the same reason
    origin: Origin
    fork: int = 0  # shared with the other branch, if the verifier follows at least one of them


@dataclass(slots=True)
class State:
    regs: list[Value | None]  # None if it is dead. The callers' r6 to r9 follow.
    stack: stack.Stack
    doubts: tuple[Doubt, ...] = ()
    # Unless this is set, the verifier follows one of the paths here if it follows the doubts.
    blurred: bool = False

    @property
    def is_certain(self) -> bool:
        return not self.blurred and not self.doubts

    @property
    def frame_pointers(self) -> list[int]:
        """The outermost first."""
        frames = (len(self.regs) - bpf.REGISTERS) // SAVED + 1
        return [(frame + 1) * stack.FRAME for frame in range(frames)]

    def copy(self) -> "State":
        return State(self.regs.copy(), self.stack.copy(), self.doubts, self.blurred)

    def doubt(self, doubt: Doubt) -> None:
        if len(self.doubts) == MAX_DOUBTS:
            self.blurred = True
        elif not self.blurred or doubt.origin.kind is From.SETTING:
            self.doubts += (doubt,)

    def contents(self) -> Iterator[tuple[int, Value]]:
        """Each value, with a number that stands for its place."""
        yield from ((-1 - n, value) for n, value in enumerate(self.regs) if value is not None)
        for address, slot in self.stack.items():
            yield from ((address + cell.start, cell.value) for cell in slot)

    def _change_kin(self, kin: frozenset[int], function: Callable[[Scalar, Link], Value]) -> None:
        for n, value in enumerate(self.regs):
            if isinstance(value, Scalar) and value.link and value.link.family & kin:
                self.regs[n] = function(value, value.link)
        for address, slot in self.stack.items():
            start, size, value = slot[0]
            if isinstance(value, Scalar) and value.link and value.link.family & kin:
                self.stack[address] = (stack.Cell(start, size, function(value, value.link)),)
                self.stack[address] += slot[1:]

    def share(self, value: Value, ident: int) -> Value:
        """The value with the link that it and a new copy of it have."""
        if not isinstance(value, Scalar) or (value.link and value.link.ident):
            return value
        kin = frozenset([ident])
        # Copies that an earlier round of a loop made here are of another value.
        self._change_kin(kin, lambda old, link: old._replace(link=link.loosened()))
        link = value.link or Link(kin)
        return value._replace(link=link._replace(kin=link.kin | kin, ident=ident))

    def learn(self, register: int, narrowed: Scalar, tests_bits: bool) -> None:
        """A comparison has narrowed the register, and with it its copies."""
        settled, ours = values.settle(narrowed), narrowed.link
        if ours:
            copies = sum(
                isinstance(value, Scalar) and bool(value.link and value.link.kin & ours.kin)
                for _, value in self.contents()
            )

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

            self._change_kin(ours.family, follow)
        self.regs[register] = settled

    def keep_live(self, live: int) -> None:
        for n in range(bpf.FP):
            if not live >> n & 1:
                self.regs[n] = None

    def join(self, other: "State", cause: Origin, big_endian: bool) -> "State":
        regs = [
            b if a is None else a if b is None or a is b else values.join(a, b, cause)
            for a, b in zip(self.regs, other.regs, strict=True)
        ]
        edges = {doubt.edge for doubt in other.doubts}
        doubts = tuple(Doubt(d.edge, d.origin) for d in self.doubts if d.edge in edges)
        return State(regs, stack.join(self.stack, other.stack, cause, big_endian), doubts, True)

    def widen(self, old: "State") -> None:
        for n, value in enumerate(self.regs):
            if value is not None:
                self.regs[n] = values.widen(old.regs[n], value)
        stack.widen(old.stack, self.stack)
