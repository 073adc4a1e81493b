# SPDX-License-Identifier: GPL-2.0
"""The migration from format 1."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import DATA, records, rows, tailcost
from tailcost import results
from tailcost.results import format1, subject
from tailcost.results.case import Case
from tailcost.results.records import Capture, Samples

WORDS = st.sampled_from(["static", "dynamic", "len04", "len4", "len123", "per_call", "added", ""])


@given(
    test=st.sampled_from([*format1.METRICS, "tailcall_cost", "mine"]),
    words=st.lists(WORDS | st.text(max_size=5), min_size=1, max_size=5),
)
def test_any_name_comes_back_unchanged(test, words):
    assert format1.parse_case(test, "tc", "/".join(words)).name == "/".join(words)


@pytest.mark.parametrize(
    ("test", "name", "fields"),
    [
        ("cost", "static/len05", {"key": "static", "length": 5}),
        ("cost", "dynamic/per_call_4", {"key": "dynamic", "metric": "per_call_4"}),
        ("cost_merged", "20x1/chain", {"variant": "20x1/chain"}),
        ("cost_merged", "pcap_1/20x1/per_call", {"variant": "pcap_1/20x1", "metric": "per_call"}),
        ("spread", "static/len33/p99", {"key": "static", "length": 33, "metric": "p99"}),
        ("traffic", "20x1/chain/throughput", {"variant": "20x1/chain", "metric": "throughput"}),
        ("dispatch", "10/merged/added", {"variant": "10/merged", "metric": "added"}),
    ],
)
def test_names_become_fields(test, name, fields):
    test = f"tailcall_{test}"
    assert format1.parse_case(test, "tc", name) == Case(test, "tc", **fields)


def test_the_migration_agrees_with_what_the_tests_write(host):
    for samples in results.read_file(host.results)[0].all(Samples):
        written = Case(
            samples.test,
            samples.prog_type,
            samples.variant,
            samples.key,
            samples.length,
            samples.metric,
        )
        assert written.name == samples.case
        assert format1.parse_case(samples.test, samples.prog_type, samples.case) == written


@pytest.mark.parametrize("name", ["5.10", "6.12", "xdp"])
def test_every_figure_is_as_the_release_showed_it(name):
    shown = rows(tailcost("show", "--csv", f"{name}.jsonl", cwd=DATA / "format-1").stdout)
    assert shown == rows((DATA / f"format-1/{name}.csv").read_text())


def test_a_capture_is_a_graph_and_back():
    (run,) = results.read_file(DATA / "format-1/6.12.jsonl")
    for capture, graph in zip(run.all(Capture), run.graphs, strict=True):
        assert Capture.of(graph) == capture
        assert graph.arrays[0].slots == {n: n for n in range(1, 34)}
        stored = {r["case"] for r in records(run.path, "samples", source="replay")}
        assert {graph.case_of(each).name for each in (*graph.entries, *graph.deltas)} <= stored


def test_scripts_get_captures_from_format_2(host):
    (found,) = subject.group(results.read([host.results]))
    assert {key: len(c.images) for key, c in found.captures.items()} == {
        "static": 34,
        "dynamic": 34,
    }


def test_the_formats_are_compared_with_each_other(matrix):
    old, new = DATA / "format-1/6.12.jsonl", matrix.file("6.12", "on")
    assert "static key, direct jump: no difference" in tailcost("jit", old, new).stdout
    found = rows(tailcost("compare", "--csv", "--budget=0.2", old, new, status=None).stdout)
    assert {row["case"] for row in found if row["source"] == "replay"} == {
        f"{key}/{name}" for key in ("static", "dynamic") for name in ("per_call", "per_call_4")
    }
