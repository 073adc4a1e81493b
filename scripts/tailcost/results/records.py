# SPDX-License-Identifier: GPL-2.0
"""The lines of a results file. docs/format.md describes the fields."""

from typing import Annotated, Literal

from msgspec import Meta

from tailcost.results import format1
from tailcost.results.case import Case
from tailcost.results.cpu import Cpu
from tailcost.results.fields import U32
from tailcost.results.fields import Address as Address
from tailcost.results.fields import Count as Count
from tailcost.results.fields import Hex as Hex
from tailcost.results.fields import Number as Number
from tailcost.results.fields import Record as Record
from tailcost.results.fields import Source as Source
from tailcost.results.format1 import Capture as Capture
from tailcost.results.graph import Code as Code
from tailcost.results.graph import Graph
from tailcost.results.mitigations import Defences, Imitation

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


class OfCase(Record, kw_only=True, omit_defaults=True):
    """The fields of a record's Case. Where it has only a name, as in format 1, they follow."""

    variant: str = ""
    key: str = ""
    length: U32 | None = None
    metric: str = ""

    def _case(self, test: str, prog_type: str, name: str) -> Case:
        case = Case(test, prog_type, self.variant, self.key, self.length, self.metric)
        return case if case.name == name else format1.parse_case(test, prog_type, name)


class Samples(OfCase, tag="samples"):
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

    @property
    def fields(self) -> Case:
        return self._case(self.test, self.prog_type, self.case)


class Histogram(OfCase, tag="histogram"):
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

    @property
    def fields(self) -> Case:
        return self._case(self.test, self.prog_type, self.case)


class Reference(Record, tag="reference"):
    """The ns that a fixed loop took, in each stretch of the time in which samples were taken."""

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


class Failure(Record, tag="failure"):
    """Why a subtest failed, in lines that can be mailed."""

    test: str
    subtest: str
    text: str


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
    | Capture
    | Note
    | Skip
    | Behaviour
    | Failure
    | Outcome
    | End
)
