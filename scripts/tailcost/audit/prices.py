# SPDX-License-Identifier: GPL-2.0
"""Estimates what tail calls cost, from the chains that tailcall_cost timed.

A call costs less in a short chain than in a long one, several times less on some kernels. So each
is priced at its share of a chain that is as long as the audit's longest path.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from tailcost.audit.calls import Call
from tailcost.audit.paths import LIMIT
from tailcost.audit.prediction import DIRECT, INDIRECT
from tailcost.results import figures
from tailcost.results.case import COST_TEST
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject

USUAL_LENGTH = 4  # of a path that is not known
_JUMP_OF_KEY = {"static": DIRECT, "dynamic": INDIRECT}


@dataclass(frozen=True)
class Prices:
    basis: str  # what they were measured on, in words
    per_call: Mapping[str, float]  # in ns, by the jump of a site

    def of_calls(self, calls: Iterable[Call]) -> float | None:
        each = [self.per_call.get(call.jump) for call in calls]
        return None if None in each or not each else sum(filter(None, each))


def _points(subject: Subject, length: int) -> list[Figure]:
    """Return the time that a chain of this length adds to a run, for each kind of key.

    Times from the kernel itself come before those from replay.
    """
    found = [
        figure
        for figure in subject.curves
        if (figure.row.test, figure.fields.length) == (COST_TEST, length) and not figure.is_count
    ]
    best = min(((each.row.source, each.row.prog_type) for each in found), default=None)
    return [each for each in found if (each.row.source, each.row.prog_type) == best]


def choose(subjects: Sequence[Subject], kernel: str | None, length: int | None) -> Prices | None:
    """Take prices from the kernel of a snapshot if that was measured, or else from the last."""
    length = min(length or USUAL_LENGTH, LIMIT)
    last_first = reversed(subjects)
    for subject in sorted(last_first, key=lambda each: each.facts.kernel != kernel):
        per_call, quotes = {}, []
        for point in (points := _points(subject, length)):
            # A site in a file gets whatever jump that kernel gives its kind of key.
            jump = point.jump if kernel else _JUMP_OF_KEY.get(point.fields.key, "")
            per_call[jump] = max(point.value, 0) / length
            caveat = f" ({point.caveat})" if point.caveat else ""
            quotes.append(f"{point.jump} {per_call[jump]:.2f} ns{caveat}")
        if points:
            source = figures.provenance(points[0].row.source, points[0].cpu)
            chain = f"a call in a chain of {length}"
            return Prices(f"{', '.join(quotes)} {chain}, on {subject.name}, {source}", per_call)
    return None
