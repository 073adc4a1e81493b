# SPDX-License-Identifier: GPL-2.0
"""What a site may cost, from what tailcall_cost measured for the same kind of jump."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tailcost.audit.calls import Call
from tailcost.results import figures
from tailcost.results.case import COST_TEST, PER_CALL
from tailcost.results.figures import Figure
from tailcost.results.subject import Subject

_KEYS = {"direct": "static", "indirect": "dynamic"}


@dataclass(frozen=True)
class Prices:
    basis: str
    per_call: Sequence[Figure]  # of one kernel, source and program type
    by_key: bool  # a file's site gets whatever jump that kernel gives such a key

    def of_call(self, call: Call) -> float | None:
        for figure in self.per_call:
            if self.by_key and figure.fields.key == _KEYS.get(call.site.jump):
                return figure.value
            if not self.by_key and figure.jump == call.site.jump:
                return figure.value
        return None

    def of_calls(self, calls: Iterable[Call]) -> float | None:
        each = list(map(self.of_call, calls))
        return None if None in each or not each else sum(filter(None, each))


def _per_call(subject: Subject) -> list[Figure]:
    """Times only, and the kernel's own before replay's."""
    found = [
        figure
        for figure in subject.figures
        if (figure.row.test, figure.fields.metric) == (COST_TEST, PER_CALL) and not figure.is_count
    ]
    best = min(((each.row.source, each.row.prog_type) for each in found), default=None)
    return [each for each in found if (each.row.source, each.row.prog_type) == best]


def _price(figure: Figure) -> str:
    text = f"{figure.jump} {figure.value:.2f} ns"
    return f"{text} ({figure.caveat})" if figure.caveat else text


def choose(subjects: Sequence[Subject], kernel: str | None) -> Prices | None:
    """From the kernel that a snapshot was taken on, if it was measured, or else the last given."""
    by_fit = sorted(subjects, key=lambda each: each.facts.kernel == kernel)
    for subject in reversed(by_fit):
        if found := _per_call(subject):
            prices = ", ".join(map(_price, found))
            source = figures.provenance(found[0].row.source, found[0].cpu)
            basis = f"{prices} a call in a chain of 33, on {subject.name}, {source}"
            return Prices(basis, found, by_key=kernel is None)
    return None
