# SPDX-License-Identifier: GPL-2.0
"""The page's section on the user's own programs: their findings, graph and sites."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from tailcost.audit import drawing, text
from tailcost.audit.audits import Audit
from tailcost.audit.findings import Finding
from tailcost.report.panels import Panel, Section, Table

HOW_TO_READ = (
    "An arrow has its keys, and ×3 stands for three sites. A dashed red arrow is a call that "
    "misses, or whose jump is not known to be direct. Bold boxes are entries, and no entry leads "
    "to the dotted ones. Calls of a program that many call stand inside each caller's box."
)


def _finding(audit: Audit, finding: Finding) -> list[str]:
    program = text.program_label(audit.unit, finding.place.program)
    place = f"{program}, {Path(text.where(audit, finding.place)).name}"
    return [finding.severity, finding.text, finding.remedy, place, finding.kind]


def _findings(audit: Audit) -> Panel:
    counts = Counter(each.severity for each in audit.findings)
    tally = ", ".join(f"{n} {severity}{'s' * (n > 1)}" for severity, n in counts.items())
    rows = [_finding(audit, each) for each in audit.findings[: text.MAX_ROWS]]
    more = len(audit.findings) - len(rows)
    return Panel(
        f"Findings in {audit.unit.name}",
        f"{more} more are in tailcost audit --json." if more else "",
        table=Table(["severity", "finding", "way out", "place", "kind"], rows) if rows else None,
        answer=f"{text.headline(audit).capitalize()}. Findings: {tally or 'none'}.",
        is_headline=True,
        notes=text.summary(audit),
    )


def _panels(audit: Audit) -> Iterator[Panel]:
    yield _findings(audit)
    if audit.calls:
        name = audit.unit.name
        yield Panel(f"The graph of {name}", HOW_TO_READ, diagram=drawing.of_audit(audit))
        yield Panel(f"Sites in {name}", text.left_out(audit), table=Table(*text.site_table(audit)))


def sections(audits: Sequence[Audit]) -> list[Section]:
    about = (
        "What tailcost audit finds in object files and snapshots. "
        "A question mark stands for what the input does not say."
    )
    panels = [panel for audit in audits for panel in _panels(audit)]
    return [Section("audit", "Your programs", about, panels)]
