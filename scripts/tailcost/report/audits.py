# SPDX-License-Identifier: GPL-2.0
"""The page's section on the user's own programs: their graph, findings and sites."""

import html
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tailcost.audit import text
from tailcost.audit.audits import Audit
from tailcost.errors import printable
from tailcost.report.panels import Panel, Plot, Section, Table

MAX_NODES, MAX_ARROWS = 150, 600
ROW_HEIGHT = 46  # pixels
GREY, RED, BLUE = "#8c8c8c", "#d62728", "#1f77b4"

Point = tuple[int, int]


def _layout(audit: Audit, programs: set[int]) -> dict[int, Point]:
    """A row for each program, so that names have room, and a column for each depth."""
    depths = {program: audit.paths.depths.get(program, 0) for program in programs}
    order = sorted(programs, key=lambda program: (depths[program], program))
    return {program: (depths[program], -row) for row, program in enumerate(order)}


def _arrow(tail: Point, head: Point, colour: str) -> dict[str, Any]:
    ends = {"ax": tail[0], "ay": tail[1], "x": head[0], "y": head[1], "axref": "x", "ayref": "y"}
    return ends | {"text": "", "arrowhead": 2, "arrowwidth": 1, "arrowcolor": colour, "standoff": 6}


def _graph(audit: Audit) -> Plot | None:
    """Draw the programs and their calls. None if there is nothing to draw, or too much."""
    if any(slot.is_whole_array for call in audit.calls for slot in call.slots):
        return None
    edges = {
        (call.program, target): GREY if call.jump == "direct" else RED
        for call in sorted(audit.calls, key=lambda call: call.jump != "direct")
        for target in call.targets
    }
    programs = {program for edge in edges for program in edge}
    if not edges or len(programs) > MAX_NODES or len(edges) > MAX_ARROWS:
        return None
    points = _layout(audit, programs)
    # Programs of one depth stand on a slant, so that arrows between them do not hide each other.
    before: Counter[int] = Counter()
    widths = Counter(depth for depth, _ in points.values())
    for program, (depth, row) in points.items():
        step = before[depth] ** 2 * 60 // widths[depth] ** 2
        points[program] = depth * 100 + step, row
        before[depth] += 1
    names = [html.escape(printable(audit.unit.program_name(n)), quote=False) for n in points]
    nodes = {
        "type": "scatter",
        "mode": "markers+text",
        "x": [x for x, _ in points.values()],
        "y": [y for _, y in points.values()],
        "text": names,
        "textposition": "middle right",
        "hoverinfo": "text",
        "cliponaxis": False,
        "marker": {"size": 10, "color": BLUE},
    }
    arrows = [_arrow(points[a], points[b], colour) for (a, b), colour in edges.items() if a != b]
    layout = {
        "height": 60 + ROW_HEIGHT * len(points) // (2 if len(points) > 12 else 1),
        "margin": {"l": 20, "r": 220, "t": 20, "b": 20},
        "xaxis": {"visible": False},
        "yaxis": {"visible": False},
        "annotations": arrows,
    }
    return {"data": [nodes], "layout": layout}


def _panels(audit: Audit) -> list[Panel]:
    plot = _graph(audit)
    sentences = [text.headline(audit), *text.summary(audit)]
    if plot:
        sentences.append("grey arrows are direct jumps, and red ones are not, or may not be")
    panels = [Panel(audit.unit.name, "; ".join(sentences) + ".", plot)]
    if audit.findings:
        rows = [
            [
                text.where(audit, each.place),
                text.program_label(audit.unit, each.place.program),
                *(each.severity, each.kind, each.text, each.remedy),
            ]
            for each in audit.findings[: text.MAX_ROWS]
        ]
        headings = ["place", "program", "severity", "kind", "finding", "way out"]
        caption = f"{len(rows)} of {len(audit.findings)}, in {audit.unit.name}."
        panels.append(Panel("Findings", caption, table=Table(headings, rows)))
    if audit.calls:
        caption = f"In {audit.unit.name}. {text.left_out(audit)}"
        panels.append(Panel("Sites", caption, table=Table(*text.site_table(audit))))
    return panels


def sections(audits: Sequence[Audit]) -> list[Section]:
    about = (
        "What tailcost audit finds in object files and snapshots. "
        "A question mark stands for what the input does not say."
    )
    panels = [panel for audit in audits for panel in _panels(audit)]
    return [Section("audit", "Your programs", about, panels)]
