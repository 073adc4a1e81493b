# SPDX-License-Identifier: GPL-2.0
"""Each site, once for each program that reaches it, with the slots that it may select."""

from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from tailcost.audit import loaded
from tailcost.audit.analysis import Analyzer
from tailcost.audit.code import UnusableError
from tailcost.audit.kernels import Target
from tailcost.audit.prediction import DEPENDS, DIRECT, INDIRECT, Cause, Prediction
from tailcost.audit.unit import Filling, Unit
from tailcost.results.graph import Site

MAX_CALLS = 50_000
MAX_SLOTS = 2_000_000  # summed over all calls
# An array is crowded if it holds more programs than this, and more sites with unknown keys use
# it. Listing each program for each site would take quadratic time and space.
CROWD = 64
FILLED, EMPTY, UNKNOWN, PAST_THE_END = "filled", "empty", "unknown", "past-the-end"


class Slot(NamedTuple):
    array: int
    key: int | None  # None for any key
    state: str
    program: int | None = None

    @property
    def is_whole_array(self) -> bool:
        """Whether it stands for all programs of a crowded array."""
        return self.state == FILLED and self.key is None


@dataclass(frozen=True)
class Call:
    program: int
    function: int  # its number in the program
    offset: int  # in instructions, from the function's start
    prediction: Prediction
    slots: tuple[Slot, ...] = ()

    @property
    def jump(self) -> str:
        return self.prediction.jump

    @property
    def targets(self) -> list[int]:
        """The programs that it may reach, less those of crowded arrays."""
        return list(dict.fromkeys(slot.program for slot in self.slots if slot.program is not None))

    def target_names(self, unit: Unit) -> list[str]:
        """Name the targets. MAP[*] stands for all programs of a crowded array."""
        arrays = (f"{unit.map_name(slot.array)}[*]" for slot in self.slots if slot.is_whole_array)
        return [*map(unit.program_name, self.targets), *arrays]

    @property
    def is_open(self) -> bool:
        """Whether it may lead to a program that the input does not name."""
        unknown_map = not self.prediction.maps and not self.prediction.is_dead
        return unknown_map or any(slot.state == UNKNOWN for slot in self.slots)

    @property
    def is_indirect(self) -> bool:
        return self.jump not in (DIRECT, DEPENDS, "unknown", "interpreted")


def _slots(unit: Unit, found: Prediction, crowded: Container[int]) -> Iterator[Slot]:
    for map_id in found.maps:
        if not (array := unit.arrays.get(map_id)):
            if map_id not in unit.maps or not unit.maps[map_id].type:  # it may be a prog array
                yield Slot(map_id, None, UNKNOWN)
            continue
        size = unit.maps[map_id].max_entries
        vacant = UNKNOWN if unit.fillings[map_id] is Filling.UNKNOWN else EMPTY
        foreign = unit.foreign_slots[map_id]
        if foreign and not found.keys:
            yield Slot(map_id, None, UNKNOWN)
        if found.keys:
            for key in found.keys:
                if key in array.slots:
                    yield Slot(map_id, key, FILLED, array.slots[key])
                elif key in foreign:
                    yield Slot(map_id, key, UNKNOWN)
                else:
                    yield Slot(map_id, key, PAST_THE_END if size and key >= size else vacant)
        elif not (array.slots or foreign) or found.is_unfilled:
            yield Slot(map_id, None, vacant)
        elif map_id in crowded:
            yield Slot(map_id, None, FILLED)
        else:
            yield from (Slot(map_id, key, FILLED, held) for key, held in array.slots.items())


def _of_program(unit: Unit, program: int, analyzer: Analyzer, target: Target) -> Iterator[Call]:
    for (function, offset), predicted in analyzer.predict(program).items():
        found = predicted
        if unit.is_loaded:
            site = unit.emitted.get((program, function, offset), Site(jump="unknown"))
            found = loaded.reconcile(unit, predicted, site)
        elif (why := target.why_never_direct) and not predicted.is_dead:
            found = replace(predicted, jump=INDIRECT, why=why, cause=Cause.NONE)
        yield Call(program, function, offset, found)


def find(unit: Unit, analyzer: Analyzer, target: Target) -> list[Call]:
    if sum(len(body.tail_calls) for bodies in unit.bodies for body in bodies) > MAX_CALLS:
        raise UnusableError(f"it has more than {MAX_CALLS:,} tail calls, the limit")
    calls = [c for n in range(len(unit.bodies)) for c in _of_program(unit, n, analyzer, target)]
    any_key = Counter(n for c in calls if not c.prediction.keys for n in c.prediction.maps)
    crowded = {n for n, array in unit.arrays.items() if min(any_key[n], len(array.slots)) > CROWD}
    slot_count = 0
    for number, call in enumerate(calls):
        calls[number] = replace(call, slots=tuple(_slots(unit, call.prediction, crowded)))
        if (slot_count := slot_count + len(calls[number].slots)) > MAX_SLOTS:
            raise UnusableError(f"its tail calls have more than {MAX_SLOTS:,} targets, the limit")
    return calls
