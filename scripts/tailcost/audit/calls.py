# SPDX-License-Identifier: GPL-2.0
"""Each site, once for each program that reaches it, with the slots that it may select."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tailcost.audit import frames, loaded
from tailcost.audit.analysis import Analyzer
from tailcost.audit.code import DamagedError
from tailcost.audit.unit import Filling, Unit
from tailcost.audit.verdict import Verdict
from tailcost.results.graph import SourceLine

MAX_CALLS = 50_000
MAX_SLOTS = 2_000_000  # summed over all calls
FILLED, EMPTY, UNKNOWN, PAST_THE_END = "filled", "empty", "unknown", "past-the-end"


@dataclass(frozen=True)
class Site:
    """One tail call, as the audit names it."""

    program: str
    function: str
    offset: int  # in BPF instructions, from the function's start
    jump: str
    map: str = ""
    keys: tuple[int, ...] = ()  # empty if they are not known
    why: str = ""


class Slot(NamedTuple):
    array: int
    key: int | None  # None for any that is not listed
    state: str
    program: int | None = None


@dataclass(frozen=True)
class Call:
    site: Site
    program: int
    function: int
    line: SourceLine | None
    verdict: Verdict
    slots: tuple[Slot, ...]

    @property
    def targets(self) -> list[int]:
        return list(dict.fromkeys(slot.program for slot in self.slots if slot.program is not None))

    @property
    def is_open(self) -> bool:
        """Whether it may lead to a program that the input does not name."""
        unknown_map = not self.verdict.maps and not self.verdict.is_dead
        return unknown_map or any(slot.state == UNKNOWN for slot in self.slots)

    @property
    def is_indirect(self) -> bool:
        return self.site.jump not in ("direct", "depends", "unknown", "interpreted")


def _slots(unit: Unit, found: Verdict, destination: int | None) -> Iterator[Slot]:
    for array in (unit.arrays[each] for each in found.maps if each in unit.arrays):
        size, filling = unit.maps[array.id].max_entries, unit.fillings[array.id]
        if not found.keys and destination == 0:
            yield Slot(array.id, None, EMPTY)
            continue
        for key in found.keys or array.slots:
            if key in array.slots:
                yield Slot(array.id, key, FILLED, array.slots[key])
            elif size and key >= size:
                yield Slot(array.id, key, PAST_THE_END)
            else:
                yield Slot(array.id, key, UNKNOWN if filling is Filling.UNKNOWN else EMPTY)
        if not found.keys and not array.slots:
            yield Slot(array.id, None, UNKNOWN if filling is Filling.UNKNOWN else EMPTY)


def find(unit: Unit) -> tuple[list[Call], dict[int, list[frames.Stack]]]:
    """Also gives each program's frames below the subprograms that make tail calls."""
    if sum(len(body.tail_calls) for bodies in unit.bodies for body in bodies) > MAX_CALLS:
        raise DamagedError(f"it has more than {MAX_CALLS:,} tail calls, the limit")
    analyzer = Analyzer(unit)
    calls, stacks, slot_count = [], {}, 0
    for index, program in enumerate(unit.graph.programs):
        analysis = analyzer.analyze(index)
        stacks[index] = analysis.stacks
        emitted = (site for site in unit.graph.sites if site.program == index)
        for (function, offset), predicted in analysis.verdicts.items():
            body, found, destination = unit.bodies[index][function], predicted, None
            if jump := next(emitted, None):
                found, destination = loaded.reconcile(unit, predicted, jump), jump.destination
            names = " ".join(unit.map_name(each) for each in found.maps)
            name = body.name or f"function {function}"
            site = Site(program.name, name, offset, found.jump, names, found.keys, found.why)
            slots = tuple(_slots(unit, found, destination))
            if (slot_count := slot_count + len(slots)) > MAX_SLOTS:
                raise DamagedError(
                    f"its tail calls have more than {MAX_SLOTS:,} targets, the limit"
                )
            calls.append(Call(site, index, function, body.line(offset), found, slots))
    return calls, stacks
