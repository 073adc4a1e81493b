# SPDX-License-Identifier: GPL-2.0
"""Says which of some figures is the least, and only where their intervals bear that out."""

import math
from collections.abc import Mapping, Sequence

from tailcost import output
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject
from tailcost.stats import Interval

MODES = {"retpoline": "with retpolines", "plain": "without retpolines"}
UNSEEN = "retpoline mode not seen"
MOST_NAMES = 3

Named = Mapping[str, Figure]


def mode(subject: Subject) -> str:
    """From the JIT's bytes, whatever the label says. A direct jump is the same in every mode."""
    jumps = {graph.jump for graph in subject.graphs.values()} | {f.jump for f in subject.figures}
    telling = sorted(jump for jump in jumps if jump and jump not in {"direct", "unknown"})
    return " and ".join(MODES.get(jump, f"with {jump} jumps") for jump in telling) or UNSEEN


def _spread(figure: Figure) -> float:
    """Rounded up, so that a narrow interval does not read as an exact figure."""
    if not figure.interval:
        return math.inf
    return math.ceil(max(abs(bound - figure.value) for bound in figure.interval) * 100) / 100


def _is_lopsided(figure: Figure) -> bool:
    """A ± would reach below zero, where the interval does not."""
    return bool(figure.interval and _spread(figure) > figure.value >= 0 and figure.interval[0] >= 0)


def _as_shown(figure: Figure) -> Interval:
    if figure.interval and _is_lopsided(figure):
        return round(figure.interval[0], 2), round(figure.interval[1], 2)
    value = round(figure.value, 2)
    return round(value - _spread(figure), 2), round(value + _spread(figure), 2)


def brief(figure: Figure) -> str:
    """The value and how sure it is, for a cell of a table."""
    if figure.is_count:
        return output.number(figure.value, exact=True)
    if figure.span:
        return "{:.2f} to {:.2f}".format(*figure.span)
    if not figure.interval:
        return f"{figure.value:.2f} ±?"
    if _is_lopsided(figure):
        return f"{figure.value:.2f} {output.interval(figure.interval)}"
    return f"{figure.value:.2f} ±{_spread(figure):.2f}"


def quote(figure: Figure) -> str:
    """For a sentence."""
    caveat = f" ({figure.caveat})" if figure.caveat else ""
    return f"{brief(figure)} {figure.row.unit}{caveat}"


def can_be_ranked(figure: Figure) -> bool:
    return bool(figure.interval) and not figure.caveat


def overlap(a: Figure, b: Figure) -> bool:
    """By what brief() shows, so that no sentence says more than a reader can check."""
    (a_low, a_high), (b_low, b_high) = _as_shown(a), _as_shown(b)
    return a_low <= b_high and b_low <= a_high


def tied_with(leader: Figure, figures: Named) -> dict[str, Figure]:
    return {name: figure for name, figure in figures.items() if overlap(leader, figure)}


def listed(names: Sequence[str], most: int = MOST_NAMES) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _extent(figures: Named) -> str:
    ordered = sorted(figures.values(), key=lambda figure: figure.value)
    ends = (output.number(f.value, exact=f.is_count) for f in (ordered[0], ordered[-1]))
    return f"{' to '.join(dict.fromkeys(ends))} {ordered[0].row.unit}"


def _place(figures: Named) -> str:
    if len(figures) > 1:
        return f"{_extent(figures)}, a tie between {listed(list(figures))}"
    ((name, figure),) = figures.items()
    return f"{quote(figure)} on {name}"


def _ends(figures: Named) -> str:
    ordered = sorted(figures.values(), key=lambda figure: figure.value)
    least, most = (tied_with(leader, figures) for leader in (ordered[0], ordered[-1]))
    if overlap(ordered[0], ordered[-1]) and len(figures) in {len(least), len(most)}:
        return _place(figures)
    return f"the least is {_place(least)}; the most is {_place(most)}"


def of_kernels(figures: Named) -> str:
    """The figures must have one CPU, one source and one mode."""
    if len(figures) == 1:
        return _place(figures)
    ranked = {name: figure for name, figure in figures.items() if can_be_ranked(figure)}
    clauses = [_ends(ranked)] if ranked else []
    if rest := [_place({name: f}) for name, f in figures.items() if name not in ranked]:
        clauses.append(f"not ranked: {listed(rest)}")
    return "; ".join(clauses)
