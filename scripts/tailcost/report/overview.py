# SPDX-License-Identifier: GPL-2.0
"""The sentences that open the page, and the list of kernels that ends it."""

from collections.abc import Sequence

from tailcost import ranking, show, summary
from tailcost.report.panels import Origin, Panel, Section, Table
from tailcost.results import steadiness
from tailcost.results.subject import Subject, unusual_settings

SOURCES = {
    "native": "timed inside the kernel, on a real CPU.",
    "replay": "the kernel's JIT output, timed in user space. It sees nothing outside that code.",
    "insns": "instructions, counted under QEMU. They are exact, and blind to stalls.",
}


def failures(subjects: Sequence[Subject]) -> list[str]:
    failed = ((each.name, test) for each in subjects for run in each.runs for test in run.failures)
    return [f"{test} failed on {name}." for name, test in dict.fromkeys(failed)]


def findings(subjects: Sequence[Subject]) -> dict[str, list[str]]:
    """Return the sentences that rank the kernels, by the source and CPU of their figures."""
    found = {}
    for costs in summary.costs(subjects):
        place = costs.place
        found[Origin(place.prog_type, place.source, place.cpu).label] = costs.answers()
    return found


def doubts(subjects: Sequence[Subject]) -> str:
    """Name the kernels that were timed on an unsteady machine, for the top of the page."""
    names = [
        subject.name
        for subject in subjects
        if steadiness.between(subject.runs) or steadiness.within(*subject.runs)
    ]
    return f"The machine's speed changed while it timed {ranking.listed(names)}." if names else ""


def sources(subjects: Sequence[Subject]) -> dict[str, str]:
    """Explain the sources that the page's figures come from."""
    used = {figure.row.source for subject in subjects for figure in subject.figures}
    return {name: meaning for name, meaning in SOURCES.items() if name in used}


def _facts(subject: Subject) -> list[str]:
    facts = subject.facts
    remarks = dict.fromkeys(text for run in subject.runs for text in show.remarks(run))
    cpus = [str(facts.processor) + ("" if facts.clock == "real" else ", emulated")]
    cpus += {f"replay on {f.cpu}": None for f in subject.figures if f.row.source == "replay"}
    return [
        subject.describe(),
        "; ".join(cpus),
        facts.mitigations.get("spectre_v2", ""),
        f"{len(subject.runs)}, from {min(run.facts.date for run in subject.runs)[:10]}",
        " · ".join(
            [
                *unusual_settings(facts),
                *remarks,
                *steadiness.between(subject.runs),
                *summary.steps(subject),
            ]
        ),
    ]


def machines(subjects: Sequence[Subject]) -> Section:
    table = Table(("kernel", "ran on", "Spectre v2", "runs", "notes"), list(map(_facts, subjects)))
    panels = [Panel("Kernels", "", table=table)] if subjects else []
    return Section("machines", "What was measured", "", panels)
