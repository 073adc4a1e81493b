# SPDX-License-Identifier: GPL-2.0
"""Decides how much work each program gets: a look at the site, or walks of growing width."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cache

from tailcost.audit import prediction, sections
from tailcost.audit.code import Body
from tailcost.audit.flow import blocks
from tailcost.audit.flow.values import Maps, Value
from tailcost.audit.flow.walk import Arrival, Coverage, OutOfStepsError, Spot, Walk
from tailcost.audit.prediction import DEPENDS, DIRECT, Prediction
from tailcost.audit.unit import Unit
from tailcost.results import bpf

WIDTHS = (0, 8, 72, 264)
LOOK_BACK = 16
# A step is about one instruction on one path, and takes about two microseconds.
STEPS_FOR_A_PROGRAM, STEPS_FOR_AN_INSN = 60_000, 40
STEPS_FOR_DETAILS = 15_000  # for a walk that can only find the keys of a site that is decided
MAX_STEPS = 12_000_000  # for a whole file


def _set_just_before(body: Body, site: int, register: int) -> Maps | int | None:
    """Return the map or the constant that straight code right before a site puts in a register."""
    for index in range(site - 1, max(site - LOOK_BACK, -1), -1):
        insn = body.insn(index)
        group = insn.code & 7
        if index + 1 in body.jumps or group in (bpf.JMP, bpf.JMP32):
            return None
        is_atomic = group == bpf.STX and insn.code & 0xE0 == bpf.ATOMIC
        if is_atomic or insn.is_packet_load:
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


def _fingerprint(unit: Unit, program: int) -> tuple[Hashable, list[int]]:
    """Return all that a walk of a program depends on, and apart from that the arrays it uses.

    Many objects hold each program once for each type, and only the prog arrays differ.
    """
    bodies, arrays = unit.bodies[program], dict[int, int]()

    def anonymous(operand: Value) -> Hashable:
        if not isinstance(operand, Maps) or (array := min(operand.ids)) not in unit.arrays:
            return operand
        return "array", arrays.setdefault(array, len(arrays)), unit.maps[array].max_entries

    parts = tuple(
        (
            (body.code, body.signature[1:], body.name if number else ""),
            tuple((index, anonymous(operand)) for index, operand in body.operands.items()),
            tuple((index, bodies.index(callee)) for index, callee in body.callees.items()),
            tuple(body.kfuncs.items()),
        )
        for number, body in enumerate(bodies)
    )
    return (parts, unit.traits[program].type in sections.TYPED_POINTERS), list(arrays)


class Analyzer:
    """Analyses the programs of one unit, which share functions and a budget of steps."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._steps_left = MAX_STEPS
        self._layout = cache(blocks.split)
        self._at_a_glance = cache(self._glance)
        self._coverage: dict[int, Coverage] = {}
        self._predicted: dict[Hashable, tuple[list[int], dict[Spot, Prediction]]] = {}

    def _glance(self, body: Body) -> dict[int, Prediction]:
        """Decide the sites whose map and key are set right before them, as most are."""
        found = dict.fromkeys(body.tail_calls, prediction.TOO_COMPLEX)
        if found and not any(body.find(blocks.GOTOX)):
            for site in found:
                map_, key = (_set_just_before(body, site, n) for n in (2, 3))
                if isinstance(map_, Maps) and isinstance(key, int):
                    arrival = Arrival(map_, key, (), blurred=False)
                    found[site] = prediction.predict([arrival], self._unit.maps, is_exact=True)
        return found

    def _walks(self, program: int) -> Iterator[tuple[Walk, int]]:
        """Yield ever wider walks within the budget, each with a guess at the next one's steps."""
        unit, bodies = self._unit, self._unit.bodies[program]
        is_typed = unit.traits[program].type in sections.TYPED_POINTERS
        steps, expected = STEPS_FOR_A_PROGRAM + STEPS_FOR_AN_INSN * sum(map(len, bodies)), 0
        for width, wider in zip(WIDTHS, (*WIDTHS[1:], 0), strict=True):
            # Half of the file's budget is kept for the first walks of the programs to come.
            allowed = min(steps, self._steps_left - (MAX_STEPS // 2 if width else 0))
            if allowed <= expected:
                return
            walk = Walk(bodies, list(map(self._layout, bodies)), unit.maps, is_typed)
            try:
                self._coverage[program] = walk.run(width, allowed)
            except OutOfStepsError:
                return
            finally:
                self._steps_left -= walk.steps
            steps -= walk.steps
            expected = walk.steps * wider // (width + 3)
            yield walk, expected
            if walk.is_exact:
                return

    def coverage(self, program: int) -> Coverage | None:
        """Return what the verifier sees of a program, or None if it is too complex to follow."""
        if program not in self._coverage:
            for _, expected in self._walks(program):
                if expected > STEPS_FOR_DETAILS:
                    break
        return self._coverage.get(program)

    def predict(self, program: int) -> dict[Spot, Prediction]:
        """Predict each site of a program, or take that over from one with the same code."""
        if not any(body.tail_calls for body in self._unit.bodies[program]):
            return {}
        fingerprint, arrays = _fingerprint(self._unit, program)
        if fingerprint not in self._predicted:
            self._predicted[fingerprint] = arrays, self._predict(program)
        theirs, sites = self._predicted[fingerprint]
        ours = dict(zip(theirs, arrays, strict=True))
        return {
            spot: replace(found, maps=tuple(sorted(ours.get(each, each) for each in found.maps)))
            for spot, found in sites.items()
        }

    def _predict(self, program: int) -> dict[Spot, Prediction]:
        sites = {
            (number, site): found
            for number, body in enumerate(self._unit.bodies[program])
            for site, found in self._at_a_glance(body).items()
        }
        # A finding must not rest on dead code, so only a direct site is taken at a glance. Even
        # that may be dead once the user has set a constant.
        pending = {
            s for s, found in sites.items() if found.jump != DIRECT or self._unit.has_settings
        }
        for walk, expected in self._walks(program) if pending else ():
            for spot in sorted(pending):
                found = prediction.predict(walk.arrivals[spot], self._unit.maps, walk.is_exact)
                if walk.width and found.jump == DIRECT != sites[spot].jump:
                    found = prediction.only_path_by_path(found)
                if sites[spot].jump == DEPENDS or found.jump != DEPENDS or found.is_dead:
                    sites[spot] = found
                if found.is_final:
                    pending.remove(spot)
            is_decided = all(sites[spot].jump != DEPENDS for spot in pending)
            if not pending or (is_decided and expected > STEPS_FOR_DETAILS):
                break
        return sites
