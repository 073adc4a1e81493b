# SPDX-License-Identifier: GPL-2.0
"""Judges each site of a program, with no more work than that takes, and within a budget."""

from dataclasses import dataclass
from functools import cache

from tailcost.audit import frames, sections, verdict
from tailcost.audit.code import Body
from tailcost.audit.flow import blocks
from tailcost.audit.flow.values import Maps
from tailcost.audit.flow.walk import Arrival, OutOfStepsError, Walk
from tailcost.audit.unit import Unit
from tailcost.audit.verdict import Verdict
from tailcost.results import bpf

WIDTHS = (0, 8, 72, 264)
LOOK_BACK = 16
# A step is about one instruction on one path.
STEPS_FOR_A_PROGRAM, STEPS_FOR_AN_INSN = 150_000, 40
MAX_STEPS = 12_000_000  # for a whole file


@dataclass
class Analysis:
    verdicts: dict[tuple[int, int], Verdict]  # by function and instruction
    stacks: list[frames.Stack]


def _jump_targets(body: Body) -> set[int] | None:
    """None if it has a jump table."""
    targets = set()
    for opcode in set(body.code[:: bpf.SIZE]):
        if opcode == blocks.GOTOX:
            return None
        if opcode & 7 in (bpf.JMP, bpf.JMP32) and opcode & 0xF0 not in (bpf.CALL, bpf.EXIT):
            is_long = opcode == bpf.JMP32 | bpf.JA
            targets |= {
                n + 1 + (each.imm if is_long else each.off) for n, each in body.find(opcode)
            }
    return targets


def _set_just_before(body: Body, site: int, register: int, targets: set[int]) -> Maps | int | None:
    """Most sites have their map and their key loaded right before them, and need no walk."""
    for index in range(site - 1, max(site - LOOK_BACK, -1), -1):
        insn = body.insn(index)
        group = insn.code & 7
        if index + 1 in targets or group in (bpf.JMP, bpf.JMP32):
            return None
        is_atomic = group == bpf.STX and insn.code & 0xE0 == bpf.ATOMIC
        if is_atomic or (group == bpf.LD and insn.code not in (0, bpf.LD_IMM64)):
            return None
        if not insn.code or insn.dst != register or group in (bpf.ST, bpf.STX):
            continue
        if insn.code == bpf.ALU64 | bpf.MOV | bpf.X and not insn.off:
            register = insn.src
        elif index in body.operands:
            return operand if isinstance(operand := body.operands[index], Maps) else None
        elif insn.code in (bpf.ALU | bpf.MOV, bpf.ALU64 | bpf.MOV):
            return insn.imm & (bpf.U32 if group == bpf.ALU else bpf.U64)
        else:
            return None
    return None


class Analyzer:
    """For the programs of one unit, which share functions and a budget."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._steps_left = MAX_STEPS
        self._layout = cache(blocks.split)
        self._at_a_glance = cache(self._glance)

    def _glance(self, body: Body) -> dict[int, Verdict]:
        verdicts = dict.fromkeys(body.tail_calls, verdict.TOO_COMPLEX)
        if verdicts and (targets := _jump_targets(body)) is not None:
            for site in verdicts:
                map_, key = (_set_just_before(body, site, n, targets) for n in (2, 3))
                if isinstance(map_, Maps) and isinstance(key, int):
                    arrival = Arrival(map_, key, (), blurred=False)
                    verdicts[site] = verdict.judge([arrival], self._unit.maps, is_exact=True)
        return verdicts

    def _walk(self, program: int, width: int, max_steps: int) -> Walk | None:
        bodies = self._unit.bodies[program]
        is_typed = self._unit.graph.programs[program].prog_type in sections.TYPED_POINTERS
        walk = Walk(bodies, list(map(self._layout, bodies)), self._unit.maps, is_typed)
        try:
            walk.run(width, max_steps)
        except OutOfStepsError:
            return None
        finally:
            self._steps_left -= walk.steps
        return walk

    def analyze(self, program: int) -> Analysis:
        bodies = self._unit.bodies[program]
        verdicts = {
            (number, site): found
            for number, body in enumerate(bodies)
            for site, found in self._at_a_glance(body).items()
        }
        # An error must not rest on dead code, so only a direct site is taken at a glance.
        pending = {place for place, found in verdicts.items() if found.jump != verdict.DIRECT}
        needs_stacks = not self._unit.is_loaded and any(body.tail_calls for body in bodies[1:])
        stacks: list[frames.Stack] = []
        steps = STEPS_FOR_A_PROGRAM + STEPS_FOR_AN_INSN * sum(map(len, bodies))
        for width in WIDTHS:
            # Half of the budget is kept for the first walks of the programs to come.
            allowed = min(steps, self._steps_left - (0 if width == WIDTHS[0] else MAX_STEPS // 2))
            if not (pending or needs_stacks) or allowed <= 0:
                break
            if not (walk := self._walk(program, width, allowed)):
                break
            steps -= walk.steps
            for place in sorted(pending):
                found = verdict.judge(walk.arrivals[place], self._unit.maps, walk.is_exact)
                if width and found.jump == verdict.DIRECT:
                    found = verdict.only_path_by_path(found)
                is_proved = verdicts[place].jump != verdict.DEPENDS
                if not is_proved or found.jump != verdict.DEPENDS or found.is_dead:
                    verdicts[place] = found
                if found.is_final:
                    pending.remove(place)
            if needs_stacks:
                stacks = frames.below_tail_calls(bodies, walk)
                needs_stacks = not walk.is_exact and any(each.is_open for each in stacks)
        return Analysis(verdicts, stacks)
