# SPDX-License-Identifier: GPL-2.0
"""Follows a program's paths, and notes what reaches each tail call.

A block is run for up to `width` states on their own, and once more for the join of all others.
So a walk of any width covers every path, and a wider one keeps more of them apart.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from tailcost.audit.code import Body, MapShape
from tailcost.audit.flow import blocks, stack, values
from tailcost.audit.flow.blocks import Block
from tailcost.audit.flow.machine import Machine
from tailcost.audit.flow.state import SAVED, Doubt, State
from tailcost.audit.flow.values import From, Maps, Number, Origin, Value
from tailcost.results import bpf

MAX_FRAMES = 16  # MAX_CALL_FRAMES of Linux 7.3
ROUNDS_BEFORE_WIDENING = 2

CONTEXT = Origin(From.CONTEXT, "the context")
RETURNED = Origin(From.RUN_TIME, "the result of a global function")
# Linux 7.3 follows a tail call out of a subprogram as a return, and 6.12 does not.
LEFT = Origin(From.UNCLEAR, "whether the verifier takes a subprogram's tail call for a return")


class OutOfStepsError(Exception):
    pass


class Arrival(NamedTuple):
    """One state at a tail call."""

    map: Value | None
    key: Number
    doubts: tuple[Doubt, ...]
    blurred: bool


class Frame(NamedTuple):
    rank: int  # first, so that places sort in the order to visit them
    function: int
    start: int  # of a block. A caller's is the one that ends in the call.


Place = tuple[Frame, ...]


@dataclass(slots=True)
class _Node:
    waiting: list[State] = field(default_factory=list)
    seen: list[State] = field(default_factory=list)
    joined: State | None = None  # of a loop's head
    rounds: int = 0


def _novel_first(states: list[State]) -> list[State]:
    """Paths that the verifier surely follows, and among them those that bring a new constant."""
    known: set[tuple[int, Value]] = set()
    novel: list[tuple[bool, State]] = []
    rest: list[tuple[bool, State]] = []
    for state in sorted(states, key=lambda state: len(state.doubts)):
        facts = {fact for fact in state.contents() if isinstance(fact[1], int | Maps)}
        in_registers = any(fact[0] < 0 for fact in facts - known)
        (novel if in_registers else rest).append((not facts - known, state))
        known |= facts
    return [state for _, state in novel + sorted(rest, key=lambda pair: pair[0])]


class Walk:
    """The functions are the program's, with the main one first."""

    def __init__(
        self,
        functions: Sequence[Body],
        layouts: Sequence[dict[int, Block]],
        maps: Mapping[int, MapShape],
        has_typed_pointers: bool,
    ) -> None:
        self.arrivals: dict[tuple[int, int], list[Arrival]] = defaultdict(list)
        self.depths = [0] * len(functions)  # of each function's stack, in bytes
        self.certain_depths = [0] * len(functions)  # on paths that the verifier surely follows
        self.is_exact = True  # no paths had to be joined
        self.steps = 0
        self._layouts = layouts
        self._numbers = {body: number for number, body in enumerate(functions)}
        self._machines = [
            Machine(body, number, maps, self._touch, has_typed_pointers)
            for number, body in enumerate(functions)
        ]
        self._big_endian = functions[0].big_endian
        self._nodes: dict[Place, _Node] = defaultdict(_Node)
        self._queue: list[Place] = []
        self._place: Place = ()
        self._started: set[int] = set()
        self._surely_started = {0}  # the verifier skips a global function that only dead code calls

    def _is_certain(self, state: State) -> bool:
        return state.is_certain and self._place[0].function in self._surely_started

    def _touch(self, state: State, address: int) -> None:
        frame, depth = address // stack.FRAME, -address % stack.FRAME
        if frame < len(self._place) and depth <= stack.MAX_DEPTH:
            function = self._place[frame].function
            self.depths[function] = max(self.depths[function], depth)
            if self._is_certain(state):
                self.certain_depths[function] = max(self.certain_depths[function], depth)

    def _send(self, callers: Place, function: int, start: int, state: State) -> None:
        block = self._layouts[function][start]
        state.keep_live(block.live)
        place = (*callers, Frame(block.rank, function, start))
        node = self._nodes[place]
        if not node.waiting:
            heapq.heappush(self._queue, place)
        node.waiting.append(state)
        self.steps += 1 + len(state.stack) // 4

    def _start(self, function: int, arguments: list[Value]) -> None:
        """The verifier starts afresh in a program and in each global function."""
        if function not in self._started:
            self._started.add(function)
            regs: list[Value | None] = [None] * bpf.REGISTERS
            regs[1 : 1 + len(arguments)] = arguments
            regs[bpf.FP] = stack.frame_pointer(0)
            self._send((), function, 0, State(regs, {}))

    def _join(self, a: State, b: State, cause: Origin = values.PATHS) -> State:
        self.steps += 4 + len(a.stack)
        return a.join(b, cause, self._big_endian)

    def _close_forks(self, states: list[State]) -> list[State]:
        """Where both branches of a doubt meet again, the verifier gets here by one of them."""
        halves: dict[int, State] = {}
        closed = []
        for arrived in states:
            state = arrived
            while not state.blurred and state.doubts and (last := state.doubts[-1]).fork:
                other = halves.setdefault(last.fork, state)
                if other.doubts[-1].edge == last.edge:
                    break
                del halves[last.fork]
                doubts = state.doubts[:-1]
                state = self._join(other, state, last.origin)
                state.doubts, state.blurred = doubts, False
            if not state.doubts or halves.get(state.doubts[-1].fork) is not state:
                closed.append(state)
        return closed + list(halves.values())

    def _admit(self, node: _Node, block: Block, width: int) -> list[State]:
        """The states to run the block for."""
        waiting, node.waiting = self._close_forks(node.waiting), []
        rest = [state for state in waiting if state.blurred]
        apart = [state for state in waiting if not state.blurred]
        room = width - len(node.seen)
        if len(waiting) > room:
            room -= 1
            apart = _novel_first(apart) if room > 0 else apart
        kept: list[State] = []
        for state in apart:
            self.steps += len(node.seen)
            if state in node.seen:
                continue
            if len(kept) < room:
                kept.append(state)
                node.seen.append(state.copy())
            else:
                rest.append(state)
        if not rest:
            return kept
        self.is_exact = False
        joined = reduce(self._join, rest)
        joined.blurred = True
        if block.heads_loop:
            if node.joined:
                joined = self._join(node.joined, joined)
                node.rounds += 1
                if node.rounds > ROUNDS_BEFORE_WIDENING:
                    joined.widen(node.joined)
                if joined == node.joined:
                    return kept
            node.joined = joined.copy()
        return [*kept, joined]

    def _call(self, machine: Machine, index: int, state: State) -> None:
        callee = machine.body.callees[index]
        number = self._numbers[callee]
        if callee.is_global:
            origin = Origin(From.ARGUMENT, f"an argument of the global function {callee.name}")
            self._start(number, [values.unknown(origin)] * 5)
            if self._is_certain(state):
                self._surely_started.add(number)
            machine.call_unseen(state, values.unknown(RETURNED))
            self._send(self._place[:-1], machine.number, index + 1, state)
        elif len(self._place) < MAX_FRAMES:
            state.regs += state.regs[6 : bpf.FP]
            state.regs[6 : bpf.FP + 1] = [*[None] * SAVED, stack.frame_pointer(len(self._place))]
            self._send(self._place, number, 0, state)

    def _return(self, state: State) -> None:
        callers = self._place[:-1]
        if callers:
            state.regs[1 : bpf.FP] = [*[None] * 5, *state.regs[-SAVED:]]
            del state.regs[-SAVED:]
            state.regs[bpf.FP] = stack.frame_pointer(len(callers) - 1)
            end = len(callers) * stack.FRAME
            state.stack = {address: slot for address, slot in state.stack.items() if address < end}
            _, function, start = callers[-1]
            self._send(callers[:-1], function, self._layouts[function][start].end, state)

    def _arrive(self, function: int, index: int, state: State) -> None:
        key = values.as_number(state.regs[3])
        self.arrivals[function, index].append(
            Arrival(state.regs[2], key, state.doubts, state.blurred)
        )
        if len(self._place) > 1:
            left = state.copy()
            left.regs[0] = values.unknown(LEFT)
            left.doubt(Doubt((function, index), LEFT))
            self._return(left)

    def _run_block(self, machine: Machine, block: Block, state: State) -> None:
        body = machine.body
        successors = [(start, state) for start in block.successors[:1]]
        self.steps += block.end - block.start
        for index in range(block.start, block.end):
            insn = body.insns[index]
            op = insn.code & 0xF0
            if insn.code & 7 not in (bpf.JMP, bpf.JMP32):
                if index in body.callees:
                    self._start(self._numbers[body.callees[index]], [values.ANYTHING] * 5)
                machine.step(state, index, insn)
            elif op == bpf.CALL and index in body.callees:
                return self._call(machine, index, state)
            elif op == bpf.EXIT:
                return self._return(state)
            elif op == bpf.CALL:
                if insn.is_tail_call:
                    self._arrive(machine.number, index, state)
                if body.kfuncs.get(index) == "bpf_throw":
                    return None
                self.steps += len(state.stack)
                machine.step(state, index, insn)
            elif insn.code == blocks.GOTOX:
                successors = machine.jump_by_table(state, index, insn, block.successors)
            elif op != bpf.JA:
                successors = machine.branch(state, index, insn)
        for start, successor in successors:
            self._send(self._place[:-1], machine.number, start, successor)
        return None

    def run(self, width: int, max_steps: int) -> None:
        self._start(0, [values.unknown(CONTEXT)._replace(open=((1, bpf.U64, 1),))])
        while self._queue:
            self._place = heapq.heappop(self._queue)
            _, function, start = self._place[-1]
            block = self._layouts[function][start]
            for state in self._admit(self._nodes[self._place], block, width):
                self._run_block(self._machines[function], block, state)
                if self.steps > max_steps:
                    raise OutOfStepsError
        self._nodes.clear()
