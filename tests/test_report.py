# SPDX-License-Identifier: GPL-2.0
"""tailcost report, opened in headless Chromium."""

import itertools
import shutil
import statistics

import pytest

from pages import AWKWARD, drawn, sections, traces
from support import (
    DATA,
    ROOT,
    SAMPLE,
    records,
    run,
    sample,
    tailcost,
    test_progs,
    write_records,
)


@pytest.fixture(scope="module")
def experiments(tmp_path_factory):
    path = tmp_path_factory.mktemp("experiments") / "host.jsonl"
    tests = "tailcall_spread,tailcall_dispatch/tail_*,tailcall_traffic/20x1/throughput"
    test_progs("-a", tests, "--budget", "0.1", "--results", path)
    return path


def added(path, key, length):
    chain, empty = (
        records(path, "samples", source="replay", case=f"{key}/len{n:02}")[0]["values"]
        for n in (length, 0)
    )
    return pytest.approx(statistics.median(a - b for a, b in zip(chain, empty, strict=True)))


def test_the_curves_show_the_samples(report, matrix):
    page = report(matrix.results)
    assert [name for name in sections(page) if name != "notes"] == [
        "cost",
        "length",
        "kernels",
        "hops",
        "merged",
        "jit",
        "figures",
        "machines",
    ]
    lines = traces(page.locator("#length .plot").nth(1))
    assert [name.split(".")[:2] for name in lines][::2] == [
        series.split(".") for series in ("5.10", "6.1", "6.12", "7.3")
    ]
    line = next(line for name, line in lines.items() if name.endswith(", with retpolines"))
    assert line["x"] == list(range(34))
    assert line["y"][20] == added(matrix.file("5.10", "on"), "dynamic", 20)
    assert line["error_y"]["array"][20] > 0
    assert "ns" in drawn(page.locator("#length .plot").first).locator(".ytitle").text_content()
    cpu = records(matrix.results, "replay")[0]["cpu"]
    assert f"replay on {cpu}" in page.locator("#length figcaption").first.inner_text()


def test_the_slider(report, matrix):
    plot = report(matrix.results).locator("#kernels .plot").nth(1)
    assert traces(plot)["with retpolines"]["x"][2] == added(
        matrix.file("6.12", "on"), "dynamic", 33
    )
    before = plot.locator(".point path").first.get_attribute("d")
    slider = plot.page.locator("#kernels .slider").nth(1)
    slider.locator("input").click(position={"x": 150, "y": 8})
    length = int(slider.inner_text().split()[-1])
    assert 1 < length < 20
    for name, mode in (("with retpolines", "on"), ("without retpolines", "off")):
        assert traces(plot)[name]["x"][2] == added(matrix.file("6.12", mode), "dynamic", length)
    assert plot.locator(".point path").first.get_attribute("d") != before


def test_the_mode_comes_from_the_code_and_not_the_label(report, matrix, tmp_path):
    facts, *rest = records(matrix.file("6.12", "off"))
    page = report(write_records(tmp_path / "r.jsonl", [facts | {"label": "retpoline on"}, *rest]))
    assert list(traces(page.locator("#kernels .plot").first)) == ["without retpolines"]


def test_the_diff_between_any_two(report, matrix, tmp_path):
    facts, *rest = sample()
    uncaptured = [facts | {"kernel": "9.0"}, *(r for r in rest if r["type"] != "graph")]
    page = report(matrix.results, write_records(tmp_path / "r.jsonl", uncaptured))
    page.select_option("#jit-b", index=8)
    assert "There is no code for 9.0" in page.inner_text("#jit-verdict")
    page.select_option("#jit-b", index=1)
    page.select_option("#jit-key", "dynamic")
    assert "plain jump" in page.inner_text("#jit-diff th >> nth=0")
    assert "__x86_indirect_thunk" in "".join(page.locator("#jit-diff .changed").all_inner_texts())
    page.select_option("#jit-a", index=4)
    assert "counter" in "".join(page.locator("#jit-diff .changed").all_inner_texts())


def test_sources_never_share_a_plot(report, host, matrix):
    page = report(host.results, matrix.file("6.12", "on"))
    captions = page.locator("#length figcaption").all_inner_texts()
    assert sum("native on" in text for text in captions) == 2
    assert sum("replay on" in text for text in captions) == 2
    assert [len(traces(plot)) for plot in page.locator("#length .plot").all()] == [1] * 4
    chain = records(host.results, "samples", case="20x1/chain")[0]["values"]
    native = page.locator("#merged figure", has_text="native on").first
    assert traces(native.locator(".plot"))["chain"]["x"] == [statistics.median(chain)]


