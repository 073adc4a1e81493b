# SPDX-License-Identifier: GPL-2.0
"""Follows a program's paths, and notes what reaches each tail call.

Each block is run for up to `width` states on their own, and once more for the join of all others.
So a walk of any width covers every path, and a wider one keeps more of them apart.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from tailcost.audit.code import Body, MapShape
from tailcost.audit.flow import blocks, helpers, stack, values
from tailcost.audit.flow.blocks import Block
from tailcost.audit.flow.interpreter import Interpreter
from tailcost.audit.flow.state import SAVED, Doubt, PathState
from tailcost.audit.flow.values import Area, From, Maps, Number, Provenance, Ptr, Value
from tailcost.results import bpf

MAX_FRAMES = 16  # MAX_CALL_FRAMES of Linux 7.3
ROUNDS_BEFORE_WIDENING = 2

CONTEXT = Provenance(From.CONTEXT, "the context")
RETURNED = Provenance(From.RUN_TIME, "the result of a global function")
# Linux 7.3 follows a tail call out of a subprogram as a return, and 6.12 does not.
LEFT = Provenance(From.UNCLEAR, "whether the verifier takes a subprogram's tail call for a return")
# A failed LD_ABS or LD_IND returns 0 from its function. Recent verifiers follow that return.
LOAD_FAILED = Provenance(From.UNCLEAR, "whether the verifier follows the return of a failed LD_ABS")
# These stand for an instruction in a Spot: the function is called as a global one, or a helper
# or a kfunc gets it as a callback.
CALLED, CALLED_BACK = -1, -2

Spot = tuple[int, int]  # a function of the program, and an instruction in it


class OutOfStepsError(Exception):
    pass


class Arrival(NamedTuple):
    """The arguments that one state brings to a tail call."""

    map: Value | None
    key: Number
    doubts: tuple[Doubt, ...]
    blurred: bool


@dataclass
class Coverage:
    """What the verifier sees of a program. The rules for loading it rest on this."""

    depths: list[int]  # of each function's stack, in bytes, on any path that it may follow
    certain_depths: list[int]  # on the paths that it surely follows
    # Tail calls, calls of bpf_override_return(), and the starts of roots.
    reached: set[Spot] = field(default_factory=set)
    surely_reached: set[Spot] = field(default_factory=set)
    unguarded: set[Spot] = field(default_factory=set)  # no setting of the loader's decides that


class Frame(NamedTuple):
    rank: int  # first, so that positions sort in the order to visit them
    function: int
    start: int  # of a block. A caller's is the one that ends in the call.


Position = tuple[Frame, ...]  # the call stack, from the outermost frame on


@dataclass(slots=True)
class _Node:
    """The states at one position."""

    waiting: list[PathState] = field(default_factory=list)
    seen: list[PathState] = field(default_factory=list)
    joined: PathState | None = None  # of a loop's head
    rounds: int = 0


def _novel_first(states: list[PathState]) -> list[PathState]:
    """Sort the states that may prove most to the front: few doubts, and a new constant."""
    known: set[tuple[int, Value]] = set()
    novel: list[tuple[bool, PathState]] = []
    rest: list[tuple[bool, PathState]] = []
    for state in sorted(states, key=lambda state: len(state.doubts)):
        facts = {fact for fact in state.contents() if isinstance(fact[1], int | Maps)}
        in_registers = any(fact[0] < 0 for fact in facts - known)
        (novel if in_registers else rest).append((not facts - known, state))
        known |= facts
    return [state for _, state in novel + sorted(rest, key=lambda pair: pair[0])]


class Walk:
    """One pass over a program, whose functions are given with the main one first.

    The verifier starts afresh in the program and in each global function, and the walk also does
    in each callback. Those functions are its roots.
    """

    def __init__(
        self,
        functions: Sequence[Body],
        layouts: Sequence[dict[int, Block]],
        maps: Mapping[int, MapShape],
        has_typed_pointers: bool,
    ) -> None:
        self.arrivals: dict[Spot, list[Arrival]] = defaultdict(list)
        self.width = 0
        self.is_exact = True  # no paths had to be joined
        self.steps = 0
        self._coverage = Coverage([0] * len(functions), [0] * len(functions))
        self._layouts = layouts
        self._numbers = {body: number for number, body in enumerate(functions)}
        self._interpreters = [
            Interpreter(body, number, maps, self._touch, self._is_kept, has_typed_pointers)
            for number, body in enumerate(functions)
        ]
        self._addressed = list(map(blocks.addressed_words, functions))
        self._big_endian = functions[0].big_endian
        self._nodes: dict[Position, _Node] = defaultdict(_Node)
        self._queue: list[Position] = []
        self._position: Position = ()
        self._started: set[int] = set()
        # By root, since the verifier skips a root that only dead code calls.
        self._sure_spots: dict[int, set[Spot]] = defaultdict(set)
        self._sure_depths: dict[int, dict[int, int]] = defaultdict(dict)

    def _reach(self, spot: Spot, state: PathState) -> None:
        self._coverage.reached.add(spot)
        if all(doubt.origin.kind is not From.SETTING for doubt in state.doubts):
            self._coverage.unguarded.add(spot)
        if state.is_certain:
            self._sure_spots[self._position[0].function].add(spot)

    def _collect_sure(self) -> None:
        """Gather what the verifier surely sees, from the roots that it surely starts."""
        roots = [0]
        for root in roots:
            found = self._sure_spots[root] - self._coverage.surely_reached
            self._coverage.surely_reached |= found
            roots += (function for function, index in found if index in (CALLED, CALLED_BACK))
            for function, depth in self._sure_depths[root].items():
                depths = self._coverage.certain_depths
                depths[function] = max(depths[function], depth)

    def _touch(self, state: PathState, address: int) -> None:
        frame, depth = address // stack.FRAME, -address % stack.FRAME
        if frame < len(self._position) and depth <= stack.MAX_DEPTH:
            function = self._position[frame].function
            self._coverage.depths[function] = max(self._coverage.depths[function], depth)
            if state.is_certain:
                sure = self._sure_depths[self._position[0].function]
                sure[function] = max(sure.get(function, 0), depth)

    def _is_kept(self, address: int) -> bool:
        frame, bit = address // stack.FRAME, blocks.word_bit(address % stack.FRAME - stack.FRAME)
        return frame < len(self._position) and bool(
            self._addressed[self._position[frame].function] & bit
        )

    def _send(self, callers: Position, function: int, start: int, state: PathState) -> None:
        block = self._layouts[function][start]
        state.keep_live(block.live)
        position = (*callers, Frame(block.rank, function, start))
        node = self._nodes[position]
        if not node.waiting:
            heapq.heappush(self._queue, position)
        node.waiting.append(state)
        self.steps += 1 + len(state.stack) // 4

    def _start(self, function: int, arguments: list[Value]) -> None:
        """Begin the walk of a root, unless it has begun."""
        if function not in self._started:
            self._started.add(function)
            regs: list[Value | None] = [None] * bpf.REGISTERS
            regs[1 : 1 + len(arguments)] = arguments
            regs[bpf.FP] = stack.frame_pointer(0)
            self._send((), function, 0, PathState(regs, {}))

    def _join(self, a: PathState, b: PathState, cause: Provenance = values.PATHS) -> PathState:
        self.steps += 4 + len(a.stack)
        return a.join(b, cause, self._big_endian)

    def _close_forks(self, states: list[PathState]) -> list[PathState]:
        """Join the two branches of a doubt where they meet: the verifier takes one or the other."""
        halves: dict[int, PathState] = {}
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

    def _admit(self, node: _Node, block: Block) -> list[PathState]:
        """Return the states to run the block for: some on their own, and the join of the rest."""
        waiting, node.waiting = self._close_forks(node.waiting), []
        rest = [state for state in waiting if state.blurred]
        apart = [state for state in waiting if not state.blurred]
        room = self.width - len(node.seen)
        if len(waiting) > room:
            room -= 1
            apart = _novel_first(apart) if room > 0 else apart
        kept: list[PathState] = []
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

    def _call(self, interpreter: Interpreter, index: int, state: PathState) -> None:
        callee = interpreter.body.callees[index]
        number = self._numbers[callee]
        if callee.signature.is_global:
            origin = Provenance(From.ARGUMENT, f"an argument of the global function {callee.name}")
            self._start(number, [values.unknown(origin)] * 5)
            self._reach((number, CALLED), state)
            interpreter.touch_arguments(state, range(1, callee.signature.argument_count + 1))
            interpreter.call_unseen(state, values.unknown(RETURNED))
            self._send(self._position[:-1], interpreter.number, index + 1, state)
        elif len(self._position) < MAX_FRAMES:
            state.regs += state.regs[6 : bpf.FP]
            state.regs[6 : bpf.FP + 1] = [*[None] * SAVED, stack.frame_pointer(len(self._position))]
            self._send(self._position, number, 0, state)

    def _return(self, state: PathState) -> None:
        callers = self._position[:-1]
        if callers:
            state.regs[1 : bpf.FP] = [*[None] * 5, *state.regs[-SAVED:]]
            del state.regs[-SAVED:]
            state.regs[bpf.FP] = stack.frame_pointer(len(callers) - 1)
            end = len(callers) * stack.FRAME
            state.stack = {address: slot for address, slot in state.stack.items() if address < end}
            _, function, start = callers[-1]
            self._send(callers[:-1], function, self._layouts[function][start].end, state)

    def _arrive(self, function: int, index: int, state: PathState) -> None:
        key = values.as_number(state.regs[3])
        self.arrivals[function, index].append(
            Arrival(state.regs[2], key, state.doubts, state.blurred)
        )
        self._reach((function, index), state)
        self._hidden_return((function, index), state, values.unknown(LEFT), LEFT)

    def _hidden_return(self, spot: Spot, state: PathState, result: Value, why: Provenance) -> None:
        """Follow the return that an instruction may make from a subprogram, as some kernels do."""
        if len(self._position) > 1:
            left = state.copy()
            left.regs[0] = result
            left.doubt(Doubt(spot, why))
            self._return(left)

    def _pass_callbacks(self, state: PathState) -> None:
        for value in state.regs[1:6]:
            if isinstance(value, Ptr) and value.area is Area.FUNCTION:
                for interpreter in self._interpreters:
                    if interpreter.body.name == value.name:
                        self._reach((interpreter.number, CALLED_BACK), state)

    def _run_block(self, interpreter: Interpreter, block: Block, state: PathState) -> None:
        body = interpreter.body
        successors = [(start, state) for start in block.successors[:1]]
        self.steps += block.end - block.start
        for index in range(block.start, block.end):
            insn = body.insns[index]
            op = insn.code & 0xF0
            if insn.code & 7 not in (bpf.JMP, bpf.JMP32):
                if index in body.callees:
                    self._start(self._numbers[body.callees[index]], [values.ANYTHING] * 5)
                elif insn.is_packet_load:
                    self._hidden_return((interpreter.number, index), state, 0, LOAD_FAILED)
                interpreter.step(state, index, insn)
            elif op == bpf.CALL and index in body.callees:
                return self._call(interpreter, index, state)
            elif op == bpf.EXIT:
                return self._return(state)
            elif op == bpf.CALL:
                if insn.is_tail_call:
                    self._arrive(interpreter.number, index, state)
                elif (insn.src, insn.imm) == (0, helpers.OVERRIDE_RETURN):
                    self._reach((interpreter.number, index), state)
                if index in body.kfuncs and body.kfuncs[index].name == "bpf_throw":
                    return None
                self._pass_callbacks(state)
                self.steps += len(state.stack)
                interpreter.step(state, index, insn)
            elif insn.code == blocks.GOTOX:
                successors = interpreter.jump_by_table(state, index, insn, block.successors)
            elif op != bpf.JA:
                successors = interpreter.branch(state, index, insn)
        for start, successor in successors:
            self._send(self._position[:-1], interpreter.number, start, successor)
        return None

    def run(self, width: int, max_steps: int) -> Coverage:
        self.width = width
        self._start(0, [values.unknown(CONTEXT)._replace(open=helpers.NOT_NULL)])
        while self._queue:
            self._position = heapq.heappop(self._queue)
            _, function, start = self._position[-1]
            block = self._layouts[function][start]
            for state in self._admit(self._nodes[self._position], block):
                self._run_block(self._interpreters[function], block, state)
                if self.steps > max_steps:
                    raise OutOfStepsError
        self._nodes.clear()
        self._interpreters.clear()  # they point back here, which would keep the walk alive
        self._collect_sure()
        return self._coverage
