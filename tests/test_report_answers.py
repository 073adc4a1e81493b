# SPDX-License-Identifier: GPL-2.0
"""The sentences of the report and of the terminal's summary say no more than the figures do."""

import re

import pytest

from pages import boxes, cost, drawn, figure, host_run, saved_rows, saved_text, texts
from support import SAMPLE, tailcost, write_records
from tailcost import results, summary
from tailcost.results import subject


def answers(tmp_path, *runs):
    path = write_records(tmp_path / "r", [record for run in runs for record in run])
    return [each.answers() for each in summary.costs(subject.group(results.read([path])))]


LOPSIDED = {"values": [9.5, 11, 66] * 3}
RANKINGS = {
    "apart": (
        [cost(5, 0.25), cost(9, 0.25)],
        "the least is 5.00 ±0.25 ns on k0; the most is 9.00 ±0.25 ns on k1",
    ),
    "overlapping": ([cost(5, 0.5), cost(5.75, 0.5)], "5.00 to 5.75 ns, a tie between k0 and k1"),
    "a tie for the least": (
        [cost(5, 0.5), cost(5.5, 0.5), cost(9, 0.25)],
        "the least is 5.00 to 5.50 ns, a tie between k0 and k1; the most is 9.00 ±0.25 ns on k2",
    ),
    "a long tail is no tie": (
        [cost(2, 0.5), cost(11, **LOPSIDED)],
        "the least is 2.00 ±0.50 ns on k0; the most is 11.00 [9.50, 66.00] ns on k1",
    ),
    "a caveat never wins": (
        [cost(1, 0.25, caveat="blind to IBRS"), cost(9, 0.25)],
        "9.00 ±0.25 ns on k1; not ranked: 1.00 ±0.25 ns (blind to IBRS) on k0",
    ),
    "nor does one sample": (
        [cost(1, values=[1]), cost(9, 0.25)],
        "9.00 ±0.25 ns on k1; not ranked: 1.00 ±? ns on k0",
    ),
}


@pytest.mark.parametrize(("costs", "sentence"), RANKINGS.values(), ids=RANKINGS)
def test_a_winner_stands_clear_of_the_rest(tmp_path, costs, sentence):
    runs = (host_run(f"k{number}", each) for number, each in enumerate(costs))
    assert answers(tmp_path, *runs) == [[f"Dynamic key, with retpolines: {sentence}."]]


def test_kernels_whose_mode_is_unknown_are_not_ranked(tmp_path):
    (found,) = answers(tmp_path, *(host_run(f"k{n}", cost(n, jump="unknown")) for n in (1, 9)))
    assert [sentence[-3:] for sentence in found] == ["k1.", "k9."]


def test_cpus_sources_and_modes_are_never_ranked_together(report, tmp_path):
    replay = {"type": "replay", "date": "", "cpu": "AMD EPYC", "cpu_family": "26", "cpu_model": "2"}
    runs = [
        *host_run("a", cost(20, 0.25), family="25"),
        *host_run("b", cost(25, 0.5)),
        *host_run("c", cost(25.5, 0.5)),
        *host_run("d", cost(4, 0.25, jump="plain")),
        *(*host_run("e"), replay, cost(3, 0.25, source="replay"), {"type": "end"}),
    ]
    page = report(write_records(tmp_path / "r", runs))
    assert [texts(each, "li") for each in page.locator(".findings").all()] == [
        ["Dynamic key, with retpolines: 20.00 ±0.25 ns on a."],
        [
            "Dynamic key, with retpolines: 25.00 to 25.50 ns, a tie between b and c.",
            "Dynamic key, without retpolines: 4.00 ±0.25 ns on d.",
        ],
        ["Dynamic key, with retpolines: 3.00 ±0.25 ns on e."],
    ]
    origins = [("native", "25"), ("native", "26"), ("replay", "26")]
    for place in ("header", "#cost"):
        text = page.inner_text(place)
        assert re.findall(r"(\w+) on AMD EPYC, family (\d+), model 2", text) == origins


