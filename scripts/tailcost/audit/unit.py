# SPDX-License-Identifier: GPL-2.0
"""What one audit is of: an object file, or a snapshot of loaded programs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from tailcost.audit.code import Body, MapShape
from tailcost.audit.sections import Traits
from tailcost.results.graph import Graph, ProgArray, Site


class Filling(Enum):
    """How the content of a prog array is known."""

    UNKNOWN = "unknown"  # user space fills it
    KERNEL = "kernel"
    VALUES = ".values"
    TAGS = "declaration tags"
    MAP_ID = "iproute2 section names"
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
    is_loaded: bool = False
    optional: set[int] = field(default_factory=set)  # programs that are not loaded by default
    misfits: list[Misfit] = field(default_factory=list)
    lacks_map_btf: bool = False  # it has a .maps section, which means nothing without BTF
    lacks_function_btf: bool = False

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

    def program_name(self, program: int) -> str:
        return self.graph.programs[program].name

    def function_name(self, program: int, function: int) -> str:
        return self.bodies[program][function].name or f"function {function}"

    def map_names(self, map_ids: Iterable[int]) -> str:
        return " ".join(map(self.map_name, map_ids))

    def map_name(self, map_id: int) -> str:
        return (map_id in self.maps and self.maps[map_id].name) or f"map#{map_id}"
