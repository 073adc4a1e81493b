# SPDX-License-Identifier: GPL-2.0
"""The section on what each guest's verifier and JIT made of the user's objects."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from tailcost import ranking
from tailcost.report.panels import Panel, Section, Table
from tailcost.results.records import ObjectLoad
from tailcost.results.subject import Subject


def _result(load: ObjectLoad) -> str:
    if load.refusal:
        return f"refused: {load.refusal}"
    jumps = Counter(site.jump for site in load.sites)
    return "loaded: " + (", ".join(f"{n} {jump}" for jump, n in jumps.items()) or "no tail calls")


def _panel(name: str, by_kernel: Mapping[str, ObjectLoad]) -> Panel:
    verbs: dict[str, list[str]] = defaultdict(list)
    for kernel, load in by_kernel.items():
        verbs["is refused by" if load.refusal else "loads on"].append(kernel)
    answer = " ".join(f"{name} {verb} {ranking.listed(own)}." for verb, own in verbs.items())
    table = Table(("kernel", "result"), [[k, _result(load)] for k, load in by_kernel.items()])
    return Panel(name, "", table=table, answer=answer, is_headline=True)


def section(subjects: Sequence[Subject]) -> Section:
    found: dict[str, dict[str, ObjectLoad]] = defaultdict(dict)
    for subject in subjects:
        for load in (load for run in subject.runs for load in run.all(ObjectLoad)):
            found[load.object][subject.name] = load
    return Section(
        "loads",
        "Where your programs load",
        "Each kernel's reason for refusing an object, or the jumps that its tail calls became.",
        [_panel(name, by_kernel) for name, by_kernel in found.items()],
    )
