# SPDX-License-Identifier: GPL-2.0
"""Reads loaded programs from a snapshot that test_progs wrote."""

import dataclasses

from tailcost.audit import prediction
from tailcost.audit.code import MAP_TYPE_PROG_ARRAY, Body, MapShape, UnusableError
from tailcost.audit.flow.values import Area, Maps, Ptr
from tailcost.audit.prediction import Cause, Prediction
from tailcost.audit.sections import Traits
from tailcost.audit.unit import Filling, Unit
from tailcost.results import bpf
from tailcost.results.graph import Graph, Program, Site


def _bodies(program: Program) -> list[Body]:
    """Link a program's functions. The kernel's dump names maps by id and functions by number."""
    if any(len(function.insns) % (2 * bpf.SIZE) for function in program.functions):
        raise UnusableError(f"the code of {program.name} ends within an instruction")
    bodies = [Body(function, is_rewritten=True) for function in program.functions]
    for body in bodies:
        numbers = {
            index: insn.imm
            for index, insn in body.find(bpf.JMP | bpf.CALL)
            if insn.src == bpf.PSEUDO_CALL
        }
        for index, insn in body.find(bpf.LD_IMM64):
            if insn.src == bpf.PSEUDO_MAP_FD:
                body.operands[index] = Maps(frozenset([insn.imm & bpf.U32]))
            elif insn.src == bpf.PSEUDO_FUNC and index + 1 < len(body):
                body.operands[index] = Ptr(Area.FUNCTION)
                numbers[index] = body.insn(index + 1).imm
            elif insn.src:
                body.operands[index] = Ptr(Area.DATA, 0, "a global variable")
        body.callees = {index: bodies[n] for index, n in numbers.items() if 0 < n < len(bodies)}
    return bodies


def read(name: str, graph: Graph, kernel: str) -> Unit:
    shapes = {
        array.id: MapShape(array.name, MAP_TYPE_PROG_ARRAY, max_entries=array.max_entries)
        for array in graph.arrays
    }
    bodies = list(map(_bodies, graph.programs))
    attachments = {each.id: each for each in graph.attachments}
    traits = [
        Traits(program.prog_type, own.has_frags, own.is_sleepable, own.attach_type, own.hook)
        if (own := attachments.get(program.id))
        else Traits(program.prog_type, None, None, None)
        for program in graph.programs
    ]
    fillings = dict.fromkeys(shapes, Filling.KERNEL)
    return Unit(name, graph, bodies, shapes, fillings, traits, kernel)


def _key_of_jump(unit: Unit, array: int, destination: int) -> tuple[int, ...]:
    """Return the keys of the slots whose program holds this address."""
    slots = unit.arrays[array].slots if array in unit.arrays else {}
    mains = {key: unit.graph.programs[program].functions[0] for key, program in slots.items()}
    return tuple(key for key, main in mains.items() if main.start <= destination < main.end)


def reconcile(unit: Unit, found: Prediction, site: Site) -> Prediction:
    """Replace the predicted jump with the one that the JIT emitted, and keep what explains it."""
    found = dataclasses.replace(found, is_dead=False, is_unfilled=site.destination == 0)
    why, cause, keys = found.why, found.cause, found.keys
    if site.jump == prediction.DIRECT:
        why, cause = "one constant key", Cause.NONE
        if len(keys) != 1:
            is_filled = len(found.maps) == 1 and site.destination
            keys = _key_of_jump(unit, found.maps[0], site.destination or 0) if is_filled else ()
    elif site.jump == "interpreted":
        why, cause = "the JIT is off", Cause.NONE
    elif site.jump == "unknown":
        why, cause = "its machine code cannot be read here", Cause.NONE
    elif unit.graph.arch != "x86_64":
        why, cause = f"the JIT for {unit.graph.arch} makes no direct jumps", Cause.NONE
    elif found.jump == prediction.DIRECT:
        why = "the key is constant, but the verifier did not know that or was not allowed to use it"
        # A dump does not say which functions are global, with arguments that are never known.
        cause = Cause.LOADER if site.function == 0 else Cause.UNKNOWN
    elif found.jump == prediction.DEPENDS:
        why, cause = "the verifier did not find one map and one constant key", Cause.UNKNOWN
    return dataclasses.replace(found, jump=site.jump, why=why, cause=cause, keys=keys)
