# SPDX-License-Identifier: GPL-2.0
"""The sentences of the report and of the terminal's summary say no more than the figures do."""

import re

import pytest

from pages import cost, drawn, figure, host_run, texts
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
    page = report(write_records(tmp_path / "r", host_run("k", *ways, *rulesets)))
    answer = page.inner_text("#dispatch .answer")
    assert answer.startswith("The cheapest way is merging into one program. Joining 10 programs")
    assert "200.00 ±0.50 ns by tail calls with a dynamic key" in answer
    assert answer.endswith("It is a tie between function calls and freplace.")
    assert answer in page.inner_text("header")
    plot = drawn(page.locator("#dispatch .plot"))
    assert texts(plot, ".ytick")[:2] == ["tail calls with a dynamic key", "function calls"]
    assert plot.locator(".xerror").count() == len(added)
    assert texts(page, "#merged .answer") == ["Merging is faster on k.", "It is a tie on k."]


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
    assert "ns" not in re.findall(r"\w+", " ".join(lines[:at]))
    cell = re.search(r"[\d.]+ ±[\d.]+", lines[at + 2])[0]
    assert re.search(rf"Static key, with\w* retpolines: {cell} ns on", " ".join(lines))


def test_the_summary_fits_a_mail(tmp_path):
    facts, *rest = host_run("6.12.117+deb13-cloud-amd64", cost(25))
    note = {"type": "note", "test": "replay", "text": "a long remark " * 20}
    path = write_records(tmp_path / "r", [facts | {"cpu": "A long name " * 12}, note, *rest])
    output = tailcost("show", "--summary", path).stdout
    assert max(map(len, output.splitlines())) <= 76
    assert note["text"] in " ".join(output.split())
