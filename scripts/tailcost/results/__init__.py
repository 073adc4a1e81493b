# SPDX-License-Identifier: GPL-2.0
"""Reads results files."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec

from tailcost.errors import TailcostError, warn
from tailcost.files import write_atomically
from tailcost.results import migration
from tailcost.results.cpu import Cpu
from tailcost.results.fields import Record, Source
from tailcost.results.format1 import Chain
from tailcost.results.graph import Graph
from tailcost.results.records import (
    FORMAT,
    AnyRecord,
    End,
    Facts,
    Outcome,
    ReplayFacts,
)

MAX_SIZE = 64 << 20
R = TypeVar("R", bound=Record)

_decoder = msgspec.json.Decoder(AnyRecord | Chain)


@dataclass
class Run:
    """One start of test_progs."""

    path: Path
    facts: Facts
    records: list[Record] = field(default_factory=list)

    def all(self, kind: type[R]) -> list[R]:
        return [record for record in self.records if isinstance(record, kind)]

    @cached_property
    def graphs(self) -> list[Graph]:
        """Use this and not all(Graph): it adds the sites that older formats lack, which is slow."""
        if self.facts.format >= 3:
            return self.all(Graph)
        from tailcost.results import format2

        return [format2.migrate_graph(graph, self.facts.arch) for graph in self.all(Graph)]

    @property
    def name(self) -> str:
        return self.facts.kernel + (f" ({self.facts.label})" if self.facts.label else "")

    @property
    def failures(self) -> list[str]:
        return [o.test for o in self.all(Outcome) if o.status == "FAIL" and not o.subtest]

    def processor(self, source: Source) -> Cpu:
        """The CPU that figures of this source were taken on."""
        if source != "replay":
            return self.facts.processor
        return next((facts.processor for facts in self.all(ReplayFacts)), Cpu("an unknown CPU"))

    def cpu(self, source: Source) -> str:
        return self.processor(source).name

    def digest(self) -> bytes:
        """Identify the run. A copy has the same digest, even if a replay was added to it."""
        own = itertools.takewhile(lambda record: not isinstance(record, End), self.records)
        return hashlib.sha256(msgspec.msgpack.encode([self.facts, *own])).digest()


class _Header(msgspec.Struct):
    """What the first line of a run will hold in every format."""

    tool: str = ""
    format: int = 0


def _check_format(path: Path, line: str) -> None:
    try:
        header = msgspec.json.decode(line, type=_Header)
    except (msgspec.DecodeError, RecursionError):
        return
    if header.tool == "tailcost" and header.format > FORMAT:
        raise TailcostError(
            f"{path} is in format {header.format}, and this tailcost reads up to {FORMAT}. "
            "Get a newer tailcost."
        )


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        too_large = os.fstat(file.fileno()).st_size > MAX_SIZE
        text = "" if too_large else file.read(MAX_SIZE + 1)
    if too_large or len(text) > MAX_SIZE:
        raise TailcostError(f"{path} is larger than {MAX_SIZE >> 20} MiB, the limit for results.")
    return text


def _lines(text: str) -> list[tuple[int, str]]:
    # cat leaves each file's BOM in place.
    text = re.sub('\n?\ufeff(?={"type")', "\n", text)
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def _records(path: Path, text: str) -> Iterator[Record]:
    lines = _lines(text)
    if not lines:
        raise TailcostError(f"{path} is empty.")
    for number, line in lines:
        record, problem = None, None
        try:
            record = _decoder.decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            problem = error
        if problem or isinstance(record, Facts):
            _check_format(path, line)
        if number == lines[0][0] and not (isinstance(record, Facts) and record.tool == "tailcost"):
            raise TailcostError(
                f"{path} is not a results file: it does not start with a whole run record in UTF-8."
            )
        if record:
            yield record
        elif number == lines[-1][0] and not isinstance(problem, msgspec.ValidationError):
            return
        else:
            raise TailcostError(
                f"{path}, line {number} is damaged: {problem}. Was it edited, or wrapped in a mail?"
            )


def read_file(path: Path, contents: bytes | None = None) -> list[Run]:
    """Read the runs in a file, or in contents that stand for it."""
    text = _text(path) if contents is None else contents.decode(errors="replace")
    runs: list[Run] = []
    unfinished = 0
    for record in _records(path, text):
        unfinished += isinstance(record, Facts | ReplayFacts) - isinstance(record, End)
        if isinstance(record, Facts):
            runs.append(Run(path, record))
        else:
            runs[-1].records.append(migration.migrate(record))
    if unfinished:
        warn(f"{path} was cut off. Only its whole records are used.")
    for run in runs:
        if run.facts.format < FORMAT:
            run.records = migration.mark_slow_figures(run.records)
        if run.failures:
            warn(f"{path}: {', '.join(run.failures)} failed in this run.")
    return runs


def files(paths: Iterable[Path]) -> list[Path]:
    """List the files, with each folder replaced by the *.jsonl files below it, and none twice."""
    found: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(path.rglob("[!.]*.jsonl")) if path.is_dir() else [path]
        if not inside:
            raise TailcostError(f"{path} holds no results files (*.jsonl).")
        found |= {file.resolve(): file for file in inside}
    return list(found.values())


def read(paths: Iterable[Path]) -> Iterator[Run]:
    """Yield each run once. Only one file is in memory at a time."""
    seen: dict[bytes, Path] = {}
    for path in files(paths):
        for run in read_file(path):
            digest = run.digest()
            if digest in seen:
                warn(f"{path} repeats a run of {seen[digest]}, which counts once.")
                continue
            seen[digest] = path
            yield run


def is_results_file(path: Path) -> bool:
    """Whether a file starts as results do. So a damaged one counts too."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(rb'\A\W*{[^\n]*"tool": ?"tailcost"', file.read(4096)))


def append(path: Path, records: Iterable[Record]) -> None:
    """Add records to a file: all of them, or on an error none."""
    write_atomically(path, path.read_bytes() + msgspec.json.Encoder().encode_lines(records))
