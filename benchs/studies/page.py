# SPDX-License-Identifier: GPL-2.0
"""Fills in the pages that hold measured figures, and takes a picture from the report."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from playwright.sync_api import sync_playwright

from studies import claims, published
from studies.causes import Causes
from tailcost import names, report, summary
from tailcost.compare.changes import Rules
from tailcost.report.panels import cell
from tailcost.results.figures import ByCase
from tailcost.results.subject import Subject
from vmtest.kernels.version import Version

Rows = Mapping[str, Mapping[str, str]]  # those of tailcost compare --csv, by case


@dataclass(frozen=True)
class Measured:
    guests: Sequence[Subject]
    arm64: Sequence[Subject]
    host: Subject
    patches: Mapping[str, str]  # a command, and what it printed
    causes: Causes
    gains: Rows

    @property
    def pages(self) -> list[str]:
        """step.md explains a step in the cost of 6.12's hop, which not every CPU has."""
        return ["results.md", "advice.md", *(["step.md"] if self.causes.changes[0].step else [])]


@dataclass(frozen=True)
class Kernel:
    subject: Subject
    series: claims.Series
    mode: str
    times: ByCase
    counts: ByCase

    @classmethod
    def of(cls, subject: Subject) -> "Kernel":
        version, found = Version.of_release(subject.facts.kernel), subject.figures
        assert version
        return cls(
            subject,
            version.series,
            subject.facts.label.rpartition(" ")[2],
            {figure.row.case: figure for figure in found if not figure.is_count},
            {figure.row.case: figure for figure in found if figure.is_count},
        )

    @property
    def has_return_thunk(self) -> bool:
        return any(graph.returns != "plain" for graph in self.subject.graphs.values())


def _share(change: float) -> str:
    return f"{change:+.0%}" if 100 * abs(change) > Rules.threshold else "~"


def text(name: str, measured: Measured, mark: str) -> str:
    kernels = sorted(map(Kernel.of, measured.guests), key=lambda k: (k.series, k.mode != "on"))
    per_call, per_call_4 = (
        {(each.series, each.mode): each.times[f"static/{metric}"].value for each in kernels}
        for metric in ("per_call", "per_call_4")
    )
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"cell": cell, "series": claims.name, "share": _share}
    return templates.get_template(f"{name}.j2").render(
        kernels=kernels,
        arm64=sorted(map(Kernel.of, measured.arm64), key=lambda k: k.series),
        claims=claims.judge(per_call, per_call_4),
        stand_in=claims.stand_ins(per_call)[1],
        published=published,
        host=Kernel.of(measured.host),
        patches=measured.patches,
        causes=measured.causes,
        gains=measured.gains,
        mark=mark,
        hops=("stack", "regs", "typical", "subprog", "nested"),
        steps={
            each.series: step.partition(":")[2]
            for each in kernels
            for step in summary.steps(each.subject)
            if each.mode == "on" and step.startswith("static")
        },
    )


def picture(guests: Sequence[Subject], path: Path) -> None:
    """Save the report's bars for a static key, with each kernel under its short name."""
    renamed = [Subject(name, each.runs) for each, name in names.of_kernels(guests).items()]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": 900})
        page.set_content(report.render(renamed))
        figure = page.locator("#kernels figure").first
        figure.scroll_into_view_if_needed()
        figure.locator(".point").first.wait_for(state="attached")
        figure.screenshot(path=path, style=".save, input { display: none !important }")
