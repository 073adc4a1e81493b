# SPDX-License-Identifier: GPL-2.0
"""Turns the user's files into audits. A file that cannot be used does not stop the others."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tailcost import results
from tailcost.audit import calls, elf, findings, loaded, objects, paths, prices, refusals
from tailcost.audit.analysis import Analyzer
from tailcost.audit.calls import Call
from tailcost.audit.code import UnusableError
from tailcost.audit.findings import Finding, Place
from tailcost.audit.kernels import Target, release
from tailcost.audit.paths import Paths
from tailcost.audit.prices import Prices
from tailcost.audit.unit import Unit
from tailcost.errors import TailcostError
from tailcost.results import subject
from tailcost.results.graph import Graph, SourceLine
from tailcost.results.subject import Subject

ANY_TARGET = Target()


@dataclass(frozen=True)
class Audit:
    unit: Unit
    calls: list[Call]
    paths: Paths
    findings: list[Finding]
    kernel: str | None = None  # that a snapshot was taken on
    prices: Prices | None = None

    def line(self, place: Place) -> SourceLine | None:
        return self.unit.bodies[place.program][place.function].line(place.offset)

    def estimate(self, *made: Call) -> float | None:
        """Return the price of these calls together, in ns."""
        return self.prices.of_calls(made) if self.prices else None

    @property
    def longest_estimate(self) -> float | None:
        """The price of the longest path, as far as the kernel follows it."""
        return self.estimate(*(edge.call for edge in self.paths.longest[: paths.LIMIT]))

    def priced(self, subjects: Sequence[Subject]) -> "Audit":
        chosen = prices.choose(subjects, self.kernel, self.paths.most_calls)
        return dataclasses.replace(self, prices=chosen)


def of_unit(unit: Unit, target: Target = ANY_TARGET, kernel: str | None = None) -> Audit:
    analyzer = Analyzer(unit)
    sites = calls.find(unit, analyzer, target)
    shape = paths.find(unit, sites)
    found = [] if unit.is_loaded else list(refusals.find(unit, analyzer, sites, target))
    found += findings.find(unit, analyzer, sites, shape)
    # What several programs find in a function that they share counts once.
    distinct: dict[object, Finding] = {}
    for each in found:
        body = unit.bodies[each.place.program][each.place.function]
        distinct.setdefault((each.severity, each.text, body, each.place.offset), each)
    worst_first = sorted(distinct.values(), key=lambda each: each.severity.rank)
    return Audit(unit, sites, shape, worst_first, kernel)


@contextmanager
def _blaming(name: object) -> Iterator[None]:
    try:
        yield
    except UnusableError as error:
        raise TailcostError(f"cannot audit {name}: {error}.") from error


def is_object(path: Path) -> bool:
    """Whether it is an ELF file. A pipe never counts as one, since it can be read only once."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(elf.MAGIC)) == elf.MAGIC


def of_object(path: Path, target: Target = ANY_TARGET) -> Audit:
    with _blaming(path):
        if path.stat().st_size > objects.MAX_SIZE:
            raise UnusableError(f"it is larger than {objects.MAX_SIZE >> 20} MiB, the limit")
        return of_unit(objects.read(str(path), path.read_bytes()), target)


def explain_refusal(path: Path, kernel: str, arch: str) -> list[str]:
    """Say which rules an object breaks on a kernel, each with the way out.

    The kernel is best named with its stable release, as 6.1.176 is and 6.1.0-50-amd64 is not.
    """
    try:
        found = of_object(path, Target(release(kernel), arch)).findings
    except (TailcostError, ValueError):  # whatever loads the object has its own word on that
        return []
    breaches = (each for each in found if each.rule)
    return [f"{each.text}. {each.remedy}" for each in breaches]


def of_graphs(run: results.Run, graphs: Sequence[Graph], name: str) -> list[Audit]:
    with _blaming(name):
        return [
            of_unit(
                loaded.read(name if g.test == loaded.SNAPSHOT else f"{name}: {g.name}", g),
                kernel=run.facts.kernel,
            )
            for g in graphs
        ]


def snapshots(run: results.Run) -> list[Graph]:
    return [graph for graph in run.graphs if graph.test == loaded.SNAPSHOT]


def beside_results(inputs: Sequence[Path]) -> tuple[list[Audit], list[Subject]]:
    """Return the audits of the objects and snapshots among the inputs, and all the results."""
    audits = [of_object(path) for path in inputs if is_object(path)]
    runs = list(results.read(path for path in inputs if not is_object(path)))
    audits += [audit for run in runs for audit in of_graphs(run, snapshots(run), str(run.path))]
    subjects = subject.group(runs)
    return [audit.priced(subjects) for audit in audits], subjects


@dataclass
class Inputs:
    target: Target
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
            self.audits.append(of_object(path, self.target))
            return
        if not path.is_dir() and not results.is_results_file(path):
            raise TailcostError(f"cannot audit {path}: it is no BPF object, and no results file.")
        for run in results.read([path]):
            self.runs.append(run)
            self.audits += of_graphs(run, snapshots(run), str(run.path))
