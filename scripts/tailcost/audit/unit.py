# SPDX-License-Identifier: GPL-2.0
"""What one audit is of: an object file, or a snapshot of loaded programs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from tailcost.audit.code import Body, Instruction, MapShape
from tailcost.audit.dwarf import Inlining
from tailcost.audit.sections import Traits
from tailcost.results.graph import Graph, ProgArray, Site

Inlinings = dict[Instruction, list[Inlining]]


class Filling(Enum):
    """How the content of a prog array is known."""

    UNKNOWN = "unknown"  # user space fills it
    KERNEL = "kernel"
    VALUES = ".values"
    TAGS = "declaration tags"
    MAP_ID = "iproute2 section names"
    OPTION = "--slot"
    SNAPSHOT = "a snapshot"
    GUESS = "section names"  # by a convention that some loaders have

    @property
    def is_certain(self) -> bool:
        return self not in (Filling.UNKNOWN, Filling.GUESS)


@dataclass(frozen=True)
class Misfit:
    """A program that the file puts past the end of an array."""

    array: int
    key: int
    program: int


@dataclass
class Unit:
    """The programs and maps to audit. A program goes by its index, and a map by its id."""

    name: str
    graph: Graph
    bodies: list[list[Body]]  # of each program's functions
    maps: dict[int, MapShape]
    fillings: dict[int, Filling]
    traits: list[Traits]  # of each program
    kernel: str | None = None  # that the programs are loaded in; None for an object file
    optional: set[int] = field(default_factory=set)  # programs that are not loaded by default
    misfits: list[Misfit] = field(default_factory=list)
    lacks_map_btf: bool = False  # it has a .maps section, which means nothing without BTF
    lacks_function_btf: bool = False
    # By array, the keys of the slots that hold a program of another object.
    foreign_slots: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    variables: dict[str, int] = field(default_factory=dict)  # the size of each global one
    has_settings: bool = False  # the user has given the value of a constant that code reads
    big_endian: bool = False
    # Reads the calls that these instructions were inlined through. None if the input lacks DWARF.
    read_inlinings: Callable[[Sequence[Instruction]], Inlinings | None] = lambda _: None

    @property
    def is_loaded(self) -> bool:
        return self.kernel is not None

    @cached_property
    def arrays(self) -> dict[int, ProgArray]:
        return {array.id: array for array in self.graph.arrays}

    @cached_property
    def emitted(self) -> dict[tuple[int, int, int], Site]:
        """The sites in the JIT's output, by their program, function and instruction."""
        return {(site.program, site.function, site.insn): site for site in self.graph.sites}

    @cached_property
    def users(self) -> dict[int, list[int]]:
        """The programs that refer to each map."""
        users: dict[int, list[int]] = defaultdict(list)
        for program, bodies in enumerate(self.bodies):
            for map_id in set().union(*(body.used_maps for body in bodies)):
                users[map_id].append(program)
        return users

    @cached_property
    def programs_by_name(self) -> dict[str, int]:
        return {program.name: index for index, program in enumerate(self.graph.programs)}

    def fill(self, array: ProgArray, key: int, program: int | None, filling: Filling) -> None:
        """Put a program in a slot. None stands for a program of another object."""
        if program is None:
            array.slots.pop(key, None)
            self.foreign_slots[array.id].add(key)
        elif key >= (self.maps[array.id].max_entries or key + 1):
            self.misfits.append(Misfit(array.id, key, program))
        else:
            array.slots[key] = program
            self.foreign_slots[array.id].discard(key)
        if self.fillings[array.id] is Filling.UNKNOWN:
            self.fillings[array.id] = filling

    def program_name(self, program: int) -> str:
        return self.graph.programs[program].name

    def function_name(self, program: int, function: int) -> str:
        return self.bodies[program][function].name or f"function {function}"

    def map_names(self, map_ids: Iterable[int]) -> str:
        return " ".join(map(self.map_name, map_ids))

    def map_name(self, map_id: int) -> str:
        return (map_id in self.maps and self.maps[map_id].name) or f"map#{map_id}"
