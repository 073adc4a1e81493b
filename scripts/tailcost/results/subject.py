# SPDX-License-Identifier: GPL-2.0
"""Sorts runs by what they measured: one kernel, set up one way, on one machine."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from tailcost.results import Run
from tailcost.results.figures import Figure, of_runs
from tailcost.results.records import Capture, Facts, Samples, Source


@dataclass(eq=False)
class Subject:
    name: str
    runs: list[Run]

    @property
    def facts(self) -> Facts:
        return self.runs[0].facts

    @property
    def captures(self) -> dict[str, Capture]:
        """By key. Two runs' captures differ only in their addresses."""
        return {capture.key: capture for run in self.runs for capture in run.all(Capture)}

    @property
    def figures(self) -> list[Figure]:
        return of_runs(self.runs)

    def cpu(self, source: Source) -> str:
        having = (run for run in self.runs if any(s.source == source for s in run.all(Samples)))
        return next(having, self.runs[0]).cpu(source)

    def describe(self) -> str:
        return ", ".join(filter(None, (self.name, self.facts.origin)))


def _identity(run: Run) -> str:
    facts = run.facts
    kernel = facts.kernel, facts.build, facts.label, facts.origin
    jit = [facts.sysctls.get(name) for name in ("bpf_jit_enable", "bpf_jit_harden")]
    machine = facts.cpu, facts.generation, facts.clock, facts.mitigations, facts.bpf_stats
    return repr((kernel, jit, machine))


def group(runs: Iterable[Run]) -> list[Subject]:
    """No two subjects get one name."""
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[_identity(run)].append(run)
    subjects = [Subject(members[0].name, members) for members in groups.values()]
    for suffix in ("{path.stem}", "#{number}"):
        names = [subject.name for subject in subjects]
        for number, subject in enumerate(subjects, 1):
            if names.count(subject.name) > 1:
                run = subject.runs[0]
                subject.name = f"{run.name} [{suffix.format(path=run.path, number=number)}]"
    return subjects
