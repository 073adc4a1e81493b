# SPDX-License-Identifier: GPL-2.0
"""Finds programs that may not share a prog array, and the field in which they differ.

The first program that uses an array or enters it sets the terms for all others.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tailcost.audit import btf, rules
from tailcost.audit.code import CGROUP_STORAGE_TYPES
from tailcost.audit.rules import Rule
from tailcost.audit.sections import Traits
from tailcost.audit.unit import Unit
from tailcost.results.graph import ProgArray


class Mismatch(NamedTuple):
    rule: Rule
    text: str
    is_sure: bool = True


def _prototype(traits: Traits) -> int | None:
    """Look a hook's prototype up in this machine's kernel, since the file does not have it."""
    prefix = "btf_trace_" if traits.attach_type == "trace_raw_tp" else ""
    return btf.of_running_kernel().prototype(prefix + traits.hook.rpartition(":")[2])


def _of_hooks(a: Traits, b: Traits) -> Iterator[Mismatch]:
    text = f"their hooks are {a.hook} and {b.hook}"
    ours, theirs = _prototype(a), _prototype(b)
    if ours and theirs and ours != theirs:
        yield Mismatch(rules.SAME_PROTOTYPE, f"{text}, whose prototypes differ")
    elif a.type == "lsm" or a.attach_type == "trace_iter":
        yield Mismatch(rules.SAME_HOOK, text)
    if not (ours and theirs):
        text += ", whose prototypes may differ (this machine's kernel does not describe both)"
        yield Mismatch(rules.SAME_PROTOTYPE, text, is_sure=False)


def differences(a: Traits, b: Traits) -> Iterator[Mismatch]:
    """Yield each way in which two programs differ. What is unknown of one is taken to agree."""
    if a.type != b.type:
        yield Mismatch(rules.SAME_TYPE, f"their types are {a.type} and {b.type}")
        return
    for rule, field, ours, theirs in (
        (rules.SAME_FRAGS, "xdp_has_frags", a.has_frags, b.has_frags),
        (rules.SAME_SLEEPABLE, "sleepable", a.is_sleepable, b.is_sleepable),
        (rules.SAME_ATTACH_TYPE, "expected_attach_type", a.attach_type, b.attach_type),
    ):
        if ours != theirs and None not in (ours, theirs):
            first, second = (str(each).lower() or "none" for each in (ours, theirs))
            yield Mismatch(rule, f"{field} is {first} for the first, and {second} for the second")
    if a.hook and b.hook and a.hook != b.hook and a.attach_type == b.attach_type:
        yield from _of_hooks(a, b)


def members(unit: Unit, array: ProgArray) -> list[int]:
    """Return the programs that an array holds, and then those that use it, if their type is known.

    A freplace program counts as its target does, which the file does not name.
    """
    programs = dict.fromkeys([*array.slots.values(), *unit.users[array.id]])
    return [each for each in programs if unit.traits[each].type not in ("", "ext")]


def _storage_conflicts(unit: Unit, programs: list[int]) -> Iterator[tuple[int, int, Mismatch]]:
    sharing = set(programs)
    for kind in CGROUP_STORAGE_TYPES:
        maps = (map_id for map_id, shape in unit.maps.items() if shape.type == kind)
        users = {n: user for n in maps for user in sharing.intersection(unit.users[n])}
        if len(users) > 1:
            (ours, first), (theirs, other), *_ = users.items()
            text = f"their cgroup storage is {unit.map_name(ours)} and {unit.map_name(theirs)}"
            yield first, other, Mismatch(rules.SAME_STORAGE, text)


def within(unit: Unit, array: ProgArray) -> Iterator[tuple[int, Mismatch]]:
    """Yield the programs of a file that do not fit its array: one for each way to differ."""
    # A program that is loaded by default sets the terms, if there is one.
    programs = sorted(members(unit, array), key=lambda each: each in unit.optional)
    samples = {unit.traits[each]: each for each in reversed(programs)}
    conflicts = [
        (programs[0], other, mismatch)
        for traits, other in reversed(samples.items())
        for mismatch in differences(unit.traits[programs[0]], traits)
    ]
    # Where user space fills the array, the loader may pick which of its users to load.
    is_bound = unit.fillings[array.id].is_certain and not set(programs).isdisjoint(
        array.slots.values()
    )
    for first, other, mismatch in [*conflicts, *_storage_conflicts(unit, programs)]:
        names = f"{unit.program_name(first)} and {unit.program_name(other)}"
        text = f"{names} share {array.name}, but {mismatch.text}"
        yield other, Mismatch(mismatch.rule, text, mismatch.is_sure and is_bound)


def with_loaded(
    unit: Unit, array: ProgArray, snapshot: Unit, loaded: ProgArray
) -> Iterator[tuple[int, Mismatch]]:
    """Yield the programs of a file that could not use or enter an array that is loaded."""
    samples = {unit.traits[each]: each for each in reversed(members(unit, array))}
    for owner in members(snapshot, loaded)[:1]:
        theirs = snapshot.graph.programs[owner]
        for traits, program in reversed(samples.items()):
            for mismatch in differences(traits, snapshot.traits[owner]):
                text = f"{unit.program_name(program)} cannot join {theirs.name} (id {theirs.id}) "
                text += f"in the loaded {loaded.name} (id {loaded.id}), since {mismatch.text}"
                # The loader may make an array of its own.
                yield program, Mismatch(mismatch.rule, text, is_sure=False)
