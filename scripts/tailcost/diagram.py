# SPDX-License-Identifier: GPL-2.0
"""A graph of programs and their tail calls, as DOT and as an SVG picture that Graphviz lays out."""

import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from xml.etree import ElementTree

from tailcost.errors import TailcostError, printable

MAX_NODES, MAX_ARROWS = 300, 900
MAX_SECONDS = 20  # for one layout
MANY_CALLERS = 8  # arrows from more programs than this to one would hide the rest of a picture
LONGEST_LINE = 24  # letters of a name in a picture
GREY = "#595959"
LOOK = (
    "nodesep=0.2",
    "ranksep=0.2",
    'node [shape=box, fontname=Helvetica, fontsize=12, height=0.3, margin="0.08,0.05"]',
    f'edge [fontname=Helvetica, fontsize=12, arrowsize=0.7, color="{GREY}"]',
)


class Box(Enum):
    """What a node stands for. The values are Graphviz's attributes."""

    PROGRAM = "style=solid"
    ENTRY = "style=bold"
    UNREACHED = "style=dotted"
    SLOTS = "shape=plaintext"  # where a call leads to no known program


class Line(Enum):
    """What an arrow stands for. The values are Graphviz's attributes."""

    PLAIN = "style=solid"
    WARNING = "style=dashed, color=red, fontcolor=red"  # such as an indirect jump or a miss


@dataclass(frozen=True)
class Node:
    name: str
    box: Box = Box.PROGRAM
    notes: tuple[str, ...] = ()  # lines under the name
    weight: float = 0  # from 0 to 1: how strongly the box is coloured


@dataclass(frozen=True)
class Arrow:
    tail: Hashable
    head: Hashable
    label: str = ""
    line: Line = Line.PLAIN
    weight: float = 0  # from 0 to 1: how thick the line is


@dataclass
class Diagram:
    name: str
    nodes: dict[Hashable, Node] = field(default_factory=dict)  # by any key that the arrows use
    arrows: list[Arrow] = field(default_factory=list)


class NotDrawnError(TailcostError):
    """Why a diagram has no picture."""


