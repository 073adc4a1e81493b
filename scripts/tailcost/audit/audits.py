# SPDX-License-Identifier: GPL-2.0
"""Turns the user's files into audits. A file that cannot be used does not stop the others."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tailcost import results
from tailcost.audit import calls, elf, findings, loaded, objects, paths, prices
from tailcost.audit.calls import Call
from tailcost.audit.code import DamagedError
from tailcost.audit.findings import Finding
from tailcost.audit.paths import Paths
from tailcost.audit.prices import Prices
from tailcost.audit.unit import Unit
from tailcost.errors import TailcostError
from tailcost.results import subject
from tailcost.results.graph import Graph
from tailcost.results.subject import Subject


@dataclass(frozen=True)
class Audit:
    unit: Unit
    calls: list[Call]
    paths: Paths
    findings: list[Finding]
    kernel: str | None = None  # that a snapshot was taken on
    prices: Prices | None = None

    def estimate(self, *made: Call) -> float | None:
        """In ns, for these calls together."""
        return self.prices.of_calls(made) if self.prices else None

    def priced(self, subjects: Sequence[Subject]) -> "Audit":
        return dataclasses.replace(self, prices=prices.choose(subjects, self.kernel))


def of_unit(unit: Unit, kernel: str | None = None) -> Audit:
    found, stacks = calls.find(unit)
    shape = paths.find(unit, found)
    return Audit(unit, found, shape, findings.find(unit, found, stacks, shape), kernel)


@contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except DamagedError as error:
        raise TailcostError(f"cannot audit {name}: {error}.") from error


def is_object(path: Path) -> bool:
    """Anything else may be results, and a pipe can be read only once."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(elf.MAGIC)) == elf.MAGIC


def of_object(path: Path) -> Audit:
    with _blaming(path):
        if path.stat().st_size > objects.MAX_SIZE:
            raise DamagedError(f"it is larger than {objects.MAX_SIZE >> 20} MiB, the limit")
        return of_unit(objects.read(str(path), path.read_bytes()))


def of_graphs(run: results.Run, graphs: Sequence[Graph], name: str) -> list[Audit]:
    with _blaming(name):
        return [
            of_unit(
                loaded.read(name if g.test == loaded.SNAPSHOT else f"{name}: {g.name}", g),
                run.facts.kernel,
            )
            for g in graphs
        ]


def snapshots(run: results.Run) -> list[Graph]:
    return [graph for graph in run.graphs if graph.test == loaded.SNAPSHOT]


def beside_results(inputs: Sequence[Path]) -> tuple[list[Audit], list[Subject]]:
    """The audits of the objects and snapshots among the inputs, and all the results."""
    audits = [of_object(path) for path in inputs if is_object(path)]
    runs = list(results.read(path for path in inputs if not is_object(path)))
    audits += [audit for run in runs for audit in of_graphs(run, snapshots(run), str(run.path))]
    subjects = subject.group(runs)
    return [audit.priced(subjects) for audit in audits], subjects


@dataclass
class Inputs:
    audits: list[Audit] = field(default_factory=list)
    runs: list[results.Run] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self) -> Iterator[None]:
        try:
            yield
        except TailcostError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"{error.filename}: {error.strerror}")

    def add(self, path: Path) -> None:
        path.stat()
        if is_object(path):
            self.audits.append(of_object(path))
            return
        if not path.is_dir() and not results.is_results_file(path):
            raise TailcostError(f"cannot audit {path}: it is no BPF object, and no results file.")
        for run in results.read([path]):
            self.runs.append(run)
            self.audits += of_graphs(run, snapshots(run), str(run.path))
