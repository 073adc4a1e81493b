# SPDX-License-Identifier: GPL-2.0
"""The section on tailcall_dispatch: merge, chain, or use a function or freplace?"""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from tailcost import output, ranking
from tailcost.report import notes, panels, plots
from tailcost.report.panels import Origin, Panel, Section, Table, cell
from tailcost.results.figures import ByCase, Figure
from tailcost.results.subject import Subject

TEST = "tailcall_dispatch"
WAYS = {
    "merged": "merging into one program",
    "bpf2bpf": "function calls",
    "freplace": "freplace",
    "tail_static": "tail calls with a static key",
    "tail_dynamic": "tail calls with a dynamic key",
}
# No kernel offers these ways, so they are plotted but never named as the cheapest.
MODELS = {
    "model_indexed": "model of a chain call array",
    "model_hashed": "model of a chain call hash map",
}
NAMES = WAYS | MODELS | {"baseline": "the last program alone"}


def _count_and_way(figure: Figure) -> tuple[str, str]:
    """Split a variant, COUNT/WAY, into the number of programs and the name of the way."""
    count, _, way = figure.fields.variant.partition("/")
    return count.lstrip("0"), NAMES.get(way, way)


def _answer(count: str, added: ranking.Named) -> str:
    """Say which way of joining count programs adds the least, and what each adds."""
    ways = sorted(added.keys() - MODELS.values(), key=lambda way: (added[way].value, way))
    if not ways:
        return ""
    costs = ranking.listed([f"{ranking.quote(added[way])} by {way}" for way in ways], len(ways))
    facts = f"Joining {count} programs adds {costs}."
    best = "cheapest way"
    if added[ways[0]].is_count:
        best = "way with the fewest instructions"
        facts += " These are counts, which do not tell how long each way takes."
    if len(ways) == 1:
        return facts
    if not all(ranking.can_be_ranked(added[way]) for way in ways):
        return f"These figures are too unsure to name the {best}. {facts}"

    least = list(ranking.tied_with(added[ways[0]], {way: added[way] for way in ways}))
    tie = "a tie between " if len(least) > 1 else ""
    sentences = [f"The {best} is {tie}{ranking.listed(least, len(least))}.", facts]
    for a, b in itertools.pairwise(ways):
        if ranking.overlap(added[a], added[b]) and not {a, b} <= set(least):
            sentences.append(f"It is a tie between {a} and {b}.")
    return " ".join(sentences)


def _absent(subject: Subject, added: ranking.Named) -> str:
    """Name the ways that have no figure, since one of them might be the cheapest."""
    reasons = notes.skips(subject)
    found = (
        f" Not measured: {name}, since {reasons[f'{TEST}/{way}'].removesuffix('.')}."
        if f"{TEST}/{way}" in reasons
        else f" Not measured: {name}."
        for way, name in WAYS.items()
        if name not in added
    )
    return "".join(found)


def _rate(figure: Figure) -> str:
    """Turn the time of a run into Mpps. A count gives no rate."""
    if figure.row.unit != "ns" or figure.value <= 0:
        return "-"
    if figure.span and figure.span[0] > 0:
        return " to ".join(output.number(1000 / time) for time in reversed(figure.span))
    low, high = figure.interval or (0, 0)
    bounds = output.interval((1000 / high, 1000 / low) if low > 0 else None)
    return f"{output.number(1000 / figure.value)} {bounds}"


def _table(kernel: str, by_case: ByCase) -> Table:
    unit = panels.unit(by_case.values())
    added = {f.fields.variant: f for f in by_case.values() if f.fields.metric == "added"}
    rows = [
        [*_count_and_way(f), f.jump, _rate(f), cell(f), cell(added.get(f.fields.variant))]
        for f in by_case.values()
        if not f.fields.metric
    ]
    headings = ">programs", "joined by", "jump", ">Mpps", f">whole run, {unit}", f">added, {unit}"
    return Table(headings, rows, [panels.csv_row(kernel, figure) for figure in by_case.values()])


def _panel(subject: Subject, origin: Origin, by_case: ByCase) -> Panel:
    added: dict[str, dict[str, Figure]] = defaultdict(dict)
    for figure in by_case.values():
        if figure.fields.metric == "added":
            count, way = _count_and_way(figure)
            added[count][way] = figure
    plot, answer, kernel = None, "", subject.name
    if counts := sorted(added, key=lambda count: count.zfill(9)):
        measured = dict.fromkeys(way for own in added.values() for way in own)
        ways = [*measured, *(way for way in WAYS.values() if way not in measured)]
        groups = {f"{count} programs": list(map(added[count].get, ways)) for count in counts}
        axis = f"{panels.unit(by_case.values())} added to one program"
        labels = [way if way in measured else f"{way} (not measured)" for way in ways]
        plot = plots.bars(labels, groups, axis, kernel)
        answer = _answer(counts[-1], added[counts[-1]]) + _absent(subject, added[counts[-1]])
    title = f"{kernel}, {ranking.mode(subject)}"
    table = _table(kernel, by_case)
    return Panel(title, origin.caption, plot, table, kernel, answer=answer, is_headline=True)


def section(subjects: Sequence[Subject]) -> Section:
    return Section(
        "dispatch",
        "Merge, chain, or use a function or freplace?",
        "Several XDP programs pass a packet on, and the last one drops it. The plot shows what "
        "each way of joining them adds to that last program alone. The two models stand for the "
        "chain call map, which was proposed but never merged. A run has no driver in it, so no "
        "NIC would reach these rates.",
        [
            _panel(subject, origin, by_case)
            for subject in subjects
            for _, origin, by_case in panels.each_kernel([subject], TEST)
        ],
    )
