# SPDX-License-Identifier: GPL-2.0
"""Why the hop of 6.12 is slow, and what mends it: sketches, with one thing changed at a time."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tailcost import replay, summary
from tailcost.errors import TailcostError
from tailcost.jit import sketch
from tailcost.project import ROOT
from tailcost.results.subject import Subject

BUDGET = 20  # seconds
TODAY, PATCHED = ROOT / "examples/hop-6.12.s", ROOT / "examples/hop-fast-counter.s"

Variants = Mapping[str, Mapping[str, str]]  # by name, what is replaced in a sketch

ADD, POPS = "add qword ptr [rax], 1", "pop rax\n\tpop rax"
CHANGES: Variants = {
    "None": {},
    "The prologue takes no jump": {"jmp 2f\n1:\tpush rax": "1:"},
    "The pointer is worked out, and not loaded": {
        "{disp32} mov rax, [rbp - 16]": "lea rax, [rbp - 8]"
    },
    "The limit is not checked": {"cmp qword ptr [rax], 33\n\tjae out": ""},
    "The `add` adds 0": {ADD: "add qword ptr [rax], 0"},
    "The `add` goes through `rax` to a word that is never popped": {
        ADD: "add qword ptr [rax - 16], 1"
    },
    "The `add` names the same word as `[rbp - 8]`": {ADD: "add qword ptr [rbp - 8], 1"},
    "The count is raised in `rax`, after the pops": {ADD: "", POPS: f"{POPS}; inc rax"},
}
RINGS = (1, 4, 8, 12, 16, 33)

ENTRY = "tail_entry:\n\tpush rax"
DESIGNS: Variants = {
    "The patch": {},
    "Its site, with today's prologue": {
        ENTRY: "tail_entry: cmp rax, 33; ja 1f; push rax; mov rax, rsp; jmp 2f; 1: push rax; 2:"
    },
    "Its site, with a prologue that works out the pointer by `cmov`": {
        ENTRY: "tail_entry: cmp rax, 33; push rax; cmovbe rax, rsp"
    },
    "The slow path in line, so that the fast one takes a branch": {
        "jae slow": "jb 1f; je out; cmp qword ptr [rax], 33; jae out; inc qword ptr [rax]; "
        "dec rax; 1:"
    },
    "Two `pop`s in place of the `add` to `rsp`": {"add rsp, 16": "pop rcx; pop rcx"},
}


@dataclass(frozen=True)
class Trial:
    name: str
    per_call: float
    per_call_4: float
    step: str


class Causes(NamedTuple):
    changes: list[Trial]
    rings: list[Trial]
    designs: list[Trial]


def _ring(copies: int) -> Mapping[str, str]:
    """Each run goes round so many copies of the hop, until the limit stops it."""
    at_limit = "3: mov eax, 33; leave; ret; .fill 64, 1, 0xcc"
    return {
        "tail_entry:": f"tail_entry:\n.rept {copies}",
        "jae out": "jae 3f",
        "jmp next": f"jmp 4f; {at_limit}; 4:\n.endr\njmp tail_entry",
    }


def _sketches(hop: Path, variants: Variants, scratch: Path) -> Iterator[Subject]:
    for name, edits in variants.items():
        text = hop.read_text()
        for old, new in edits.items():
            if old not in text:
                raise TailcostError(f"{hop.name} no longer holds {old!r}.")
            text = text.replace(old, new)
        (scratch / "hop.s").write_text(text)
        yield Subject(name, [sketch.read(scratch / "hop.s")])


def _trials(hop: Path, variants: Variants, scratch: Path, budget: float) -> list[Trial]:
    trials = []
    for each in replay.measure(list(_sketches(hop, variants, scratch)), budget):
        if each.refusals:
            raise TailcostError(f"{each.subject.name}: {each.refusals[0]}")
        times = {samples.metric: statistics.median(samples.values) for samples in each.samples}
        step = next(summary.steps(each.as_subject()), "").partition("a step of ")[2]
        trials.append(
            Trial(each.subject.name, times["per_call"], times["per_call_4"], step.partition(";")[0])
        )
    return trials


def measure(scratch: Path, budget: float = BUDGET) -> Causes:
    rings = {str(copies): _ring(copies) for copies in RINGS}
    return Causes(
        _trials(TODAY, CHANGES, scratch, budget),
        _trials(TODAY, rings, scratch, budget / 4),
        _trials(PATCHED, DESIGNS, scratch, budget / 2),
    )
