# SPDX-License-Identifier: GPL-2.0
"""One HTML page that holds its plots, and Plotly itself, so that it opens offline."""

import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from tailcost import results
from tailcost.audit.audits import Audit, is_object
from tailcost.errors import TailcostError, printable
from tailcost.files import write_atomically
from tailcost.project import VERSION
from tailcost.report import audits, cost, diffs, experiments, overview
from tailcost.results.subject import Subject


def _in_version_order(subject: Subject) -> list[str]:
    return [part.zfill(20) for part in re.findall(r"\d+|\D+", subject.name)]


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def render(subjects: Sequence[Subject], audited: Sequence[Audit] = ()) -> str:
    subjects = sorted(subjects, key=_in_version_order)
    sections = [
        *audits.sections(audited),
        *cost.sections(subjects),
        *experiments.sections(subjects),
    ]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(
        version=VERSION,
        failures=overview.failures(subjects),
        findings=overview.findings(subjects),
        sources=overview.sources(subjects),
        machines=overview.machines(subjects),
        sections=[section for section in sections if section.panels],
        jit=diffs.between_all(subjects),
        plotly=Markup(get_plotlyjs()),
    )


def write(subjects: Sequence[Subject], path: Path, audited: Sequence[Audit] = ()) -> None:
    if is_object(path):
        raise TailcostError(f"{path} is an object file. Give -o another name.")
    if results.is_results_file(path):
        raise TailcostError(f"{path} is one of the results files. Give -o another name.")
    write_atomically(path, render(subjects, audited).encode(errors="replace"))
