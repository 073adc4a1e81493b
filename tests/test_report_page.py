# SPDX-License-Identifier: GPL-2.0
"""What a reader can do with the report: reach any figure, link to it, save it, on any screen."""

import re
import struct

import pytest
from playwright.sync_api import expect

from pages import (
    AWKWARD,
    boxes,
    cost,
    drawn,
    expect_at_the_top,
    figure,
    host_run,
    on_a_phone,
    saved,
    saved_rows,
    saved_text,
    texts,
    traces,
)
from support import DATA, records, rows, tailcost, write_records

FORMULA = f"=1+1,{AWKWARD}"[:60]
STAGES = {"total": 30, "stage100/last": 4, "stage02/filter": 15, "stage01/parse": 11}
OWN = [
    *(figure("tailcall_object", v, variant="fw/path1", metric=m) for m, v in STAGES.items()),
    figure("tailcall_object", 2, variant="fw/path1", metric="tail_calls/estimate"),
    figure("tailcall_object", 8, variant="fw/path2", metric="total"),
    figure("tailcall_counters", 41, key="static", metric="per_call/cycles", unit="cycles"),
    figure("tailcall_traffic", 310, variant="20x1/chain", metric="clock"),
    figure("tailcall_traffic", 120, variant="20x1/merged", metric="clock"),
    figure("tailcall_novel", 7.5, variant="odd", metric="wobble", unit="furlongs"),
    figure("tailcall_novel", -2.5, variant="even", caveat="blind to IBRS"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two guests, a host with figures of every kind, and a host whose two runs disagree."""
    folder = tmp_path_factory.mktemp("report")
    facts, *rest = records(DATA / "format-2/6.12.jsonl")
    write_records(folder / "a.jsonl", [facts, *rest])
    write_records(folder / "b.jsonl", [facts | {"kernel": "6.13.0", "label": ""}, *rest])
    write_records(folder / "own.jsonl", host_run("7.0", *OWN))
    for number, value in enumerate((3.4, 6.3)):
        hops = (
            figure("tailcall_hops", value, variant="x", metric=f"per_call{n}") for n in ("", "_4")
        )
        write_records(folder / f"{number}.jsonl", host_run(FORMULA, cost(value), *hops))
    said = tailcost("report", "-o", folder / "page.html", folder).stderr
    assert re.search(r"wrote \S+page.html, [\d.]+ MB: a page on 4 kernels", said)
    return folder


@pytest.fixture
def opened(page, folder):
    page.goto((folder / "page.html").as_uri())
    return page


def test_every_figure_is_reachable(opened, folder):
    shown = set()
    for kernel in texts(opened, "#figures-choice option"):
        opened.select_option("#figures-choice", kernel)
        for test in texts(opened, "#figures-test option"):
            opened.select_option("#figures-test", test)
            for panel in opened.locator("#figures figure:visible").all():
                source = re.search("native|replay|insns", panel.inner_text())[0]
                shown |= {
                    (kernel.split()[0], test, source, c) for c in texts(panel, "td:first-child")
                }
    every = rows(tailcost("show", "--csv", folder).stdout)
    assert shown == {
        (row["kernel"].lstrip("'").split()[0], row["test"], row["source"], row["case"])
        for row in every
    }


def test_counters_the_clock_and_unknown_tests_are_plotted(opened):
    def read(plot):
        return [texts(drawn(plot), part) for part in (".ytick", ".textpoint", ".xtitle")]

    counters, clock = (opened.locator(f"#{name} .plot") for name in ("counters", "traffic"))
    assert read(counters) == [["static/per_call/cycles"], ["41.00"], ["cycles"]]
    assert read(clock) == [["7.0"], ["310.00", "120.00", ""], ["ns"]]
    assert list(map(read, opened.locator("#others .plot").all())) == [
        [["odd/wobble"], ["7.50"], ["furlongs"]],
        [["even"], ["-2.50 *"], ["ns"]],
    ]


def test_an_objects_stages_stand_in_order(opened):
    first, second = opened.locator("#objects figure").all()
    plot = drawn(first.locator(".plot"))
    assert texts(plot, ".ytick") == [
        "stage01: parse",
        "stage02: filter",
        "stage100: last",
        "total",
        "tail calls (estimate)",
    ]
    assert texts(plot, ".textpoint") == ["11.00", "15.00", "4.00", "30.00", "2.00"]
    assert plot.locator(".xerror").count() == 5
    assert re.search(r"total\s+30.00 \[29.90, 30.10\]\s+ns", first.inner_text())
    assert re.search(r"One run of fw/path2 takes 8.00 ±0.1\d ns", second.inner_text())


def test_hops_stand_beside_the_bare_one_and_unsteady_runs_say_so(opened):
    plot = opened.locator("#hops .plot:visible")
    assert texts(drawn(plot), ".ytick") == ["bare/static", "bare/dynamic", "subprog/dynamic"]
    opened.select_option("#hops-choice", FORMULA)
    assert set(texts(drawn(plot), ".textpoint")) - {""} == {"3.40 to 6.30 *"}
    assert re.match(r"\* unsteady: .* runs disagree", opened.inner_text("#hops .marks:visible"))
    assert "3.40 to 6.30 ns (unsteady)" in opened.inner_text("header")


def view(page):
    plot = page.locator("#length .plot").first
    return (
        page.input_value("#hops-choice"),
        page.inner_text("#hops figcaption:visible b"),
        page.inner_text("#jit-diff th >> nth=0"),
        page.inner_text("#length .slider >> nth=0"),
        [(name, trace["x"][-1]) for name, trace in traces(plot).items()],
    )


def test_the_url_holds_the_view(opened):
    first = view(opened)
    opened.select_option("#hops-choice", "6.13.0")
    second = view(opened)
    assert second[:2] == ("6.13.0", "tailcall_hops on 6.13.0")
    opened.select_option("#jit-key", "dynamic")
    opened.press("#length-1-series1", "Space")
    opened.press("#length-1-length", "ArrowLeft")
    opened.click("nav a:text('What was measured')")
    link, last = opened.url, view(opened)
    assert last[3:] == ("Longest chain shown: 32", [("6.13.0, with retpolines", 32)])

    opened.goto("about:blank")
    opened.go_back()
    assert view(opened) == last
    for _ in range(4):
        opened.go_back()
    opened.wait_for_function("() => document.getElementById('jit-key').value === 'static'")
    assert view(opened) == second

    opened.goto("about:blank")
    opened.goto(link)
    assert 0 <= opened.locator("#machines h2").bounding_box()["y"] < 900
    assert view(opened) == last
    opened.goto("about:blank")
    opened.goto(link.partition("#")[0] + "#gone?hops-choice=gone&length-1-length=gone")
    assert view(opened) == first


def test_back_and_forward_move_the_page(opened):
    opened.click("nav a:text('Kernels, with')")
    expect_at_the_top(opened, "#kernels")
    opened.go_back()
    expect_at_the_top(opened, "h1")
    opened.go_forward()
    expect_at_the_top(opened, "#kernels")

    opened.locator("#kernels-1-length").press("ArrowLeft")
    opened.click("nav a:text('Every figure')")
    expect_at_the_top(opened, "#figures")
    for _ in range(2):
        opened.go_back()
    expect_at_the_top(opened, "#kernels")
    assert opened.inner_text("#kernels-1 .slider").endswith("33")


def test_a_link_opens_the_plot_that_was_changed(opened):
    opened.locator("#length-2-length").fill("5")
    changed = opened.url
    opened.select_option("#hops-choice", "6.13.0")
    linked = opened.locator("#hops figure:visible a").evaluate("link => link.href")
    for url, place, caption in (
        (changed, "#length-2", "Longest chain shown: 5"),
        (linked, "#hops figure:not([hidden])", "tailcall_hops on 6.13.0"),
    ):
        opened.goto("about:blank")
        opened.goto(url)
        expect_at_the_top(opened, place)
        assert caption in opened.inner_text(place)


def test_all_moves_of_a_slider_are_one_step_back(opened):
    before = opened.evaluate("history.length")
    for _ in range(6):
        opened.press("#length-1-length", "ArrowLeft")
    assert opened.inner_text("#length-1 .slider").endswith("27")
    assert opened.evaluate("history.length") == before + 1
    opened.go_back()
    expect(opened.locator("#length-1 .slider")).to_contain_text("33")


def test_a_saved_image_can_be_posted_alone(opened):
    opened.emulate_media(color_scheme="dark")
    panel = opened.locator("#kernels figure").first
    panel.locator("[type=range]").fill("4")
    text = saved_text(panel)
    cpu = "replay on AMD EPYC (virtual), family 26, model 2"
    for part in ("BPF tail calls", "A static key", cpu, "chain: 4", "6.13.0", "with retpolines"):
        assert part in text
    assert struct.unpack(">4s12xI", saved(panel, "PNG")[:20]) == (b"\x89PNG", 2200)
    opened.select_option("#hops-choice", FORMULA)
    assert FORMULA in saved_text(opened.locator("#hops figure:visible"))


def test_the_csv_is_what_is_on_screen(opened):
    panel = opened.locator("#length figure").first
    panel.get_by_label("6.12").uncheck()
    panel.locator("[type=range]").fill("3")
    (line,) = traces(panel.locator(".plot")).values()
    found = saved_rows(panel)
    assert [row["case"] for row in found] == [f"static/len0{n}/added" for n in range(4)]
    assert [float(row["value"]) for row in found] == pytest.approx(line["y"], abs=1e-4)
    assert {(row["kernel"], row["source"], row["unit"], row["cpu"]) for row in found} == {
        ("6.13.0", "replay", "ns", "AMD EPYC (virtual), family 26, model 2")
    }
    (row,) = saved_rows(opened.locator("#cost figure", has_text="native on"))
    assert (row["kernel"], row["caveat"], row["most_run"]) == (f"'{FORMULA}", "unsteady", "6.3")
    assert saved_rows(opened.locator("#others figure").last)[0]["value"] == "-2.5"
    assert len(saved_rows(opened.locator("#machines figure"))) == 4

    beside_a_table = opened.locator("#traffic figure")
    beside_a_table.get_by_label("chain", exact=True).uncheck()
    assert [row["case"] for row in saved_rows(beside_a_table)] == ["20x1/merged/clock"]
    assert len(rows(saved(beside_a_table, "the table").decode())) == 2


def test_a_phone(page, folder):
    on_a_phone(page).goto((folder / "page.html").as_uri())
    panels = page.locator("figure:visible:has(.plot)").all()
    assert len(panels) > 10
    for panel in panels:
        area = drawn(panel.locator(".plot")).locator(".nsewdrag").bounding_box()
        assert area["width"] >= 240
        assert panel.locator(".legend").bounding_box()["y"] >= area["y"] + area["height"]
        legend = panel.locator(".legend")
        assert legend.evaluate("legend => legend.scrollHeight <= legend.clientHeight")
        assert boxes(panel.locator(".ytick text"))
    shown = page.locator(".ytick text, .textpoint text, .legend label, figure td")
    assert all(0 <= box["left"] <= box["right"] <= 390 for box in boxes(shown))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    number = page.locator("#traffic td", has_text="310.00")
    assert number.is_visible()
    assert "chain, ns" in number.evaluate("cell => getComputedStyle(cell, '::before').content")
    long_table = page.locator("#figures figure:visible").first
    assert long_table.locator("tr:visible").count() == 10
    long_table.get_by_role("button", name="Show all").click()
    assert long_table.locator("tr:visible").count() > 60


def test_tab_reaches_every_control_and_shows_where_it_is(opened):
    controls = opened.locator("a, button, select, input, .wide").filter(visible=True)
    opened.evaluate(
        """addEventListener("focusin", ({ target }) => {
             target.outline = getComputedStyle(target).outline;
           })"""
    )
    for _ in range(controls.count()):
        opened.keyboard.press("Tab")
    outlines = controls.evaluate_all("all => all.map(control => control.outline)")
    assert len(outlines) > 50
    assert all(outline and "solid" in outline and "3px" in outline for outline in outlines)


def test_dark_mode_follows_the_system(opened):
    plot = drawn(opened.locator("#kernels .plot").first)

    def brightness(element, name):
        colour = element.evaluate("(element, name) => getComputedStyle(element)[name]", name)
        return max(map(int, re.findall(r"\d+", colour)[:3]))

    for scheme, is_dark in (("dark", True), ("light", False)):
        opened.emulate_media(color_scheme=scheme)
        opened.evaluate("() => new Promise(requestAnimationFrame)")
        papers = (opened.locator("body"), plot.locator(".main-svg").first)
        inks = ((".ytick text", "fill"), (".textpoint text", "fill"), (".xerror", "stroke"))
        assert {brightness(paper, "backgroundColor") < 60 for paper in papers} == {is_dark}
        assert {brightness(plot.locator(s).first, name) > 200 for s, name in inks} == {is_dark}
