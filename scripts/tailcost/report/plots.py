# SPDX-License-Identifier: GPL-2.0
"""Plots, in the form that Plotly.newPlot() takes. plots.js fits them to the window.

Each point's customdata is its row in a CSV. Beside Plotly's own keys, a plot may have a "slider",
and the "columns" of that CSV if its points are not figures.
"""

import html
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plotly.colors import qualitative

from tailcost import output, ranking
from tailcost.errors import printable
from tailcost.report.panels import Origin, Plot, cell, csv_row
from tailcost.results.figures import Figure

COLOURS = (*qualitative.D3, *qualitative.Set2, *qualitative.Plotly)  # for light and dark pages
DASHES = ("solid", "dash", "dot", "dashdot")
LONGEST_LABEL = 64
BAR_HEIGHT = 17  # pixels, as are the other heights
BAR_GAP = 10
BIN_COLUMNS = ("kernel", "case", "source", "from", "to", "unit", "count", "prog_type", "cpu")

Bars = Mapping[str, Sequence[Figure | None]]  # each group's figure in each category
Bins = Mapping[tuple[float, float], int]


@dataclass(frozen=True)
class Curve:
    name: str
    colour: int
    dash: int
    points: Mapping[int, Figure]
    kernel: str = ""


def _label(text: str) -> str:
    """Escape a label, since Plotly reads tags in it. A long one keeps its start and its end."""
    text, half = printable(text), LONGEST_LABEL // 2
    short = f"{text[:half]}…{text[-half:]}" if len(text) > LONGEST_LABEL else text
    return html.escape(short, quote=False)


def _colour(number: int) -> str:
    return str(COLOURS[number % len(COLOURS)])


def _hover(name: str, figure: Figure | None) -> str:
    if not figure:
        return ""
    jump = f", {figure.jump} jump" if figure.jump else ""
    lines = [name, *textwrap.wrap(f"{figure.row.unit}: {cell(figure)}{jump}", LONGEST_LABEL)]
    return "<br>".join(map(_label, lines))


def _beside(figure: Figure | None) -> str:
    """Return the text at the end of a bar: its value, with a * if marks.js explains a caveat."""
    if not figure:
        return ""
    value = ranking.brief(figure) if figure.span or figure.is_count else output.number(figure.value)
    if figure.caveat:
        return f"{value} *"
    return value if figure.interval else f"{value} ±?"


def _errors(points: Sequence[Figure | None]) -> dict[str, Any]:
    """Return the whiskers: the 95% interval, or the least and the most of runs that disagree."""

    def reach(figure: Figure | None, side: int) -> float | None:
        if figure and (bounds := figure.span or figure.interval):
            return round(abs(bounds[side] - figure.value), 4)
        return None

    below, above = ([reach(figure, side) for figure in points] for side in (0, 1))
    return {"arrayminus": below, "array": above, "thickness": 1, "width": 2}


def _layout(height: int, x_title: str, y_title: str = "") -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"t": 10, "r": 20, "b": 50, "l": 50},
        "hovermode": "closest",
        "dragmode": False,  # a finger on a plot scrolls the page
        "xaxis": {"title": {"text": _label(x_title)}, "automargin": True},
        "yaxis": {"title": {"text": _label(y_title)}, "automargin": True},
    }


def _line(line: Curve) -> dict[str, Any]:
    points = list(line.points.values())
    return {
        "name": _label(line.name) + (" *" if any(figure.caveat for figure in points) else ""),
        "mode": "lines+markers",
        "x": list(line.points),
        "y": [figure.value for figure in points],
        "error_y": _errors(points),
        "hovertext": [_hover(line.name, figure) for figure in points],
        "hoverinfo": "x+text",
        "customdata": [csv_row(line.kernel, figure) for figure in points],
        "marker": {"size": 3, "color": _colour(line.colour)},
        "line": {"color": _colour(line.colour), "dash": DASHES[line.dash % len(DASHES)]},
    }


