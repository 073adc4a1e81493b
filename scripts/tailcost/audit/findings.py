# SPDX-License-Identifier: GPL-2.0
"""Finds what is wrong or costly in programs that load. refusals.py finds those that do not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tailcost.audit import calls, paths
from tailcost.audit.analysis import Analyzer
from tailcost.audit.calls import Call
from tailcost.audit.kinds import FindingKind, Severity
from tailcost.audit.paths import LIMIT, Paths
from tailcost.audit.prediction import DEPENDS, DIRECT, INDIRECT, Cause
from tailcost.audit.unit import Unit

NEAR_LIMIT = 28
MOST_NAMED = 8
EMPTIED = (
    "The kernel empties a prog array when its last descriptor or pin goes, even while programs "
    "use it. Pin the array, or keep the loader running."
)


@dataclass(frozen=True)
class Place:
    """An instruction of a program. By default, its first."""

    program: int
    function: int = 0
    offset: int = 0


@dataclass(frozen=True)
class Finding:
    severity: Severity
    kind: FindingKind
    place: Place
    text: str
    remedy: str
    rule: str | None = None  # the name of the kernel's rule that it breaks


def abridged(items: Iterable[object], separator: str = ", ") -> str:
    """Join the items, leaving out the middle of a long list."""
    names = list(map(str, items))
    if len(names) > MOST_NAMED:
        names[MOST_NAMED - 3 : -2] = [f"({len(names) - MOST_NAMED + 1} more)"]
    return separator.join(names)


def spell_route(unit: Unit, route: paths.Route) -> str:
    return abridged(map(unit.program_name, paths.programs_on(route)), " -> ")


def place_of(call: Call) -> Place:
    return Place(call.program, call.function, call.offset)


def is_surely_verified(unit: Unit, analyzer: Analyzer, place: Place) -> bool:
    """Whether the verifier gets to this call, whatever the loader sets or leaves out."""
    if unit.is_loaded:  # the verifier has removed what it did not reach
        return True
    coverage = None if place.program in unit.optional else analyzer.coverage(place.program)
    return coverage is not None and (place.function, place.offset) in coverage.surely_reached


def _slot_names(unit: Unit, slots: Iterable[calls.Slot]) -> str:
    return abridged(
        unit.map_name(slot.array) + ("" if slot.key is None else f"[{slot.key}]") for slot in slots
    )


def _jump(unit: Unit, call: Call) -> Iterator[Finding]:
    found, function = call.prediction, unit.function_name(call.program, call.function)
    # Without a cause the jump is the only kind that the kernel has, and nothing can be done.
    if call.is_indirect and found.cause is not Cause.NONE:
        jump = INDIRECT if call.jump == INDIRECT else f"indirect ({call.jump})"
        keys = f" (keys {abridged(found.keys)})" if found.keys else ""
        text = f"{jump} tail call in {function}: {found.why}{keys}"
        remedy = found.cause.value
        yield Finding(Severity.WARNING, FindingKind.INDIRECT, place_of(call), text, remedy)
    elif call.jump == DEPENDS:
        text = f"the jump in {function} depends{': ' if found.is_dead else ' '}{found.why}"
        remedy = "Give any constants of the loader's with --set, or load it and ask --loaded."
        yield Finding(Severity.NOTE, FindingKind.DEPENDS, place_of(call), text, remedy)


def _empty_slots(unit: Unit, call: Call, has_sure_keys: bool) -> Iterator[Finding]:
    empty = [slot for slot in call.slots if slot.state == calls.EMPTY]
    always_misses = not call.is_open and all(slot.state != calls.FILLED for slot in call.slots)
    if not empty or not (always_misses or has_sure_keys or call.jump == DIRECT):
        return
    names, remedy = _slot_names(unit, empty), "Put a program there, or mend the key."
    if not unit.is_loaded:
        text = f"{names} gets no program from this file, so the call falls through"
        text += " unless the loader fills the slot"
    elif any(unit.arrays[slot.array].slots for slot in empty):
        text = f"{names} is empty, so the call falls through"
    else:
        text = f"{names} is empty, like the whole array, so the call always falls through"
        remedy = EMPTIED
    yield Finding(Severity.WARNING, FindingKind.EMPTY_SLOT, place_of(call), text, remedy)


def _of_call(unit: Unit, analyzer: Analyzer, call: Call) -> Iterator[Finding]:
    if call.prediction.maps and not call.slots:  # no prog array, which is a refusal
        return
    has_sure_keys = call.prediction.is_spelled_out and call.prediction.is_final
    past = [slot for slot in call.slots if slot.state == calls.PAST_THE_END]
    always = len(past) == len(call.slots)
    if past and (always or has_sure_keys):
        size, place = unit.maps[past[0].array].max_entries, place_of(call)
        text = f"{_slot_names(unit, past)} is past the end: max_entries is {size}, so "
        text += "this tail call always fails" if always else "some paths fall through"
        is_certain = always and is_surely_verified(unit, analyzer, place)
        severity = Severity.ERROR if is_certain else Severity.WARNING
        yield Finding(severity, FindingKind.KEY_PAST_END, place, text, Cause.PAST_THE_END.value)
        if is_certain:
            return
    yield from _jump(unit, call)
    yield from _empty_slots(unit, call, has_sure_keys)


def _length(unit: Unit, analyzer: Analyzer, shape: Paths) -> Iterator[Finding]:
    remedy = "Merge some of the programs, or call them as functions."
    way = shape.farthest[: LIMIT + 1]
    if (
        len(way) > LIMIT
        and not (shape.is_open or shape.is_guessed)
        and all(is_surely_verified(unit, analyzer, place_of(edge.call)) for edge in way)
    ):
        text = (
            f"the shortest way to {unit.program_name(way[-1].target)} takes {len(way)} tail calls, "
            f"and the kernel stops at {LIMIT}: {spell_route(unit, way)}"
        )
        yield Finding(Severity.ERROR, FindingKind.OVER_LIMIT, place_of(way[-1].call), text, remedy)
        return
    # In a cycle, a key that is not known would make any array look like one long chain.
    way = shape.longest_by_known_keys if shape.cycles else shape.longest
    if len(way) >= NEAR_LIMIT:
        kind = FindingKind.OVER_LIMIT if len(way) > LIMIT else FindingKind.NEAR_LIMIT
        text = f"a path takes {len(way)} tail calls, and the limit is {LIMIT}: "
        place = place_of(way[: LIMIT + 1][-1].call)
        yield Finding(Severity.WARNING, kind, place, text + spell_route(unit, way), remedy)


def _cycles(unit: Unit, every: Sequence[Call], shape: Paths) -> Iterator[Finding]:
    members = {cycle[0]: set(cycle) for cycle in shape.cycles}
    for call in every:
        cycle = members.get(call.program)
        if cycle and any(slot.program in cycle or slot.is_whole_array for slot in call.slots):
            del members[call.program]
            whom = "one another" if len(cycle) > 1 else "itself"
            text = f"{abridged(map(unit.program_name, sorted(cycle)))} may call {whom} in a cycle"
            remedy = (
                f"See that a run ends within {LIMIT} tail calls, or handles the one that fails."
            )
            yield Finding(Severity.WARNING, FindingKind.CYCLE, place_of(call), text, remedy)


def find(unit: Unit, analyzer: Analyzer, every: Sequence[Call], shape: Paths) -> Iterator[Finding]:
    for call in every:
        yield from _of_call(unit, analyzer, call)
    yield from _length(unit, analyzer, shape)
    yield from _cycles(unit, every, shape)
    for program in shape.unreached if every else ():
        text = f"{unit.program_name(program)} is in a slot, but no path from an entry leads there"
        remedy = "Remove it, unless it is attached or called from elsewhere."
        yield Finding(Severity.NOTE, FindingKind.UNREACHED, Place(program), text, remedy)
