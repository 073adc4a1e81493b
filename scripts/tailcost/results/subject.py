# SPDX-License-Identifier: GPL-2.0
"""Sorts runs by what they measured: one kernel, set up one way, on one machine."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tailcost.results import Run
from tailcost.results.cpu import X86_64, Cpu, arch_name
from tailcost.results.fields import Source
from tailcost.results.figures import Figure, of_curves, of_runs
from tailcost.results.graph import Graph
from tailcost.results.records import Facts, Samples


@dataclass(eq=False)
class Subject:
    name: str
    runs: list[Run]

    @property
    def facts(self) -> Facts:
        return self.runs[0].facts

    @property
    def is_x86(self) -> bool:
        """Replay runs no other code."""
        return self.facts.arch == X86_64

    @property
    def graphs(self) -> dict[str, Graph]:
        """Its graphs by name. All its runs have the same code, so the last one's are used."""
        return {graph.name: graph for run in self.runs for graph in run.graphs}

    @property
    def figures(self) -> list[Figure]:
        return of_runs(self.runs)

    @property
    def curves(self) -> list[Figure]:
        return of_curves(self.runs)

    def processor(self, source: Source) -> Cpu:
        having = (run for run in self.runs if any(s.source == source for s in run.all(Samples)))
        return next(having, self.runs[0]).processor(source)

    def cpu(self, source: Source) -> str:
        return self.processor(source).name

    def describe(self) -> str:
        return ", ".join(filter(None, (self.name, self.facts.origin)))


def boot_options(facts: Facts) -> list[str]:
    """The boot options, less those in older files that only say which boot this was."""
    return [w for w in facts.cmdline.split() if not w.startswith(("BOOT_IMAGE=", "tailcost."))]


def unusual_settings(facts: Facts) -> list[str]:
    """List the settings that change what the JIT emits or what a run costs, and are not usual."""
    usual = {"bpf_jit_enable": "1", "bpf_jit_harden": "0"}
    found = [f"{k}={v}" for k, v in facts.sysctls.items() if v != usual.get(k, v)]
    if facts.bpf_stats:
        found.append("BPF stats on")
    if not facts.perfmon:
        found.append("no CAP_PERFMON")
    return found


def _traits(facts: Facts) -> list[list[str]]:
    """List what can set two runs of one name apart. What tells a reader most comes first."""
    return [
        [arch_name(facts.arch)],
        unusual_settings(facts),
        [facts.origin],
        [f"as {facts.imitates}" if facts.imitates else ""],
        [str(facts.processor), f"{facts.clock} clock"],
        boot_options(facts),
        [f"{name}: {text}" for name, text in sorted(facts.mitigations.items())],
        [facts.build],
        [f"other boot options {facts.other_options}"] if facts.other_options else [],
    ]


def tell_apart(subjects: Sequence[Subject]) -> None:
    """Add to the names that subjects share what sets each apart."""
    by_name: dict[str, list[Subject]] = defaultdict(list)
    for subject in subjects:
        by_name[subject.name].append(subject)
    for alike in (alike for alike in by_name.values() if len(alike) > 1):
        for kind in zip(*(_traits(subject.facts) for subject in alike), strict=True):
            shared = set(kind[0]).intersection(*kind)
            marks = [" ".join(trait for trait in own if trait not in shared) for own in kind]
            if len(set(marks)) > 1:
                for subject, mark in zip(alike, marks, strict=True):
                    subject.name += f" [{mark}]" if mark else ""
                tell_apart(alike)
                break


def group(runs: Iterable[Run]) -> list[Subject]:
    """Sort runs into subjects, and give each a name of its own."""
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[repr((run.name, _traits(run.facts)))].append(run)
    subjects = [Subject(members[0].name, members) for members in groups.values()]
    tell_apart(subjects)
    # What is left differs only in the order of its boot options, or the like.
    names = [subject.name for subject in subjects]
    for number, subject in enumerate(subjects, 1):
        if names.count(subject.name) > 1:
            subject.name += f" [#{number}]"
    return subjects