def test_short_chains_are_ranked_too_and_kernels_go_by_short_names(report, tmp_path):
    def run(release, short, long):
        case = {"key": "dynamic", "metric": "per_call_4", "jump": "retpoline"}
        return host_run(release, figure("tailcall_cost", short, 0.25, **case), cost(long, 0.25))

    runs = [*run("6.1.0-50-amd64", 8, 9), *run("6.12.9-amd64", 2, 11)]
    page = report(write_records(tmp_path / "r", runs))
    assert [
        text.partition("retpolines: ")[2] or text for text in texts(page, ".length, .findings")
    ] == [
        "In a chain of 4:",
        "the least is 2.00 ±0.25 ns on 6.12; the most is 8.00 ±0.25 ns on 6.1.",
        "In a chain of 33:",
        "the least is 9.00 ±0.25 ns on 6.1; the most is 11.00 ±0.25 ns on 6.12.",
    ]


def test_merge_chain_or_call(report, tmp_path):
    added = {"tail_dynamic": 200, "bpf2bpf": 20, "freplace": 20.5, "merged": 2, "model_hashed": 1}
    ways = [
        figure("tailcall_dispatch", value, 0.5, variant=f"10/{way}", metric="added")
        for way, value in added.items()
    ]
    rulesets = [
        figure("tailcall_cost_merged", value, 2, variant=shape + form, metric=metric)
        for shape, per_call in (("20x1", 7), ("2x300", 1))
        for form, metric, value in (
            ("/chain", "", 99),
            ("/merged", "", 9),
            ("", "per_call", per_call),
        )
    ]
    slow = {"type": "note", "test": "tailcall_cost_merged", "text": "2x300: 3 loads were slow."}
    page = report(write_records(tmp_path / "r", host_run("k", *ways, *rulesets, slow)))
    assert texts(page, "#merged-2 .notes li") == ["On k: 3 loads were slow."]
    answer = page.inner_text("#dispatch .answer")
    assert answer.startswith("The cheapest way is merging into one program. Joining 10 programs")
    assert "200.00 ±0.50 ns by tail calls with a dynamic key" in answer
    assert "It is a tie between function calls and freplace." in answer
    assert answer in page.inner_text("header")
    plot = drawn(page.locator("#dispatch .plot"))
    assert texts(plot, ".ytick")[:2] == ["tail calls with a dynamic key", "function calls"]
    assert plot.locator(".xerror").count() == len(added)
    assert texts(page, "#merged .answer") == [
        "Merging is faster on k (chain less merged, ns a call: 7.00 [5.00, 9.00]).",
        "It is a tie on k (chain less merged, ns a call: 1.00 [-1.00, 3.00]).",
    ]
    plot = drawn(page.locator("#merged .plot").first)
    assert texts(plot, ".textpoint") == ["99.00", "9.00", "7.00"]
    assert texts(page.locator("#merged .legend").first, "label")[2] == "chain less merged, per call"


def test_more_throughput_is_faster(report, tmp_path):
    forms = (("/chain", "throughput", 3), ("/merged", "throughput", 2))
    figures = [
        figure("tailcall_traffic", value, variant=f"20x1{form}", metric=metric, unit="Gbit/s")
        for form, metric, value in (*forms, ("", "difference/throughput", 1))
    ]
    page = report(write_records(tmp_path / "r", host_run("k", *figures)))
    assert page.inner_text("#traffic .answer").startswith("The chain is faster on k")


