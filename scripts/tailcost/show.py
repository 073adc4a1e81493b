# SPDX-License-Identifier: GPL-2.0
"""Prints every figure of some runs: as tables, as CSV, or for benchstat."""

import itertools
import re
from collections.abc import Iterable

from tailcost import output
from tailcost.results import Run, figures, steadiness, subject
from tailcost.results.figures import Figure
from tailcost.results.records import Histogram, Note, Samples, Skip

CSV_COLUMNS = "kernel,test,case,jump,source,value,low,high,unit,n,prog_type,label,cpu,file"
BAR_WIDTH = 40


def _print_facts(run: Run) -> None:
    facts = run.facts
    emulated = "" if facts.clock in {"real", "unverified"} else ", emulated"
    # Before format 3, any clock off x86 was taken for real.
    unverified = facts.clock == "unverified" or (facts.arch != "x86_64" and facts.format < 3)
    lines = {
        "Kernel:": ", ".join(filter(None, (run.name, facts.origin))),
        "CPU:": f"{facts.processor}{emulated}",
        "Clock:": "unverified: it may be an emulator's" if unverified else "",
        "Options:": " ".join(subject.boot_options(facts)),
        "Settings:": ", ".join(subject.unusual_settings(facts)),
        "Spectre v2:": facts.mitigations.get("spectre_v2", ""),
        "BPF stats:": "on, which adds two clock reads to each run" if facts.bpf_stats else "",
        "Run:": f"{facts.date}, in {run.path}",
    }
    output.table(("", ""), [(name, text) for name, text in lines.items() if text])


def _cells(figure: Figure) -> list[str]:
    value = output.number(figure.value, exact=figure.is_count)
    spread = ["exact", ""] if figure.is_count else [output.interval(figure.interval), str(figure.n)]
    return [figure.row.case, figure.jump, value, figure.row.unit, *spread, figure.caveat]


def _print_histogram(histogram: Histogram, run: Run) -> None:
    origin = figures.provenance(histogram.source, str(run.processor(histogram.source)))
    output.line()
    output.line(f"{histogram.test}: {histogram.case} ({origin})")
    tallest = max(histogram.counts, default=0)
    bins = zip(itertools.pairwise(histogram.edges), histogram.counts, strict=True)
    rows = [
        (f"{low:.10g}", f"{high:.10g}", str(count), "#" * round(BAR_WIDTH * count / tallest))
        for (low, high), count in bins
        if count
    ]
    output.table((">from", f">to {histogram.unit}", ">count", ""), rows, "  ")


def flaws(run: Run) -> list[str]:
    """List what went wrong in a run without failing a test."""
    found = [f"the jump is unknown: {graph.reason}" for graph in run.graphs if graph.reason]
    found += steadiness.within(run)
    if dropped := sum(samples.dropped for samples in run.all(Samples) if not samples.headline):
        found.append(f"batches that a signal interrupted, and that were dropped: {dropped}")
    return found


def remarks(run: Run) -> list[str]:
    """List what a reader must know to trust a run's figures."""
    found = [f"{note.test}: {note.text}" for note in run.all(Note)]
    found += [f"{skip.test}: skipped: {skip.reason}" for skip in run.all(Skip)]
    found += flaws(run)
    found += [f"{test} FAILED" for test in run.failures]
    return [" ".join(text.split()) for text in dict.fromkeys(found)]


def as_tables(runs: Iterable[Run]) -> None:
    def section(figure: Figure) -> str:
        row = figure.row
        return f"{row.test} ({row.prog_type}; {figures.provenance(row.source, figure.cpu)})"

    for number, run in enumerate(runs):
        if number:
            output.line()
        _print_facts(run)
        found = sorted(figures.of_runs([run]), key=section)
        for title, members in itertools.groupby(found, section):
            output.line()
            output.line(title)
            headings = "case", "jump", ">median", "unit", "95% interval", ">n", ""
            output.table(headings, map(_cells, members), "  ")
        for histogram in run.all(Histogram):
            _print_histogram(histogram, run)
        for text in ["", *remarks(run)] if remarks(run) else []:
            output.line(text)
        if not found:
            output.line("This run has no figures.")


def as_csv(runs: Iterable[Run]) -> None:
    for number, run in enumerate(runs):
        if not number:
            output.write_csv([CSV_COLUMNS.split(",")])
        output.write_csv(
            (
                *(run.facts.kernel, f.row.test, f.row.case, f.jump, f.row.source),
                *(f.value, *(f.interval or (None, None)), f.row.unit, f.n),
                *(f.row.prog_type, run.facts.label, run.cpu(f.row.source), str(run.path)),
            )
            for f in figures.of_runs([run])
        )


def as_benchstat(runs: Iterable[Run]) -> None:
    """Print every sample in Go's benchmark format.

    benchstat keeps apart the samples that differ in a "key: value" line.
    """
    config: dict[str, str] = {}
    for run in runs:
        for samples in run.all(Samples):
            name = " ".join([run.name, *subject.unusual_settings(run.facts)])
            cpu = str(run.processor(samples.source))
            wanted = {"kernel": name, "cpu": cpu, "source": samples.source}
            for key, value in wanted.items():
                if config.get(key) != value:
                    output.line(f"{key}: {value}")
            config = wanted
            test = samples.test.title().replace("_", "")
            name = re.sub(r"\s", "_", f"Benchmark{test}/{samples.prog_type}/{samples.case}")
            unit = re.sub(r"\s", "_", samples.unit)
            unit += "/op" if unit in {"ns", "insns"} else ""
            for sample in samples.values:
                output.line(f"{name} 1 {sample:.10g} {unit}")
