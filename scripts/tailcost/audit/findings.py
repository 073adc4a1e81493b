# SPDX-License-Identifier: GPL-2.0
"""What is wrong or costly, where, and the way out. An error is certain; all else is a warning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from tailcost.audit import calls, frames, paths, sections
from tailcost.audit.calls import Call
from tailcost.audit.code import MAP_TYPE_PROG_ARRAY
from tailcost.audit.flow.values import Maps
from tailcost.audit.kinds import FindingKind, Severity
from tailcost.audit.paths import LIMIT, Paths
from tailcost.audit.unit import Unit
from tailcost.audit.verdict import DEPENDS, Cause
from tailcost.results.graph import SourceLine

NEAR_LIMIT = 28
MOST_NAMED = 8


@dataclass(frozen=True)
class Place:
    program: str
    function: str
    offset: int
    line: SourceLine | None


@dataclass(frozen=True)
class Finding:
    severity: Severity
    kind: FindingKind
    place: Place
    text: str
    remedy: str


def abridged(items: Iterable[object], separator: str = ", ") -> str:
    names = list(map(str, items))
    if len(names) > MOST_NAMED:
        names[MOST_NAMED - 3 : -2] = [f"({len(names) - MOST_NAMED + 1} more)"]
    return separator.join(names)


def route(unit: Unit, path: paths.Path) -> str:
    return abridged(map(unit.program_name, paths.programs_on(path)), " -> ")


def _at(call: Call) -> Place:
    return Place(call.site.program, call.site.function, call.site.offset, call.line)


def _start_of(unit: Unit, program: int) -> Place:
    main = unit.bodies[program][0]
    return Place(unit.program_name(program), main.name, 0, main.line(0))


def _error_if(is_certain: bool) -> Severity:
    return Severity.ERROR if is_certain else Severity.WARNING


def _slot_names(unit: Unit, slots: Iterable[calls.Slot]) -> str:
    return abridged(
        unit.map_name(slot.array) + ("" if slot.key is None else f"[{slot.key}]") for slot in slots
    )


def _of_call(unit: Unit, call: Call) -> Iterator[Finding]:
    found, site, place = call.verdict, call.site, _at(call)
    is_loadable = call.program not in unit.optional
    shapes = [unit.maps[each] for each in found.maps if each in unit.maps]
    if shapes and all(shape.type not in (0, MAP_TYPE_PROG_ARRAY) for shape in shapes):
        text = f"{site.map} is no prog array, so the verifier refuses this tail call"
        remedy = "Make it a BPF_MAP_TYPE_PROG_ARRAY."
        yield Finding(_error_if(is_loadable), FindingKind.NOT_PROG_ARRAY, place, text, remedy)
        return

    has_sure_keys = found.is_spelled_out and found.is_final
    past = [slot for slot in call.slots if slot.state == calls.PAST_THE_END]
    always = len(past) == len(call.slots)
    if past and (always or has_sure_keys):
        size = unit.maps[past[0].array].max_entries
        text = f"{_slot_names(unit, past)} is past the end: max_entries is {size}, so "
        text += "this tail call always fails" if always else "some paths fall through"
        severity = _error_if(always and is_loadable)
        yield Finding(severity, FindingKind.KEY_PAST_END, place, text, Cause.PAST_THE_END.value)
        if severity is Severity.ERROR:
            return

    if call.is_indirect:
        jump = "indirect" if site.jump == "indirect" else f"indirect ({site.jump})"
        keys = f" (keys {abridged(site.keys)})" if site.keys else ""
        text = f"{jump} tail call in {site.function}: {site.why}{keys}"
        yield Finding(Severity.WARNING, FindingKind.INDIRECT, place, text, found.cause.value)
    elif site.jump == DEPENDS:
        joint = ": " if found.is_dead else " "
        text = f"the jump in {site.function} depends{joint}{site.why}"
        remedy = "Load the program, and ask 'tailcost audit --loaded'."
        yield Finding(Severity.NOTE, FindingKind.DEPENDS, place, text, remedy)

    empty = [slot for slot in call.slots if slot.state == calls.EMPTY]
    if empty and (has_sure_keys or site.jump == "direct"):
        state = "is empty" if unit.is_loaded else "gets no program from this file"
        text = f"{_slot_names(unit, empty)} {state}, so the call falls through"
        remedy = "Put a program there, or mend the key."
        if not unit.is_loaded:
            text += " unless the loader fills the slot"
        yield Finding(Severity.WARNING, FindingKind.EMPTY_SLOT, place, text, remedy)


def _of_stack(unit: Unit, stack: frames.Stack, call: Call) -> Iterator[Finding]:
    measures = (
        (stack.certain, "take", call.program not in unit.optional),
        (stack.possible, "may take", False),
        (stack.on_old_kernels, "may take, before Linux 6.9,", False),
    )
    for chain, verb, is_certain in measures:
        if frames.total(chain) >= frames.LIMIT:
            bodies = unit.bodies[call.program]
            parts = " + ".join(f"{bodies[function].name} {size}" for function, size in chain)
            text = (
                f"the frames below {call.site.function} {verb} {frames.total(chain)} bytes "
                f"({parts}), and the verifier allows its tail call only under {frames.LIMIT}"
            )
            remedy = "Move large variables to a per-CPU map, or inline the function that calls."
            yield Finding(_error_if(is_certain), FindingKind.STACK, _at(call), text, remedy)
            return


def _of_program(
    unit: Unit, own: Sequence[Call], stacks: Sequence[frames.Stack]
) -> Iterator[Finding]:
    for stack in stacks:
        yield from _of_stack(unit, stack, next(c for c in own if c.function == stack.function))
    subprograms = unit.bodies[own[0].program][1:]
    if subprograms and not unit.is_loaded:
        text = (
            f"{own[0].site.program} mixes tail calls with subprograms "
            f"({abridged(body.name for body in subprograms)}), which needs Linux 5.10 on x86-64"
        )
        remedy = "For older kernels, make them __always_inline."
        yield Finding(Severity.WARNING, FindingKind.SUBPROGRAMS, _at(own[0]), text, remedy)


def _difference(a: sections.Traits, b: sections.Traits) -> tuple[str, bool] | None:
    """With whether every kernel minds it."""
    if a.type != b.type:
        return f"their types are {a.type} and {b.type}", True
    if a.has_frags != b.has_frags:
        return "only one of them handles XDP frags", True
    if a.is_sleepable != b.is_sleepable:
        return "only one of them is sleepable", False
    if a.hook != b.hook:
        return "they attach in different ways", False
    return None


def _incompatible(unit: Unit) -> Iterator[Finding]:
    """An array binds the programs that it holds, and all that refer to it."""
    traits = list(map(sections.traits, unit.sections))
    used = {
        body: {n for each in body.operands.values() if isinstance(each, Maps) for n in each.ids}
        for body in {body for bodies in unit.bodies for body in bodies}
    }
    users = defaultdict(list)
    for program, bodies in enumerate(unit.bodies):
        for map_id in set().union(*(used[body] for body in bodies)):
            users[map_id].append(program)
    for array in unit.graph.arrays:
        held = [each for each in array.slots.values() if traits[each].type]
        members = held + [each for each in users[array.id] if traits[each].type]
        # A loader may leave out a user, or fill the array with whichever programs it did load.
        binds = bool(held) and unit.fillings[array.id].is_certain
        for other in {traits[each]: each for each in reversed(members)}.values():
            if difference := _difference(traits[members[0]], traits[other]):
                reason, always = difference
                first, second = map(unit.program_name, (members[0], other))
                kernels = "the kernel does" if always else "newer kernels do"
                text = f"{kernels} not let {first} and {second} share {array.name}: {reason}"
                is_certain = always and binds and not unit.optional & {members[0], other}
                remedy = "Give them the same SEC(), or an array each."
                place = _start_of(unit, other)
                yield Finding(_error_if(is_certain), FindingKind.INCOMPATIBLE, place, text, remedy)


def _misfits(unit: Unit) -> Iterator[Finding]:
    for misfit in unit.misfits:
        text = (
            f"{unit.program_name(misfit.program)} is meant for {unit.map_name(misfit.array)}"
            f"[{misfit.key}], and max_entries is {unit.maps[misfit.array].max_entries}"
        )
        place, remedy = _start_of(unit, misfit.program), Cause.PAST_THE_END.value
        yield Finding(Severity.ERROR, FindingKind.KEY_PAST_END, place, text, remedy)


def _length(unit: Unit, shape: Paths) -> Iterator[Finding]:
    remedy = "Merge some of the programs, or call them as functions."
    fillings = (unit.fillings[s.array] for hop in shape.farthest for s in hop.call.slots)
    if len(shape.farthest) > LIMIT and not shape.is_open and all(f.is_certain for f in fillings):
        hop = shape.farthest[LIMIT]
        text = (
            f"the shortest way to {unit.program_name(hop.target)} takes {LIMIT + 1} tail calls, "
            f"and the kernel stops at {LIMIT}: {route(unit, shape.farthest[: LIMIT + 1])}"
        )
        yield Finding(Severity.ERROR, FindingKind.OVER_LIMIT, _at(hop.call), text, remedy)
        return
    # In a cycle, a key that is not known would make any array look like one long chain.
    path = shape.longest_by_known_keys if shape.cycles else shape.longest
    if len(path) >= NEAR_LIMIT:
        kind = FindingKind.OVER_LIMIT if len(path) > LIMIT else FindingKind.NEAR_LIMIT
        text = f"a path takes {len(path)} tail calls, and the limit is {LIMIT}: {route(unit, path)}"
        yield Finding(Severity.WARNING, kind, _at(path[: LIMIT + 1][-1].call), text, remedy)


def _of_graph(unit: Unit, by_program: Mapping[int, list[Call]], shape: Paths) -> Iterator[Finding]:
    yield from _length(unit, shape)
    for cycle in shape.cycles:
        members = set(cycle)
        call = next(each for each in by_program[cycle[0]] if members.intersection(each.targets))
        whom = "one another" if len(cycle) > 1 else "itself"
        text = f"{abridged(map(unit.program_name, cycle))} may call {whom} in a cycle"
        remedy = f"See that a run ends within {LIMIT} tail calls, or handles the one that fails."
        yield Finding(Severity.WARNING, FindingKind.CYCLE, _at(call), text, remedy)
    for program in shape.unreached:
        text = f"{unit.program_name(program)} is in a slot, but no path from an entry leads there"
        remedy = "Remove it, unless it is attached or called from elsewhere."
        yield Finding(Severity.NOTE, FindingKind.UNREACHED, _start_of(unit, program), text, remedy)


def find(
    unit: Unit, every: Sequence[Call], stacks: Mapping[int, list[frames.Stack]], shape: Paths
) -> list[Finding]:
    """The errors first. What several programs find in a function that they share counts once."""
    by_program = defaultdict(list)
    found: list[Finding] = []
    for call in every:
        by_program[call.program].append(call)
        found += _of_call(unit, call)
    for program, own in by_program.items():
        found += _of_program(unit, own, stacks[program])
    found += _misfits(unit)
    if not unit.is_loaded:
        found += _incompatible(unit)
    if every:
        found += _of_graph(unit, by_program, shape)
    distinct: dict[object, Finding] = {}
    for each in found:
        distinct.setdefault(
            (each.severity, each.text, each.place.function, each.place.offset), each
        )
    return sorted(distinct.values(), key=lambda each: list(Severity).index(each.severity))
