# SPDX-License-Identifier: GPL-2.0
"""The sentences that open the page, and the list of kernels that ends it."""

from collections import defaultdict
from collections.abc import Sequence

from tailcost import show, summary
from tailcost.report import panels
from tailcost.report.panels import Table
from tailcost.results.figures import COST_TEST, KEYS, Figure
from tailcost.results.subject import Subject, unusual_settings

SOURCES = {
    "native": "timed inside the kernel, on a real CPU.",
    "replay": "the kernel's JIT output, timed in user space. It sees nothing outside that code.",
    "insns": "instructions, counted under QEMU. They are exact, and blind to stalls.",
}


def failures(subjects: Sequence[Subject]) -> list[str]:
    failed = ((each.name, test) for each in subjects for run in each.runs for test in run.failures)
    return [f"{test} failed on {name}." for name, test in dict.fromkeys(failed)]


def _span(costs: dict[str, Figure]) -> str:
    ordered = sorted(costs, key=lambda name: costs[name].value)
    least, most = (
        f"{panels.cell(costs[name])} {costs[name].row.unit} on {name}"
        for name in (ordered[0], ordered[-1])
    )
    return least if len(costs) == 1 else f"from {least} to {most}"


def findings(subjects: Sequence[Subject]) -> dict[str, list[str]]:
    """By the origin of their figures."""
    sentences: dict[str, list[str]] = defaultdict(list)
    for origin, by_subject in panels.of_test(subjects, COST_TEST).items():
        for key in KEYS:
            case = f"{key}/per_call"
            if costs := {s.name: own[case] for s, own in by_subject.items() if case in own}:
                sentences[origin.label].append(f"with a {key} key, {_span(costs)}.")
    return sentences


def sources(subjects: Sequence[Subject]) -> dict[str, str]:
    used = {figure.row.source for subject in subjects for figure in subject.figures}
    return {name: meaning for name, meaning in SOURCES.items() if name in used}


def _facts(subject: Subject) -> list[str]:
    facts = subject.facts
    remarks = dict.fromkeys(text for run in subject.runs for text in show.remarks(run))
    return [
        subject.describe(),
        str(facts.processor) + ("" if facts.clock == "real" else ", emulated"),
        facts.mitigations.get("spectre_v2", ""),
        f"{len(subject.runs)}, from {min(run.facts.date for run in subject.runs)[:10]}",
        " · ".join([*unusual_settings(facts), *remarks, *summary.steps(subject)]),
    ]


def machines(subjects: Sequence[Subject]) -> Table:
    return Table(("kernel", "ran on", "Spectre v2", "runs", "notes"), list(map(_facts, subjects)))
