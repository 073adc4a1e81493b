# SPDX-License-Identifier: GPL-2.0
"""The studies' claims, each worked out alike from their figures and from ours."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from studies import published
from vmtest.errors import VmtestError

Series = tuple[int, int]
Costs = Mapping[tuple[Series, str], float]  # of one call with a static key, by retpoline mode

TOLERANCE = 1.25


@dataclass(frozen=True)
class Claim:
    what: str
    form: str
    theirs: float
    ours: float
    ours_at_4: float

    @property
    def judgement(self) -> str:
        if self.ours * self.theirs <= 0:
            return "differs: ours goes the other way"
        if 1 / TOLERANCE <= self.ours / self.theirs <= TOLERANCE:
            return "agrees"
        return f"differs: ours is {'larger' if self.ours > self.theirs else 'smaller'}"


def name(series: Series) -> str:
    return "{}.{}".format(*series)


def stand_ins(ours: Costs) -> tuple[Series, Series]:
    """The newest kernel before direct jumps came, and the oldest with them."""
    known = sorted({series for series, _ in ours if series in published.CHAIGNON_RUNS})
    before = [series for series in known if series < (5, 5)]
    after = [series for series in known if (5, 5) <= series < (5, 10)]
    if not before or not after:
        raise VmtestError("KERNELS must hold 4.19 or 5.4, and one of 5.5 to 5.9.")
    return before[-1], after[0]


def judge(ours: Costs, ours_at_4: Costs) -> list[Claim]:
    old, direct = stand_ins(ours)

    def claim(what: str, form: str, measure: Callable[[Costs], float]) -> Claim:
        return Claim(what, form, *map(measure, (published.CHAIGNON, ours, ours_at_4)))

    def saved(costs: Costs, series: Series) -> float:
        return costs[old, "on"] - costs[series, "on"]

    return [
        claim(
            f"Retpolines double the cost before 5.5: on over off, on {name(old)}",
            "{:.1f}x",
            lambda costs: costs[old, "on"] / costs[old, "off"],
        ),
        claim(
            f"5.5 removes about 80% of it: saved from {name(old)} to {name(direct)}",
            "{:.0%}",
            lambda costs: saved(costs, direct) / costs[old, "on"],
        ),
        claim(
            "5.10 takes much of that back: the share of the saving that is lost",
            "{:.0%}",
            lambda costs: 1 - saved(costs, (5, 10)) / saved(costs, direct),
        ),
    ]
