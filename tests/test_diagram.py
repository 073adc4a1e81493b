# SPDX-License-Identifier: GPL-2.0
"""Graphs of programs, as Graphviz really draws them."""

from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pages import AWKWARD
from tailcost import diagram
from tailcost.diagram import Arrow, Diagram, Line, Node
from tailcost.errors import printable


def of(*arrows):
    ends = (end for arrow in arrows for end in (arrow.tail, arrow.head))
    return Diagram("graph", {end: Node(str(end)) for end in ends}, list(arrows))


def drawn(graph, kind):
    """The lines of each node or edge, by its tooltip."""
    groups = ElementTree.fromstring(diagram.as_svg(graph)).iterfind(f".//g[@class='{kind}']")
    return {each[0].text: [line.text for line in each.iter("text")] for each in groups}


@settings(max_examples=15)
@given(st.text(st.sampled_from('\\"&<>;#amplNG|{}_é\x1b\n'), min_size=1, max_size=40))
@example(AWKWARD)
@example("\\N\\l&amp;&#60;\\")
def test_a_name_stays_text(name):
    lines = drawn(of(Arrow(name, "other", name)), "node")[printable(name)]
    assert "".join(lines) == printable(name)


def test_calls_of_a_program_that_many_call_stand_in_their_callers():
    graph = of(*(Arrow(n, "drop", "1") for n in range(9)), Arrow(0, "drop", "?", Line.WARNING))
    assert drawn(graph, "edge") == {"0 → drop": ["?"]}
    boxes = drawn(graph, "node")
    assert boxes.pop("drop") == ["drop", "← 9 programs"]
    assert boxes == {str(n): [str(n), "1 → drop"] for n in range(9)}
    assert diagram.as_dot([graph]).count("->") == 10


def test_neither_a_long_chain_nor_a_wide_fan_makes_a_wide_picture():
    for arrows in ((Arrow(n, n + 1) for n in range(33)), (Arrow("entry", n) for n in range(33))):
        assert int(ElementTree.fromstring(diagram.as_svg(of(*arrows))).get("width")) < 360


def test_weights_show_as_colour_and_thickness():
    graph = of(Arrow("a", "b", weight=1), Arrow("b", "c"))
    graph.nodes |= {"a": Node("a", weight=0.1), "b": Node("b", weight=0.8)}
    svg = ElementTree.fromstring(diagram.as_svg(graph))
    boxes = svg.iterfind(".//g[@class='node']/polygon")
    a, b, c = (float(each.get("fill-opacity", 0)) for each in boxes)
    assert b > a > c
    assert [each.get("stroke-width") for each in svg.iter("path")] == ["4", None]


def test_what_stops_a_picture_is_named(monkeypatch):
    with pytest.raises(diagram.NotDrawnError, match="301 boxes and 300 arrows"):
        diagram.as_svg(of(*(Arrow(n, n + 1) for n in range(300))))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(diagram.NotDrawnError, match="apt-get install graphviz"):
        diagram.as_svg(of(Arrow("a", "b")))