def test_what_was_skipped_says_so_where_it_would_stand(report, tmp_path):
    def skip(test, reason):
        return {"type": "skip", "test": test, "reason": reason}

    run = host_run(
        "k",
        figure("tailcall_dispatch", 2, variant="10/merged", metric="added"),
        figure("tailcall_traffic", 310, variant="20x1/chain", metric="clock"),
        skip("tailcall_dispatch/freplace", "the kernel refuses it"),
        skip("tailcall_traffic/20x1/veth_poll", "no kprobes"),
        skip("tailcall_counters/cycles", "no PMU"),
    )
    page = report(write_records(tmp_path / "r", run))
    answer = page.inner_text("#dispatch .answer")
    assert "Not measured: freplace, since the kernel refuses it." in answer
    assert "Not measured: function calls." in answer
    assert "freplace (not measured)" in saved_text(page.locator("#dispatch figure"))
    assert "20x1/veth_poll was skipped on k: no kprobes." in page.inner_text("#traffic")
    assert texts(page, "#notes td:nth-child(2)") == [
        "the kernel refuses it",
        "no kprobes",
        "no PMU",
    ]


def stages(name, *values, **fields):
    metrics = [f"stage{n:02}/p{n}" for n in range(1, len(values) + 1)] + ["total"]
    return [
        figure("tailcall_object", value, 0.25, variant=name, metric=metric, **fields)
        for metric, value in zip(metrics, (*values, sum(values)), strict=True)
    ]


def test_the_slowest_stage_and_the_verdict_on_merging(report, tmp_path):
    verdict = "one against chain, with the same results: -4.00 ns, -40.0%: faster."
    notes = [
        {"type": "note", "test": "tailcall_object", "text": text}
        for text in ("chain: p1 > p2 > p3: XDP_TX", "one: p1: XDP_TX", verdict)
    ]
    figures = *stages("chain", 1, 6, 3), *stages("one", 6), *stages("chain/path2", 4, 4.25, 1)
    marked = stages("chain/path3", 1, 5, caveat="empty maps")
    page = report(write_records(tmp_path / "r", host_run("k", *figures, *marked, *notes)))
    answers = texts(page, "#objects .answer")
    assert answers[:3] == [
        verdict,
        "One run of chain takes 10.00 ±0.25 ns. "
        "The slowest stage is p2 (stage02): 6.00 ±0.25 ns, or 60% of the run.",
        "One run of one takes 6.00 ±0.25 ns.",
    ]
    assert "a tie between p2 (stage02) at 4.25 ±0.25 ns and p1 (stage01)" in answers[3]
    assert (
        "As measured, the slowest stage is p2 (stage02): 5.00 ±0.25 ns (empty maps)" in answers[4]
    )
    assert all(answer in page.inner_text("header") for answer in answers[:3])
    assert texts(page, "#objects-2 .notes li") == ["chain: p1 > p2 > p3: XDP_TX"]


def test_a_kernel_that_refuses_an_object_is_named_at_the_top(report, tmp_path):
    load = {"type": "load", "test": "tailcall_object", "object": "fw", "file": "fw.o"}
    site = {"program": "entry", "source": "", "jump": "retpoline"}
    runs = [
        *host_run("k1", load | {"refusal": "invalid stack", "sites": []}),
        *host_run("k2", load | {"refusal": "", "sites": [site, site]}),
    ]
    page = report(write_records(tmp_path / "r", runs))
    assert "fw is refused by k1. fw loads on k2." in page.inner_text("header")
    assert texts(page, "#loads td") == ["k1", "refused: invalid stack", "k2", "loaded: 2 retpoline"]


def point(length, **fields):
    case = {"case": f"static/len{length:02}", "length": length}
    return figure("tailcall_cost", 10 + length, key="static", **case, **fields)


