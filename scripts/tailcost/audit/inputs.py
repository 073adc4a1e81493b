# SPDX-License-Identifier: GPL-2.0
"""Reads the user's objects, snapshots and results. One that is unusable does not stop the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tailcost import results, snapshot
from tailcost.audit import elf, loaded, objects
from tailcost.audit.code import UnusableError, blaming
from tailcost.audit.unit import Unit
from tailcost.errors import TailcostError
from tailcost.results.graph import Graph


def is_object(path: Path) -> bool:
    """Whether it is an ELF file. A pipe never counts as one, since it can be read only once."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(elf.MAGIC)) == elf.MAGIC


def read_object(path: Path) -> Unit:
    with blaming(path):
        if path.stat().st_size > objects.MAX_SIZE:
            raise UnusableError(f"it is larger than {objects.MAX_SIZE >> 20} MiB, the limit")
        return objects.read(str(path), path.read_bytes())


def _read_graphs(run: results.Run, graphs: Sequence[Graph], name: str) -> list[Unit]:
    with blaming(name):
        names = (name if g.test == snapshot.TEST else f"{name}: {g.name}" for g in graphs)
        return [loaded.read(*each, run.facts.kernel) for each in zip(names, graphs, strict=True)]


def read_snapshots(run: results.Run, name: str) -> list[Unit]:
    return _read_graphs(run, [g for g in run.graphs if g.test == snapshot.TEST], name)


def read_tests(run: results.Run) -> list[Unit]:
    """Return the programs that the tests of a run loaded."""
    graphs = [graph for graph in run.graphs if any(each.insns for each in graph.functions)]
    if not graphs:
        raise TailcostError(f"{run.path} holds no programs. 'test_progs --snapshot' writes some.")
    return _read_graphs(run, graphs, str(run.path))


@dataclass
class Inputs:
    units: list[Unit] = field(default_factory=list)
    runs: list[results.Run] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def objects(self) -> list[Unit]:
        return [unit for unit in self.units if not unit.is_loaded]

    @property
    def snapshots(self) -> list[Unit]:
        return [unit for unit in self.units if unit.graph.test == snapshot.TEST]

    @contextmanager
    def trying(self) -> Iterator[None]:
        """Note an error as a problem, and go on."""
        try:
            yield
        except TailcostError as error:
            self.problems.append(str(error))
        except OSError as error:
            self.problems.append(f"{error.filename}: {error.strerror}")

    def add(self, path: Path) -> None:
        path.stat()
        if is_object(path):
            self.units.append(read_object(path))
            return
        if not path.is_dir() and not results.is_results_file(path):
            raise TailcostError(f"cannot audit {path}: it is no BPF object, and no results file.")
        for run in results.read([path]):
            self.runs.append(run)
            self.units += read_snapshots(run, str(run.path))
