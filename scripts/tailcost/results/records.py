# SPDX-License-Identifier: GPL-2.0
"""The lines of a results file. docs/format.md describes the fields."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tailcost.results.case import Case
from tailcost.results.cpu import Cpu
from tailcost.results.fields import Count, Number, Record, Source
from tailcost.results.graph import Graph
from tailcost.results.mitigations import Defences, Imitation
from tailcost.results.profile import Profile

FORMAT = 3


class Facts(Record, tag="run"):
    """Opens a run."""

    tool: str
    format: int
    date: str
    label: str
    origin: str
    kernel: str
    build: str
    arch: str
    cmdline: str
    cpu: str
    hypervisor: str | None
    clock: str
    bpf_stats: bool
    mitigations: dict[str, str]
    sysctls: dict[str, str]
    cpu_family: str = ""
    cpu_model: str = ""
    perfmon: bool = True
    other_options: str = ""  # a checksum of the boot options that cmdline leaves out
    imitates: str = ""  # the machine that an emulated guest stood for; empty for the generic CPU

    @property
    def imitation(self) -> Imitation | None:
        return Imitation.parse(self.imitates) if self.imitates else None

    @property
    def defences(self) -> Defences:
        return Defences.reported(self.mitigations, self.cpu_family)

    @property
    def processor(self) -> Cpu:
        return Cpu.named(self.cpu, self.cpu_family, self.cpu_model, virtual=bool(self.hypervisor))

    @property
    def generation(self) -> str:
        return self.processor.generation


class ReplayFacts(Record, tag="replay"):
    """Opens the figures that replay adds to the run before it."""

    date: str
    cpu: str
    cpu_family: str = ""
    cpu_model: str = ""

    @property
    def processor(self) -> Cpu:
        return Cpu(self.cpu, self.cpu_family, self.cpu_model)


class Samples(Case, Record, tag="samples", frozen=True, kw_only=True, omit_defaults=True):  # type: ignore[misc]
    test: str
    case: str  # its name
    prog_type: str
    jump: str | None
    source: Source
    unit: str
    resolution: Number
    dropped: Count
    headline: bool
    values: Annotated[list[Number], Meta(min_length=1)]
    caveat: str = ""  # a few words that must stand beside the figure


class Histogram(Case, Record, tag="histogram", frozen=True, kw_only=True, omit_defaults=True):  # type: ignore[misc]
    test: str
    case: str
    prog_type: str
    source: Source
    unit: str
    edges: list[Number]
    counts: list[Count]

    def __post_init__(self) -> None:
        if len(self.edges) != len(self.counts) + 1:
            raise ValueError("a histogram needs one more edge than it has counts")


class Reference(Record, tag="reference"):
    """The ns that a fixed loop took beside some samples, as one or more medians."""

    source: Source
    values: Annotated[list[Annotated[float, Meta(gt=0, le=1e18)]], Meta(min_length=1)]
    least: Number = 0  # that it took at any moment, when it had the core to itself


class Note(Record, tag="note"):
    test: str
    text: str


class Skip(Record, tag="skip"):
    test: str
    reason: str


class Behaviour(Record, tag="behaviour"):
    """What a probe found that a kernel has or does, worded for a reader."""

    test: str
    name: str
    value: str
    latest: str | None = None  # the value in the newest released kernel


class Failure(Record, tag="failure"):
    """Why a subtest failed, in lines that can be mailed."""

    test: str
    subtest: str
    text: str


class LoadedSite(Struct, frozen=True):
    program: str
    source: str  # FILE:LINE; empty without debug information
    jump: str


class ObjectLoad(Record, tag="load"):
    """What a guest's kernel made of all the programs of a user's object."""

    test: str
    object: str
    file: str  # the name of the file that was refused, or else of its first
    refusal: str  # in one line; empty if it loaded
    sites: list[LoadedSite]


class Outcome(Record, tag="outcome"):
    test: str
    subtest: str | None
    status: Literal["OK", "FAIL", "SKIP"]


class End(Record, tag="end"):
    pass


AnyRecord = (
    Facts
    | ReplayFacts
    | Samples
    | Histogram
    | Reference
    | Graph
    | Profile
    | Note
    | Skip
    | Behaviour
    | Failure
    | ObjectLoad
    | Outcome
    | End
)
