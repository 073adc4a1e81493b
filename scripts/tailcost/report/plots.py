# SPDX-License-Identifier: GPL-2.0
"""Plots, in the form that Plotly.newPlot() takes."""

import html
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from plotly.colors import qualitative

from tailcost.errors import printable
from tailcost.report.panels import Plot, cell
from tailcost.results.figures import Figure

COLOURS = (*qualitative.D3, *qualitative.Dark24)
DASHES = ("solid", "dash", "dot", "dashdot")
LONGEST_LABEL = 64
BAR_HEIGHT = 17  # pixels, as are the other heights
LEGEND_ROW = 20

Bars = Mapping[str, Sequence[Figure | None]]  # each group's figure in each category
Bins = Mapping[tuple[float, float], int]


@dataclass(frozen=True)
class Curve:
    name: str
    colour: int
    dash: int
    points: Mapping[int, Figure]


def _label(text: str) -> str:
    """Plotly reads tags and entities in labels. A name's end tells it from its neighbours."""
    text, half = printable(text), LONGEST_LABEL // 2
    short = f"{text[:half]}…{text[-half:]}" if len(text) > LONGEST_LABEL else text
    return html.escape(short, quote=False)


def _hover(name: str, figure: Figure | None) -> str:
    if not figure:
        return ""
    jump = f", {figure.jump} jump" if figure.jump else ""
    return _label(name) + "<br>" + _label(f"{cell(figure)} {figure.row.unit}{jump}")


def _errors(points: Sequence[Figure | None]) -> dict[str, Any]:
    def reach(side: int) -> list[float | None]:
        return [abs(f.interval[side] - f.value) if f and f.interval else None for f in points]

    return {"arrayminus": reach(0), "array": reach(1), "thickness": 1, "width": 2}


def _layout(height: int, x_title: str, y_title: str = "") -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"t": 30, "r": 20, "b": 50, "l": 60},
        "showlegend": True,
        "hovermode": "closest",
        "xaxis": {"title": {"text": _label(x_title)}, "automargin": True},
        "yaxis": {"title": {"text": _label(y_title)}, "automargin": True},
    }


def curves(lines: Sequence[Curve], x_title: str, y_title: str) -> Plot:
    traces = [
        {
            "name": _label(line.name),
            "mode": "lines+markers",
            "x": list(line.points),
            "y": [figure.value for figure in line.points.values()],
            "error_y": _errors(list(line.points.values())),
            "hovertext": [_hover(line.name, figure) for figure in line.points.values()],
            "hoverinfo": "x+text",
            "marker": {"size": 3},
            "line": {
                "color": COLOURS[line.colour % len(COLOURS)],
                "dash": DASHES[line.dash % len(DASHES)],
            },
        }
        for line in lines
    ]
    height = min(max(420, 90 + LEGEND_ROW * len(lines)), 900)
    return {"data": traces, "layout": _layout(height, x_title, y_title)}


def _bar_values(categories: Sequence[str], points: Sequence[Figure | None]) -> dict[str, Any]:
    return {
        "x": [figure.value if figure else None for figure in points],
        "error_x": _errors(points) | {"color": "black"},
        "hovertext": [_hover(*each) for each in zip(categories, points, strict=True)],
    }


def bars(categories: Sequence[str], groups: Bars, title: str) -> Plot:
    """They lie flat, so that 20 kernels' names can be read."""
    places = list(range(len(categories)))
    traces = [
        {"type": "bar", "orientation": "h", "name": _label(name), "hoverinfo": "text"}
        | {"y": places, "marker": {"color": COLOURS[number % len(COLOURS)]}}
        | _bar_values(categories, points)
        for number, (name, points) in enumerate(groups.items())
    ]
    layout = _layout(130 + len(places) * (8 + BAR_HEIGHT * len(groups)), title)
    layout["yaxis"] |= {"tickvals": places, "ticktext": list(map(_label, categories))}
    layout["yaxis"] |= {"range": [len(places) - 0.5, -0.5], "zeroline": False}
    layout["legend"] = {"orientation": "h", "y": 1, "yanchor": "bottom"}
    return {"data": traces, "layout": layout}


def bars_with_slider(
    categories: Sequence[str], steps: Mapping[int, Bars], title: str, prefix: str
) -> Plot:
    """Every step has the same groups. The last step is shown first."""

    def step(position: int, groups: Bars) -> dict[str, Any]:
        traces = [_bar_values(categories, points) for points in groups.values()]
        changes = {name: [trace[name] for trace in traces] for name in traces[0]}
        return {"label": str(position), "method": "restyle", "args": [changes]}

    plot = bars(categories, list(steps.values())[-1], title)
    plot["layout"]["height"] += 100
    plot["layout"]["sliders"] = [
        {
            "active": len(steps) - 1,
            "currentvalue": {"prefix": prefix},
            "pad": {"t": 50},
            "steps": [step(*each) for each in steps.items()],
        }
    ]
    return plot


def histograms(series: Mapping[str, Bins], unit: str, what: str) -> Plot:
    """Both axes are logarithmic, since the tail is what matters."""

    def place(edge: float) -> float:
        return math.log2(max(edge, 0.5))

    traces = [
        {
            "type": "bar",
            "name": _label(f"{name} ({sum(bins.values()):,} {what})"),
            "x": [(place(low) + place(high)) / 2 for low, high in bins],
            "width": [place(high) - place(low) for low, high in bins],
            "y": list(bins.values()),
            "hovertext": [_label(f"{low:,.0f} to {high:,.0f} {unit}") for low, high in bins],
            "hoverinfo": "name+y+text",
            "marker": {"color": COLOURS[number % len(COLOURS)], "opacity": 0.6},
        }
        for number, (name, bins) in enumerate(series.items())
    ]
    layout = _layout(380, unit, f"{what} in each bin")
    layout["barmode"] = "overlay"
    ticks = [digit * 10**power for power in range(12) for digit in (1, 3)]
    layout["xaxis"] |= {"tickvals": list(map(place, ticks)), "ticktext": [f"{t:,}" for t in ticks]}
    layout["yaxis"] |= {"type": "log", "dtick": 1}
    return {"data": traces, "layout": layout}
