# SPDX-License-Identifier: GPL-2.0
"""The lines of a results file. docs/format.md describes the fields."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

FORMAT = 1

Source = Literal["native", "replay", "insns"]
Number = Annotated[float, Meta(ge=-1e18, le=1e18)]
Count = Annotated[int, Meta(ge=0, le=10**18)]
Address = Annotated[str, Meta(pattern=r"\A[0-9a-f]{1,16}\Z")]
Hex = Annotated[str, Meta(pattern=r"\A(?:[0-9a-f]{2})*\Z", max_length=2 * 65536)]


class Record(Struct, tag_field="type"):
    pass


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


class Code(Struct, frozen=True, omit_defaults=True):
    """A program as the JIT emitted it, or the start of a thunk."""

    addr: Address | None
    code: Hex
    name: str = ""

    @property
    def start(self) -> int:
        return int(self.addr or "0", 16)

    @property
    def end(self) -> int:
        return self.start + len(self.code) // 2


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


class Outcome(Record, tag="outcome"):
    test: str
    subtest: str | None
    status: Literal["OK", "FAIL", "SKIP"]


class End(Record, tag="end"):
    pass


AnyRecord = Facts | ReplayFacts | Samples | Histogram | Capture | Note | Skip | Outcome | End