def test_the_experiments(report, experiments, tmp_path):
    """A kernel that times traffic need not allow probes, so another histogram plays veth_poll's."""
    facts, *rest = records(experiments)
    histogram = records(experiments, "histogram", case="static/len33")[0]
    polls = histogram | {"test": "tailcall_traffic", "case": "20x1/chain/veth_poll"}
    other = write_records(tmp_path / "r.jsonl", [facts | {"label": "other"}, polls, *rest])
    page = report(experiments, other)
    assert sections(page) == [
        "dispatch",
        "traffic",
        "polls",
        "spread",
        "figures",
        "notes",
        "machines",
    ]
    assert drawn(page.locator("#traffic .plot")).locator(".xtitle").text_content() == "Gbit/s"
    (bars,) = traces(page.locator("#polls .plot")).values()
    assert sum(bars["y"]) == sum(histogram["counts"])
    whole = statistics.median(records(experiments, "samples", case="10/tail_static")[0]["values"])
    row = page.locator("#dispatch tr:visible", has_text="with a static key").last.inner_text()
    assert f"{1000 / whole:.2f} [" in row
    assert f"{whole:.2f} [" in row

    page.select_option("#spread-choice", index=1)
    assert all("other" in t for t in page.locator("#spread figcaption:visible").all_inner_texts())
    assert drawn(page.locator("#spread .plot:visible").first).locator(".point").count() > 20


def test_twenty_kernels_can_be_read(report, tmp_path):
    facts, *rest = sample()
    for minor in range(20):
        kernel = f"6.{minor}.117+deb13-cloud-amd64"
        write_records(tmp_path / f"{minor}.jsonl", [facts | {"kernel": kernel}, *rest])
    labels = drawn(report(tmp_path).locator("#kernels .plot").first).locator(".ytick text").all()
    assert [label.text_content().split(".")[1] for label in labels] == list(map(str, range(20)))
    boxes = [label.bounding_box() for label in labels]
    assert all(a["y"] + a["height"] <= b["y"] for a, b in itertools.pairwise(boxes))
    assert all(box["x"] >= 0 for box in boxes)


def test_names_stay_text(report, tmp_path):
    facts, *rest = sample()
    facts |= {"kernel": AWKWARD, "label": "", "origin": AWKWARD, "cpu": AWKWARD}
    note = {"type": "note", "test": AWKWARD, "text": AWKWARD}
    page = report(write_records(tmp_path / "r.jsonl", [facts, note, *rest]))
    assert page.locator("img").count() == 0
    drawn(page.locator("#kernels .plot").first)
    for place in (".findings", "#cost td", "#kernels .ytick", "#jit-diff th", "#machines td"):
        assert AWKWARD in page.locator(place).first.text_content()


def test_a_failed_run_says_so_first(report, tmp_path):
    failure = {"type": "outcome", "test": "tailcall_limit", "subtest": None, "status": "FAIL"}
    why = {"type": "failure", "test": "tailcall_limit", "subtest": "x", "text": "34 calls\nnot 33"}
    page = report(write_records(tmp_path / "r.jsonl", [sample()[0], why, failure, {"type": "end"}]))
    assert page.inner_text("header pre").splitlines() == ["34 calls", "not 33"]
    assert "tailcall_limit failed on 6.12" in page.inner_text("h1 + p")
    assert sections(page) == ["machines"]


def test_the_results_are_not_overwritten(tmp_path):
    path = shutil.copy(DATA / "format-1/xdp.jsonl", tmp_path)
    for source in (tmp_path, SAMPLE):
        assert "is not a report" in tailcost("report", "-o", path, source, status=2).stderr
    assert records(tmp_path, "run")


def test_a_report_that_cannot_be_written_leaves_the_last_one(tmp_path):
    last = "<!DOCTYPE html><title>The cost of BPF tail calls</title>"
    (tmp_path / "page").write_text(last)
    command = [ROOT / "tailcost", "report", "-o", tmp_path / "page", DATA / "format-1/xdp.jsonl"]
    assert "too large" in run("prlimit", "--fsize=500000", *command, status=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [last]
