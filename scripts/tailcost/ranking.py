# SPDX-License-Identifier: GPL-2.0
"""Words figures for a reader, and ranks them where their intervals do not overlap."""

import math
from collections.abc import Mapping, Sequence

from tailcost import output
from tailcost.results.cpu import X86_64, arch_name
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject
from tailcost.stats import Interval

MODES = {"retpoline": "with retpolines", "plain": "without retpolines"}
UNSEEN = "retpoline mode not seen"
MOST_NAMES = 3

Named = Mapping[str, Figure]


def mode(subject: Subject) -> str:
    """Name a kernel's retpoline mode, as in "with retpolines".

    It is read from the JIT's jumps, whatever the label says. A direct jump is the same in every
    mode, and so says nothing. Another architecture has no such modes, and is named in their place.
    """
    if subject.facts.arch != X86_64:
        return f"on {arch_name(subject.facts.arch)}"
    jumps = {graph.jump for graph in subject.graphs.values()} | {f.jump for f in subject.figures}
    telling = sorted(jump for jump in jumps if jump and jump not in {"direct", "mixed", "unknown"})
    return " and ".join(MODES.get(jump, f"with {jump} jumps") for jump in telling) or UNSEEN


def _spread(figure: Figure) -> float:
    """Return the number after ±. It is rounded up, so that no interval reads as ±0.00."""
    if not figure.interval:
        return math.inf
    return math.ceil(max(abs(bound - figure.value) for bound in figure.interval) * 100) / 100


def _is_lopsided(figure: Figure) -> bool:
    """Whether a ± would reach below zero although the interval does not."""
    return bool(figure.interval and _spread(figure) > figure.value >= 0 and figure.interval[0] >= 0)


def _as_shown(figure: Figure) -> Interval:
    """Return the interval as brief() prints it."""
    if figure.interval and _is_lopsided(figure):
        return round(figure.interval[0], 2), round(figure.interval[1], 2)
    value = round(figure.value, 2)
    return round(value - _spread(figure), 2), round(value + _spread(figure), 2)


def brief(figure: Figure) -> str:
    """Format a value and its interval for a cell of a table."""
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
    """Format a figure for a sentence, with its unit and any caveat."""
    caveat = f" ({figure.caveat})" if figure.caveat else ""
    return f"{brief(figure)} {figure.row.unit}{caveat}"


def can_be_ranked(figure: Figure) -> bool:
    return bool(figure.interval) and not figure.caveat


def overlap(a: Figure, b: Figure) -> bool:
    """Whether two intervals overlap as printed, so that a reader can check every ranking."""
    (a_low, a_high), (b_low, b_high) = _as_shown(a), _as_shown(b)
    return a_low <= b_high and b_low <= a_high


def tied_with(leader: Figure, figures: Named) -> dict[str, Figure]:
    return {name: figure for name, figure in figures.items() if overlap(leader, figure)}


def listed(names: Sequence[str], most: int = MOST_NAMES) -> str:
    """Join names as "a, b and c". Those past most are only counted."""
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _extent(figures: Named) -> str:
    """Give the range of some figures, as in "5.00 to 5.50 ns"."""
    ordered = sorted(figures.values(), key=lambda figure: figure.value)
    ends = (output.number(f.value, exact=f.is_count) for f in (ordered[0], ordered[-1]))
    return f"{' to '.join(dict.fromkeys(ends))} {ordered[0].row.unit}"


def _rank(figures: Named) -> str:
    """Describe one rank: a single kernel's figure, or a tie between several."""
    if len(figures) > 1:
        return f"{_extent(figures)}, a tie between {listed(list(figures))}"
    ((name, figure),) = figures.items()
    return f"{quote(figure)} on {name}"


def _ends(figures: Named) -> str:
    """Name the kernels with the least and the most, or say that all are tied."""
    ordered = sorted(figures.values(), key=lambda figure: figure.value)
    least, most = (tied_with(leader, figures) for leader in (ordered[0], ordered[-1]))
    if overlap(ordered[0], ordered[-1]) and len(figures) in {len(least), len(most)}:
        return _rank(figures)
    lowest = "fewest" if ordered[0].is_count else "least"
    return f"the {lowest} is {_rank(least)}; the most is {_rank(most)}"


def of_kernels(figures: Named) -> str:
    """Rank kernels by one figure, in a clause. All must share a CPU, a source and a mode."""
    if len(figures) == 1:
        return _rank(figures)
    ranked = {name: figure for name, figure in figures.items() if can_be_ranked(figure)}
    clauses = [_ends(ranked)] if ranked else []
    if rest := [_rank({name: f}) for name, f in figures.items() if name not in ranked]:
        clauses.append(f"not ranked: {listed(rest)}")
    return "; ".join(clauses)
