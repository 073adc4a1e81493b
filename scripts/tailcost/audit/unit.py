# SPDX-License-Identifier: GPL-2.0
"""What one audit is of: an object file, or a snapshot of loaded programs."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from tailcost.audit.code import Body, MapShape
from tailcost.results.graph import Graph, ProgArray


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
    """Programs go by their index in the graph, and maps by their id."""

    name: str
    graph: Graph
    bodies: list[list[Body]]  # of each program's functions
    maps: dict[int, MapShape]
    fillings: dict[int, Filling]
    is_loaded: bool = False
    sections: list[str] = field(default_factory=list)  # of each program, in an object file
    optional: set[int] = field(default_factory=set)  # programs that are not loaded by default
    misfits: list[Misfit] = field(default_factory=list)

    @cached_property
    def arrays(self) -> dict[int, ProgArray]:
        return {array.id: array for array in self.graph.arrays}

    def program_name(self, program: int) -> str:
        return self.graph.programs[program].name

    def map_name(self, map_id: int) -> str:
        return (map_id in self.maps and self.maps[map_id].name) or f"map#{map_id}"
