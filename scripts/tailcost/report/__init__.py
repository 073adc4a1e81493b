# SPDX-License-Identifier: GPL-2.0
"""Writes the report: one HTML page that holds its plots and Plotly, so that it opens offline."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from tailcost.audit.audits import Audit
from tailcost.errors import printable
from tailcost.files import check_kind, write_atomically
from tailcost.project import VERSION
from tailcost.report import (
    alternatives,
    audits,
    catalogue,
    cost,
    diffs,
    experiments,
    hops,
    loads,
    notes,
    objects,
    overview,
    profiles,
)
from tailcost.report.panels import FIGURE_COLUMNS
from tailcost.results.case import COST_TEST, OBJECT_TEST
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject

SIGNATURE = rb"\W*<!DOCTYPE html>.*<title>The cost of BPF tail calls</title>"  # of page.html


class _CachedSubject(Subject):
    """A subject that computes its figures only once. Its runs must not change any more."""

    @cached_property
    def figures(self) -> list[Figure]:
        return super().figures

    @cached_property
    def curves(self) -> list[Figure]:
        return super().curves


def _in_version_order(subject: Subject) -> list[str]:
    return [part.zfill(20) for part in re.findall(r"\d+|\D+", subject.name)]


def _as_text(value: object) -> object:
    """Escape the control characters in every string that the template prints."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def render(subjects: Sequence[Subject], audited: Sequence[Audit] = ()) -> str:
    subjects = [
        _CachedSubject(each.name, each.runs) for each in sorted(subjects, key=_in_version_order)
    ]
    known = {COST_TEST, alternatives.TEST, OBJECT_TEST, *experiments.TESTS, *hops.tests(subjects)}
    sections = [
        profiles.section(subjects),
        *audits.sections(audited),
        loads.section(subjects),
        objects.section(subjects),
        *cost.sections(subjects),
        hops.section(subjects),
        alternatives.section(subjects),
        *experiments.sections(subjects),
        *catalogue.sections(subjects, known),
    ]
    appendices = [
        catalogue.every_figure(subjects),
        notes.section(subjects),
        overview.machines(subjects),
    ]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates.get_template("page.html").render(
        version=VERSION,
        failures=overview.failures(subjects),
        findings=overview.findings(subjects),
        sources=overview.sources(subjects),
        doubts=overview.doubts(subjects),
        sections=[section for section in sections if section.panels],
        appendices=[section for section in appendices if section.panels],
        columns=FIGURE_COLUMNS,
        marks={printable(each.name): notes.of_marks(each) for each in subjects},
        jit=diffs.between_all(subjects),
        plotly=Markup(get_plotlyjs()),
    )


def write(subjects: Sequence[Subject], path: Path, audited: Sequence[Audit] = ()) -> None:
    check_kind(path, "a report", SIGNATURE)
    write_atomically(path, render(subjects, audited).encode(errors="replace"))
