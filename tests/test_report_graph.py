# SPDX-License-Identifier: GPL-2.0
"""The graph of a large object in the report: whole, legible, and no trap for a finger."""

import itertools
import re
import struct
import sys

import pytest

from audits import HEADER, build
from pages import boxes, on_a_phone, saved, saved_text, texts
from support import ROOT, run, tailcost

STAGES = 28
SITES = 4 * STAGES - 2


def name(number):
    return f"tail_handle_nodeport_stage_{number}"


def source():
    """A tree of stages, as in a CNI. Each may drop at two sites, and the last leads anywhere."""

    def stage(n):
        keys = [key for key in (2 * n + 1, 2 * n + 2) if key < STAGES]
        calls = [f"bpf_tail_call_static(skb, &calls, {key});" for key in (STAGES, *keys, STAGES)]
        if n == 0:
            calls += ["bpf_tail_call_static(skb, &calls, 40);"] * (STAGES - 2)
        if n == STAGES - 1:
            calls.append("bpf_tail_call(skb, &policies, skb->mark);")
        return f'SEC("tc") int {name(n)}(struct __sk_buff *skb) {{ {" ".join(calls)} return 0; }}'

    slots = ", ".join(f"[{n}] = (void *){name(n)}" for n in range(1, STAGES))
    return f"""{HEADER}
        {"".join(f"int {name(n)}(struct __sk_buff *);" for n in range(STAGES))}
        LEAF("tc", drop_notify)
        PROG_ARRAY(calls, 64) = {{ .values = {{ {slots}, [{STAGES}] = drop_notify }} }};
        PROG_ARRAY(policies, 1024);
        {" ".join(map(stage, range(STAGES)))}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    tailcost("report", "-o", folder / "page.html", build(folder / "cni.o", source()))
    return folder


@pytest.fixture
def opened(page, folder):
    page.goto((folder / "page.html").as_uri())
    return page


def meet(a, b):
    return all(
        min(a[end], b[end]) - max(a[start], b[start]) > 2
        for start, end in (("left", "right"), ("top", "bottom"))
    )


def test_the_findings_come_first_and_every_site_is_drawn(opened):
    assert texts(opened, "figcaption b")[0].startswith("Findings")
    assert f"{SITES} tail calls" in opened.inner_text(".answer")
    assert "indirect tail call" in opened.inner_text("#audit-1 table")

    lines = texts(opened, ".graph text")
    labels = [*texts(opened, ".edge text"), *(line for line in lines if "→" in line)]
    assert sum(int(re.search(r"×(\d+)|$", label)[1] or 1) for label in labels) == SITES
    assert {"policies: unknown", "? (indirect)", "calls: empty", f"40 ×{STAGES - 2}"} <= set(lines)
    assert set(map(name, range(STAGES))) <= {"".join(pair) for pair in itertools.pairwise(lines)}
    placed = boxes(opened.locator(".graph .node polygon, .graph .edge text"))
    assert not any(meet(a, b) for a, b in itertools.combinations(placed, 2))


def test_a_click_on_a_program_leaves_its_own_arrows(opened):
    def clear_arrows():
        return opened.locator(".edge").evaluate_all(
            "all => all.filter(arrow => getComputedStyle(arrow).opacity === '1').length"
        )

    every = clear_arrows()
    box = opened.locator(".node", has=opened.locator("title", has_text=re.compile("stage_2$")))
    box.click()
    assert clear_arrows() == 3
    box.click()
    assert clear_arrows() == every > 3


def test_on_a_phone_it_is_legible_and_a_swipe_scrolls(browser, folder):
    page = on_a_phone(browser.new_page(has_touch=True, is_mobile=True))
    page.goto((folder / "page.html").as_uri() + "#audit-2")
    assert min(box["height"] for box in boxes(page.locator(".graph text"))) >= 11
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.get_by_text("Scroll sideways").is_visible()

    def swipe(across, down):
        for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
            finger = {"x": 300 + across * step, "y": 600 + down * step}
            touches = [] if kind == "touchEnd" else [finger]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})

    session = page.context.new_cdp_session(page)
    assert page.evaluate("!!document.elementFromPoint(300, 600).closest('.graph')")
    swipe(-25, 0)
    page.wait_for_function("() => document.querySelector('.graph').scrollLeft > 100")
    top = page.evaluate("scrollY")
    swipe(0, -25)
    page.wait_for_function("top => scrollY > top + 100", arg=top)
    page.close()


def test_it_is_saved_as_an_image_and_readable_in_the_dark(opened):
    opened.emulate_media(color_scheme="dark")
    inks = opened.locator(".graph text").evaluate_all(
        "all => all.map(text => getComputedStyle(text).fill)"
    )
    assert all(max(map(int, re.findall(r"\d+", ink))) > 170 for ink in inks)
    panel = opened.locator("#audit-2")
    assert re.search(r"The graph of \S+cni.o.*policies: unknown", saved_text(panel), re.DOTALL)
    signature, width = struct.unpack(">4s12xI", saved(panel, "PNG")[:20])
    assert (signature, width >= 2200) == (b"\x89PNG", True)


def test_without_graphviz_the_rest_of_the_page_is_written(folder, page):
    command = [sys.executable, "-m", "tailcost", "report", "-o", folder / "bare", folder / "cni.o"]
    said = run(*command, env={"PATH": "", "PYTHONPATH": ROOT / "scripts"}).stderr
    page.set_content((folder / "bare").read_text())
    for text in (said, page.inner_text("#audit-2")):
        assert "takes Graphviz. Install it: sudo apt-get install graphviz" in text
    assert "indirect tail call" in page.inner_text("#audit-1")