def _quoted(*lines: str) -> str:
    """Quote a label, in which Graphviz would read escapes and entities."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines) + '"'


def _statements(
    diagram: Diagram, prefix: str, names: Mapping[Hashable, Sequence[str]]
) -> Iterator[str]:
    """Yield the DOT of the nodes and arrows. names has the lines of any name that is split."""
    ids = {key: f"{prefix}{number}" for number, key in enumerate(diagram.nodes)}
    for key, node in diagram.nodes.items():
        look = node.box.value
        if node.weight:
            look = re.sub(r"style=(\w+)", r'style="\1,filled"', look)
            look += f', fillcolor="#ff8000{round(min(node.weight, 1) * 160):02x}"'
        yield f"{ids[key]} [label={_quoted(*names.get(key, [node.name]), *node.notes)}, {look}]"
    for arrow in diagram.arrows:
        look = arrow.line.value + (f", penwidth={1 + 3 * arrow.weight:.1f}" if arrow.weight else "")
        yield f"{ids[arrow.tail]} -> {ids[arrow.head]} [label={_quoted(arrow.label)}, {look}]"


def as_dot(diagrams: Sequence[Diagram]) -> str:
    """Return one graph, with a cluster for each diagram and all of its arrows."""
    lines = ["digraph tail_calls {", *(f"\t{each}" for each in ("rankdir=LR", *LOOK))]
    for number, diagram in enumerate(diagrams):
        lines += [f"\tsubgraph cluster_{number} {{", f"\t\tlabel={_quoted(diagram.name)}"]
        lines += [*(f"\t\t{each}" for each in _statements(diagram, f"o{number}n", {})), "\t}"]
    return "\n".join([*lines, "}"])


def _folded(diagram: Diagram) -> Diagram:
    """Turn the plain arrows to a program that many call into a line in each caller's box.

    Nearly every program of Cilium calls one that reports a dropped packet.
    """
    pairs = {(arrow.tail, arrow.head) for arrow in diagram.arrows if arrow.line is Line.PLAIN}
    callers = Counter(head for _, head in pairs)
    folded = Diagram(diagram.name, dict(diagram.nodes))

    def note(key: Hashable, text: str) -> None:
        folded.nodes[key] = replace(folded.nodes[key], notes=(*folded.nodes[key].notes, text))

    for arrow in diagram.arrows:
        if arrow.line is Line.PLAIN and callers[arrow.head] > MANY_CALLERS:
            note(arrow.tail, f"{arrow.label} → {diagram.nodes[arrow.head].name}".strip())
        else:
            folded.arrows.append(arrow)
    for head, count in callers.items():
        if count > MANY_CALLERS:
            note(head, f"← {count} programs")
    return folded


def _split(name: str) -> list[str]:
    """Split a long name in two, at the gap between words that is nearest to its middle."""
    gaps = [found.end() for found in re.finditer("[_ ](?=.)", name)]
    if len(name) <= LONGEST_LINE or not gaps:
        return [name]
    at = min(gaps, key=lambda gap: abs(gap - len(name) / 2))
    return [name[:at], name[at:]]


def _lay_out(statements: Sequence[str]) -> ElementTree.Element:
    if not shutil.which("dot"):
        raise NotDrawnError("that takes Graphviz. Install it: sudo apt-get install graphviz")
    source = "\n".join(["digraph {", "bgcolor=transparent", *LOOK, *statements, "}"]).encode()
    try:
        done = subprocess.run(
            ["dot", "-Tsvg"], input=source, capture_output=True, timeout=MAX_SECONDS, check=True
        )
    except subprocess.TimeoutExpired:
        raise NotDrawnError(f"Graphviz found no layout within {MAX_SECONDS} s") from None
    except subprocess.CalledProcessError as error:
        raise NotDrawnError(f"Graphviz failed: {error.stderr.decode(errors='replace')}") from None
    return ElementTree.fromstring(done.stdout)


def _finish(svg: ElementTree.Element, diagram: Diagram) -> None:
    """Make Graphviz's SVG fit for a page, in which it may be one of several.

    Its ids go, its tooltips get whole names in place of ours for the nodes, and notes turn grey.
    """
    for element in svg.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.pop("id", None)
    for size in ("width", "height"):
        svg.set(size, svg.attrib[size].removesuffix("pt"))
    nodes = list(diagram.nodes.values())
    for group in svg.iter("g"):
        title = group[0]
        if group.get("class") not in {"node", "edge"}:
            title.text = printable(diagram.name)
            continue
        ends = re.findall(r"\d+", title.text or "")
        group.set("data-nodes", " ".join(ends))
        title.text = " → ".join(printable(nodes[int(end)].name) for end in ends)
        if len(ends) == 1 and (notes := nodes[int(ends[0])].notes):
            for text in group.findall("text")[-len(notes) :]:
                text.set("fill", GREY)


def as_svg(diagram: Diagram) -> str:
    """Return an <svg> element for an HTML page. It runs across or down, whichever is narrower."""
    diagram = _folded(diagram)
    if len(diagram.nodes) > MAX_NODES or len(diagram.arrows) > MAX_ARROWS:
        raise NotDrawnError(
            f"it has {len(diagram.nodes):,} boxes and {len(diagram.arrows):,} arrows, and the "
            f"limits are {MAX_NODES} and {MAX_ARROWS}"
        )
    names = {key: _split(node.name) for key, node in diagram.nodes.items()}
    statements = list(_statements(diagram, "n", names))
    layouts = [_lay_out([f"rankdir={direction}", *statements]) for direction in ("LR", "TB")]
    svg = min(layouts, key=lambda each: int(each.attrib["width"].removesuffix("pt")))
    _finish(svg, diagram)
    return ElementTree.tostring(svg, encoding="unicode")
