# SPDX-License-Identifier: GPL-2.0
"""The lines of a results file. docs/format.md describes the fields."""

from typing import Annotated, Literal

from msgspec import Meta

from tailcost.results.fields import Address as Address
from tailcost.results.fields import Count as Count
from tailcost.results.fields import Hex as Hex
from tailcost.results.fields import Number as Number
from tailcost.results.fields import Record as Record
from tailcost.results.fields import Source as Source
from tailcost.results.graph import Code as Code
from tailcost.results.graph import Graph

FORMAT = 1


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

    @property
    def generation(self) -> str:
        """A hypervisor may give several generations of CPU one name."""
        return f"family {self.cpu_family}, model {self.cpu_model}" if self.cpu_family else ""


class ReplayFacts(Record, tag="replay"):
    """Opens the figures that replay adds to the run before it."""

    date: str
    cpu: str


class Samples(Record, tag="samples"):
    test: str
    case: str
    prog_type: str
    jump: str | None
    source: Source
    unit: str
    resolution: Number
    dropped: Count
    headline: bool
    values: Annotated[list[Number], Meta(min_length=1)]


class Histogram(Record, tag="histogram"):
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


class Capture(Record, tag="jit"):
    test: str
    key: str
    prog_type: str
    jump: str
    reason: str | None
    images: Annotated[list[Code], Meta(max_length=64)]
    thunks: Annotated[list[Code], Meta(max_length=256)]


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
    | Graph
    | Capture
    | Note
    | Skip
    | Behaviour
    | Failure
    | Outcome
    | End
)
