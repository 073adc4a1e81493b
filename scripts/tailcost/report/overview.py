# SPDX-License-Identifier: GPL-2.0
"""The sentences that open the page, and the list of kernels that ends it."""

from collections.abc import Sequence

from tailcost import ranking, summary
from tailcost.names import CHAIN_LENGTHS
from tailcost.report.panels import Origin, Panel, Section, Table
from tailcost.results import steadiness
from tailcost.results.records import Failure
from tailcost.results.subject import Subject

SOURCES = {
    "native": "timed inside the kernel, on a real CPU.",
    "replay": "the kernel's JIT output, timed in user space. It sees nothing outside that code.",
    "insns": "instructions, counted under QEMU. They are exact, but do not show a CPU's stalls.",
}


def failures(subjects: Sequence[Subject]) -> dict[str, list[str]]:
    """Return a sentence for each test that failed, with the reasons that the run recorded."""
    found: dict[str, dict[str, None]] = {}
    for subject in subjects:
        for run in subject.runs:
            for test in run.failures:
                own = (failure for failure in run.all(Failure) if failure.test == test)
                reasons = found.setdefault(f"{test} failed on {subject.name}.", {})
                reasons |= dict.fromkeys(failure.text for failure in own)
    return {text: list(reasons) for text, reasons in found.items()}


def findings(subjects: Sequence[Subject]) -> dict[str, dict[int, list[str]]]:
    """Return the sentences that rank the kernels, by source and CPU, and by the chain's length."""
    found = {}
    for costs in summary.costs(subjects):
        origin = Origin(costs.place.prog_type, costs.place.source, costs.place.cpu)
        answers = {length: costs.answers(metric) for metric, length in CHAIN_LENGTHS.items()}
        found[origin.label] = {length: own for length, own in answers.items() if own}
    return found


def doubts(subjects: Sequence[Subject]) -> str:
    """Name the kernels that have figures in doubt, for the top of the page."""
    names = [
        subject.name
        for subject in subjects
        if steadiness.between(subject.runs) or any(figure.caveat for figure in subject.figures)
    ]
    return f"Some figures of {ranking.listed(names)} are in doubt." if names else ""


def sources(subjects: Sequence[Subject]) -> dict[str, str]:
    """Explain the sources that the page's figures come from."""
    used = {figure.row.source for subject in subjects for figure in subject.figures}
    return {name: meaning for name, meaning in SOURCES.items() if name in used}


def _facts(subject: Subject) -> list[str]:
    facts = subject.facts
    cpus = [str(facts.processor) + ("" if facts.clock == "real" else ", emulated")]
    cpus += {f"replay on {f.cpu}": None for f in subject.figures if f.row.source == "replay"}
    return [
        subject.describe(),
        "; ".join(cpus),
        facts.mitigations.get("spectre_v2", ""),
        f"{len(subject.runs)}, from {min(run.facts.date for run in subject.runs)[:10]}",
    ]


def machines(subjects: Sequence[Subject]) -> Section:
    table = Table(("kernel", "ran on", "Spectre v2", "runs"), list(map(_facts, subjects)))
    panels = [Panel("Kernels", "", table=table)] if subjects else []
    return Section("machines", "What was measured", "", panels)
