# SPDX-License-Identifier: GPL-2.0
"""Runs the steps of an audit, from a unit to its sites, paths and findings."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tailcost import results
from tailcost.audit import calls, choices, findings, inputs, lines, paths, prices, refusals
from tailcost.audit.analysis import Analyzer
from tailcost.audit.calls import Call
from tailcost.audit.choices import Choices
from tailcost.audit.code import Instruction, blaming
from tailcost.audit.findings import Finding, Place
from tailcost.audit.kernels import Target, release
from tailcost.audit.paths import Paths
from tailcost.audit.prices import Prices
from tailcost.audit.unit import Unit
from tailcost.errors import TailcostError
from tailcost.results import subject
from tailcost.results.graph import SourceLine
from tailcost.results.subject import Subject


@dataclass(frozen=True)
class Audit:
    unit: Unit
    calls: list[Call]
    paths: Paths
    findings: list[Finding]  # the worst first
    site_lines: Mapping[Instruction, SourceLine]
    prices: Prices | None = None

    def line(self, place: Place) -> SourceLine | None:
        body = self.unit.bodies[place.program][place.function]
        return self.site_lines.get((body, place.offset)) or body.line(place.offset)

    def estimate(self, *made: Call) -> float | None:
        """Return the price of these calls together, in ns."""
        return self.prices.of_calls(made) if self.prices else None

    @property
    def longest_estimate(self) -> float | None:
        """The price of the longest path, as far as the kernel follows it."""
        return self.estimate(*(edge.call for edge in self.paths.longest[: paths.LIMIT]))

    def priced(self, subjects: Sequence[Subject]) -> "Audit":
        chosen = prices.choose(subjects, self.unit.kernel, self.paths.most_calls)
        return dataclasses.replace(self, prices=chosen)


@dataclass(frozen=True)
class Auditor:
    """Audits for a kernel, with what is known of the loader."""

    target: Target = field(default_factory=Target)
    choices: Choices = field(default_factory=Choices)
    snapshots: Sequence[Unit] = ()

    def audit(self, unit: Unit) -> Audit:
        if not unit.is_loaded:
            choices.take_slots(unit, self.snapshots)
            self.choices.apply(unit)
        analyzer, found = Analyzer(unit), list[Finding]()
        with blaming(unit.name):
            sites = calls.find(unit, analyzer, self.target)
            shape = paths.find(unit, sites)
            if not unit.is_loaded:
                found += refusals.find(unit, analyzer, sites, self.target, self.snapshots)
            found += findings.find(unit, analyzer, sites, shape)
        # What several programs find in a function that they share counts once.
        distinct: dict[object, Finding] = {}
        for each in found:
            body = unit.bodies[each.place.program][each.place.function]
            distinct.setdefault((each.severity, each.text, body, each.place.offset), each)
        worst_first = sorted(distinct.values(), key=lambda each: each.severity.rank)
        return Audit(unit, sites, shape, worst_first, lines.find(unit, sites))


def explain_refusal(
    path: Path, kernel: str, arch: str, slots: Sequence[str] = (), settings: Sequence[str] = ()
) -> list[str]:
    """Say which rules an object breaks on a kernel, each with the way out.

    The kernel is best named with its stable release, as 6.1.176 is and 6.1.0-50-amd64 is not.
    """
    try:
        auditor = Auditor(Target(release(kernel), arch), Choices.parse(slots, settings))
        found = auditor.audit(inputs.read_object(path)).findings
    except (TailcostError, ValueError):  # whatever loads the object has its own word on that
        return []
    return [f"{each.text}. {each.remedy}" for each in found if each.rule]


def beside_results(files: Sequence[Path]) -> tuple[list[Audit], list[Subject]]:
    """Return the audits of the objects and snapshots among the files, and all the results."""
    units = [inputs.read_object(path) for path in files if inputs.is_object(path)]
    runs = list(results.read(path for path in files if not inputs.is_object(path)))
    snapshots = [unit for run in runs for unit in inputs.read_snapshots(run, str(run.path))]
    auditor, subjects = Auditor(snapshots=snapshots), subject.group(runs)
    return [auditor.audit(unit).priced(subjects) for unit in units + snapshots], subjects