def curves(lines: Sequence[Curve], x_title: str, y_title: str) -> Plot:
    """Plot lines, with a slider that shows only their start."""
    positions = sorted({length for line in lines for length in line.points if length})
    return {
        "data": list(map(_line, lines)),
        "layout": _layout(420, x_title, y_title),
        "slider": {"label": "Longest chain shown: ", "positions": positions},
    }


def _bar_values(
    categories: Sequence[str], points: Sequence[Figure | None], kernels: Sequence[str]
) -> dict[str, Any]:
    return {
        "x": [figure.value if figure else None for figure in points],
        "error_x": _errors(points),
        "text": list(map(_beside, points)),
        "hovertext": [_hover(*each) for each in zip(categories, points, strict=True)],
        "customdata": [f and csv_row(name, f) for name, f in zip(kernels, points, strict=True)],
    }


def bars(categories: Sequence[str], groups: Bars, title: str, kernel: str = "") -> Plot:
    """Plot horizontal bars of one kernel. If no kernel is given, the categories are the kernels."""
    kernels = [kernel or category for category in categories]
    places = list(range(len(categories)))
    traces = [
        {"type": "bar", "orientation": "h", "name": _label(name), "hoverinfo": "text"}
        | {"y": places, "marker": {"color": _colour(number)}, "textposition": "none"}
        | _bar_values(categories, points, kernels)
        for number, (name, points) in enumerate(groups.items())
    ]
    layout = _layout(70 + len(places) * (BAR_GAP + BAR_HEIGHT * len(groups)), title)
    layout["yaxis"] |= {"tickvals": places, "ticktext": list(map(_label, categories))}
    layout["yaxis"] |= {"range": [len(places) - 0.5, -0.5], "zeroline": False, "showgrid": False}
    layout["yaxis"]["ticklabelstandoff"] = 4
    return {"data": traces, "layout": layout}


def bars_with_slider(
    categories: Sequence[str],
    steps: Mapping[int, Bars],
    title: str,
    prefix: str,
    kernels: Mapping[str, Sequence[str]],
) -> Plot:
    """Plot bars with a slider that chooses among the steps, and starts at the last.

    Every step must have the same groups. kernels names the kernel of each bar, by group.
    """
    changes = [
        [_bar_values(categories, points, kernels[name]) for name, points in groups.items()]
        for groups in steps.values()
    ]
    slider = {"label": prefix, "positions": list(steps), "steps": changes}
    return bars(categories, list(steps.values())[-1], title) | {"slider": slider}


def histograms(
    series: Mapping[str, Bins], unit: str, what: str, kernel: str, origin: Origin
) -> Plot:
    """Plot histograms over each other. Both axes are logarithmic, to show the tail."""

    def place(edge: float) -> float:
        return math.log2(max(edge, 0.5))

    def row(case: str, edges: tuple[float, float], count: int) -> list[output.Cell]:
        cells = kernel, case, origin.source, *edges, unit, count, origin.prog_type, origin.cpu
        return [printable(each) if isinstance(each, str) else each for each in cells]

    traces = [
        {
            "type": "bar",
            "name": _label(f"{name} ({sum(bins.values()):,} {what})"),
            "x": [(place(low) + place(high)) / 2 for low, high in bins],
            "width": [place(high) - place(low) for low, high in bins],
            "y": list(bins.values()),
            "hovertext": [_label(f"{low:,.0f} to {high:,.0f} {unit}") for low, high in bins],
            "hoverinfo": "name+y+text",
            "customdata": [row(name, *each) for each in bins.items()],
            "marker": {"color": _colour(number), "opacity": 0.6},
        }
        for number, (name, bins) in enumerate(series.items())
    ]
    layout = _layout(380, unit, f"{what} in each bin")
    layout["barmode"] = "overlay"
    ticks = [digit * 10**power for power in range(12) for digit in (1, 3)]
    layout["xaxis"] |= {"tickvals": list(map(place, ticks)), "ticktext": [f"{t:,}" for t in ticks]}
    layout["yaxis"] |= {"type": "log", "dtick": 1}
    return {"data": traces, "layout": layout, "columns": BIN_COLUMNS}
