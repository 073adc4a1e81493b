# SPDX-License-Identifier: GPL-2.0
"""Results files of every format, and the migrations from the older ones."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import DATA, SAMPLE, records, rows, tailcost
from tailcost import results
from tailcost.jit.listing import listing
from tailcost.results import format1, format2
from tailcost.results.case import Case
from tailcost.results.records import Samples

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


@pytest.mark.parametrize("name", ["1/5.10", "1/6.12", "1/xdp", "2/6.12", "3/6.12"])
def test_every_figure_is_as_its_release_showed_it(name):
    path = DATA / f"format-{name}.jsonl"
    shown = rows(tailcost("show", "--csv", path.name, cwd=path.parent).stdout)
    assert shown == rows(path.with_suffix(".csv").read_text())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("key", ["static", "dynamic"])
def test_one_kernel_has_the_same_code_in_every_format(version, key):
    old, new = (
        next(graph for graph in results.read_file(path)[0].graphs if graph.title == key)
        for path in (DATA / f"format-{version}/6.12.jsonl", SAMPLE)
    )
    assert listing(old) == listing(new)
    assert [(s.jump, s.start, s.miss) for s in old.sites] == [
        (s.jump, s.start, s.miss) for s in new.sites
    ]


def test_a_chain_of_format_1_is_a_graph():
    (run,) = results.read_file(DATA / "format-1/6.12.jsonl")
    stored = {r["case"] for r in records(run.path, "samples", source="replay")}
    for graph in run.graphs:
        assert graph.arrays[0].slots == {n: n for n in range(1, 34)}
        assert {graph.case_of(each).name for each in (*graph.entries, *graph.deltas)} <= stored


def test_the_migration_finds_what_the_suite_records(matrix, host):
    """Two readings of the same code: the suite's own in C, and Capstone's."""
    for graph in (g for run in results.read([matrix.results, host.results]) for g in run.graphs):
        again = format2.migrate_graph(graph)
        assert again.sites == graph.sites
        for ours, theirs in zip(graph.functions, again.functions, strict=True):
            assert ours.prologue_end == theirs.prologue_end
            assert tuple(r for r in ours.references if r.kind != "code") == theirs.references


def test_the_formats_are_compared_with_each_other(matrix):
    old, new = DATA / "format-1/6.12.jsonl", matrix.file("6.12", "on")
    # The old guest had the generic CPU, so its code may return in another way.
    changed = re.findall(
        r"(?m)^ [-+]  (\w.*?)  ", tailcost("jit", "-u", "--key=static", old, new).stdout
    )
    assert all(re.fullmatch(r"ret|int3|jmp \w+_return_thunk", line) for line in changed)
    found = rows(tailcost("compare", "--csv", "--budget=0.2", old, new, status=None).stdout)
    assert {row["case"] for row in found if row["source"] == "replay"} == {
        f"{key}/{name}" for key in ("static", "dynamic") for name in ("per_call", "per_call_4")
    }