def test_a_mark_travels_with_its_figure(report, tmp_path):
    why = {"type": "note", "test": "replay", "text": "shared core: another task ran beside it."}
    runs = [
        *host_run("a", *map(point, range(3)), point(3, caveat="shared core"), why),
        *host_run("b", *map(point, range(4))),
    ]
    page = report(write_records(tmp_path / "r", runs))
    line = "* shared core: static/len03/added, on a. Another task ran beside it."
    curves, bars = page.locator("#length figure"), page.locator("#kernels figure")
    for panel in (curves, bars):
        assert texts(panel, ".marks p") == [line]
        assert line in saved_text(panel)
        marked = [(row["kernel"], row["caveat"]) for row in saved_rows(panel) if row["caveat"]]
        assert marked == [("a", "shared core")]
    sizes = [round(box["width"]) for box in boxes(drawn(curves.locator(".plot")).locator(".point"))]
    assert [size > 5 for size in sizes] == [False] * 3 + [True] + [False] * 4
    assert texts(drawn(bars.locator(".plot")), ".textpoint") == ["3.00 *", "3.00"]
    assert "another task ran beside it" in page.inner_text("#notes figure:has-text('doubt')")

    bars.locator("[type=range]").fill("2")
    assert not texts(bars, ".marks p")
    assert "shared core" not in saved_text(bars)


def test_a_mark_on_the_empty_chain_is_on_all_that_is_added_to_it(report, tmp_path):
    run = host_run("a", point(0, caveat="slow machine; empty maps"), point(1), point(2))
    page = report(write_records(tmp_path / "r", run))
    assert page.inner_text("#kernels .marks").startswith(
        "* slow machine; empty maps: static/len02/added, on a. A fixed loop was slow"
    )
    page.click("header .doubts a")
    assert "slow machine: a fixed loop" in page.inner_text("#notes")


def test_counts_rank_kernels_and_ways_but_claim_nothing_about_speed(report, tmp_path):
    def counts(more):
        exact = {"spread": 0, "source": "insns", "unit": "insns"}
        forms = (("20x1/chain", "", 99), ("20x1/merged", "", 9), ("20x1", "per_call", 7))
        return [
            cost(20 + more, **exact),
            *(
                figure("tailcall_dispatch", value, variant=f"10/{way}", metric="added", **exact)
                for way, value in (("merged", 5), ("bpf2bpf", 50))
            ),
            *(figure("tailcall_cost_merged", n, variant=v, metric=m, **exact) for v, m, n in forms),
        ]

    path = write_records(tmp_path / "r", [*host_run("k0", *counts(0)), *host_run("k1", *counts(9))])
    page = " ".join(report(path).inner_text("body").split())
    terminal = " ".join(tailcost("show", "--summary", path).stdout.split())
    for text in (page, terminal):
        assert "the fewest is 20 insns on k0; the most is 29 insns on k1" in text
        assert not re.search("slower|faster|slowest|fastest|cheap", text)
    assert "The way with the fewest instructions is merging" in page
    assert "These are counts, which do not tell how long each way takes." in page


def test_the_terminal_gives_each_column_its_unit_and_source():
    lines = tailcost("show", "--summary", SAMPLE).stdout.splitlines()
    at = next(number for number, line in enumerate(lines) if line.startswith("kernel"))

    def ends(line, pattern):
        return [match.end() for match in re.finditer(pattern, line)]

    assert ends(lines[at], r"insns|per_call\w*") == ends(lines[at + 1], "QEMU|ns, replay")
    assert len(ends(lines[at + 1], "QEMU|ns, replay")) == 3
    title = " ".join(lines[:at]).partition("The cost of one tail call")[2]
    assert "ns" not in re.findall(r"\w+", title)
    cell = re.search(r"[\d.]+ ±[\d.]+", lines[at + 2])[0]
    assert f"{cell} ns in a chain of 33" in " ".join(lines[:at])


def test_the_summary_fits_a_mail(tmp_path):
    facts, *rest = host_run("6.12.117+deb13-cloud-amd64", cost(25))
    note = {"type": "note", "test": "replay", "text": "a long remark " * 20}
    path = write_records(tmp_path / "r", [facts | {"cpu": "A long name " * 12}, note, *rest])
    output = tailcost("show", "--summary", path).stdout
    assert max(map(len, output.splitlines())) <= 76
    assert note["text"] in " ".join(output.split())
