# SPDX-License-Identifier: GPL-2.0
"""The page's section on running programs: each chain with its shares and misses."""

from collections.abc import Sequence

from tailcost.diagram import Arrow, Box, Diagram, Line, Node
from tailcost.profile import reader, text
from tailcost.profile.usage import Array, Chain, Stage, Usage
from tailcost.report.panels import Panel, Section, Table
from tailcost.results.subject import Subject


def _node(stage: Stage, chain: Chain) -> Node:
    if not stage.time.samples:
        return Node(stage.name, Box.UNREACHED, ("no sample",))
    share = stage.time.samples / chain.time.samples
    box = Box.PROGRAM if stage.is_callee else Box.ENTRY
    return Node(stage.name, box, (f"{share:.0%} of the time",), share)


def _diagram(chain: Chain, usage: Usage) -> Diagram:
    """An indirect site's arrow leads to its array, since samples do not tell which slot it took."""
    diagram = Diagram(chain.name, {stage: _node(stage, chain) for stage in chain.stages})
    for stage in chain.stages:
        for step in stage.leads_to:
            if isinstance(step, Array) and step not in diagram.nodes:
                diagram.nodes[step] = Node(f"{step.name}[…]", Box.SLOTS)
                diagram.arrows += [Arrow(step, held) for held in usage.slots[step]]
            if step in diagram.nodes:
                diagram.arrows.append(Arrow(stage, step))
    own = [miss for miss in usage.worst_misses if miss.site.stage in diagram.nodes]
    for miss in own[: text.MAX_ROWS]:
        diagram.nodes[miss] = Node(text.slot(miss), Box.SLOTS, (miss.why,))
        label = f"{text.count(miss)} missed"
        diagram.arrows.append(Arrow(miss.site.stage, miss, label, Line.WARNING))
    return diagram


def _chain_panel(chain: Chain, usage: Usage) -> Panel:
    if not chain.time.samples:
        caption = "No sample fell in it."
        return Panel(chain.name, caption, diagram=_diagram(chain, usage))
    return Panel(
        text.title(chain, usage),
        "Each program's share of the chain's time, with the helpers that it calls.",
        table=Table(*text.stage_table(chain)),
        notes=list(text.remarks(chain, usage)),
        diagram=_diagram(chain, usage),
    )


def section(subjects: Sequence[Subject]) -> Section:
    runs = [run for subject in subjects for run in subject.runs if reader.has_profile(run)]
    if not runs:
        return Section("profile", "", "")
    usage = reader.add_up(runs)
    panels = [
        Panel(
            "Misses" if usage.misses else "The profile",
            text.method(usage),
            table=Table(*text.miss_table(usage)) if usage.misses else None,
            answer=text.headline(usage),
            is_headline=True,
            notes=[*text.quiet_chains(usage), *text.miss_remarks(usage), *usage.notes],
        )
    ]
    missing = {miss.site.stage for miss in usage.misses.values()}
    shown = [c for c in usage.chains if c.time.samples or missing.intersection(c.stages)]
    panels += [_chain_panel(chain, usage) for chain in shown[: text.MAX_CHAINS]]
    about = "What tailcost profile sampled while these programs ran."
    return Section("profile", "Running programs", about, panels)
