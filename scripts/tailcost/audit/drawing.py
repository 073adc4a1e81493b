# SPDX-License-Identifier: GPL-2.0
"""An audit as a graph of its programs, in which every site is part of an arrow."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from tailcost.audit import calls, text
from tailcost.audit.audits import Audit
from tailcost.audit.calls import Call
from tailcost.audit.findings import abridged
from tailcost.audit.prediction import DIRECT
from tailcost.diagram import Arrow, Box, Diagram, Line, Node

MISSES = {calls.EMPTY, calls.PAST_THE_END}


def _box(audit: Audit, program: int) -> Box:
    if program in audit.paths.unreached:
        return Box.UNREACHED
    return Box.ENTRY if program in audit.paths.entries else Box.PROGRAM


def _heads(audit: Audit, call: Call, diagram: Diagram) -> Iterator[tuple[Hashable, int | None]]:
    """Yield each node that a call may lead to, with the key. Add those that are no programs."""
    for slot in call.slots:
        if slot.program is not None:
            yield slot.program, slot.key
            continue
        name = f"{audit.unit.map_name(slot.array)}: {slot.state}"
        diagram.nodes.setdefault((slot.array, slot.state), Node(name, Box.SLOTS))
        yield (slot.array, slot.state), slot.key
    if not call.slots:
        state = calls.UNKNOWN if call.is_open else "nowhere"
        diagram.nodes.setdefault(state, Node(state, Box.SLOTS))
        yield state, None


def _label(keys: list[int | None], sites: int, jump: str) -> str:
    label = abridged(("?" if key is None else key for key in dict.fromkeys(keys)), " ")
    return label + (f" ×{sites}" if sites > 1 else "") + ("" if jump == DIRECT else f" ({jump})")


def of_audit(audit: Audit) -> Diagram:
    """Return the graph. The key of a program's node is the program's index.

    The sites of one program that make the same jump to the same place share an arrow.
    """
    unit = audit.unit
    diagram = Diagram(unit.name)
    held = {program for array in unit.graph.arrays for program in array.slots.values()}
    for program in sorted(held | {call.program for call in audit.calls}):
        diagram.nodes[program] = Node(text.program_label(unit, program), _box(audit, program))

    uses: dict[tuple[int, Hashable, str], list[tuple[int, int | None]]] = defaultdict(list)
    for site, call in enumerate(audit.calls):
        for head, key in _heads(audit, call, diagram):
            uses[call.program, head, call.jump].append((site, key))
    for (tail, head, jump), own in uses.items():
        label = _label([key for _, key in own], len({site for site, _ in own}), jump)
        misses = isinstance(head, tuple) and head[1] in MISSES
        line = Line.WARNING if misses or jump != DIRECT else Line.PLAIN
        diagram.arrows.append(Arrow(tail, head, label, line))
    for array in unit.graph.arrays:
        # Calls of a crowded array lead to one node for it, and that leads to its programs.
        if (crowded := (array.id, calls.FILLED)) in diagram.nodes:
            diagram.arrows += [Arrow(crowded, to, str(key)) for key, to in array.slots.items()]
    return diagram
