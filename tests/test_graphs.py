# SPDX-License-Identifier: GPL-2.0
"""A new test needs no Python, and a damaged graph gets a quick refusal."""

import copy
import json
import re
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import new_folder
from support import (
    DATA,
    SAMPLE,
    copy_of_the_tree,
    records,
    rows,
    run,
    sample,
    tailcost,
    vmtest,
    write_records,
)
from tailcost import results
from tailcost.errors import TailcostError
from tailcost.jit.listing import listing
from tailcost.replay import plan
from tailcost.replay.vet import CannotReplayError

FACTS, *REST = records(DATA / "format-2/6.12.jsonl")
GRAPH = next(r for r in REST if (r.get("variant"), r.get("key")) == ("subprog", "dynamic"))


@pytest.fixture(scope="module")
def tree():
    """With the files of tests/data/shapes."""
    tree = copy_of_the_tree(new_folder())
    shutil.copytree(DATA / "shapes", tree, dirs_exist_ok=True)
    run("make", "-s", "-j2", "CFLAGS=-O0", "all", "static", cwd=tree)
    return tree


def measured(tree, test, path):
    run(tree / "test_progs", "-a", test, "--budget=0.1", "--results", path)
    return path


def test_a_new_shape_is_captured_replayed_compared_and_plotted(tree, tmp_path):
    a, b = (measured(tree, "tailcall_mine", tmp_path / name) for name in "ab")
    cases = {
        f"marking/{key}/{n}" for key in ("static", "dynamic") for n in ("per_call", "per_call_4")
    }
    assert re.search(
        r"marking/static, direct jump(.*\n)+.*next.tail_entry", tailcost("jit", a).stdout
    )
    replayed = tailcost("replay", "--budget=0.1", a).stdout
    assert re.search(r"marking/static +direct +[\d.]+ ", replayed)
    found = rows(tailcost("compare", "--csv", "--budget=0.1", a, b, status=None).stdout)
    assert {row["case"] for row in found if row["source"] == "replay"} == cases

    tailcost("report", "-o", tmp_path / "page", a)
    section = (tmp_path / "page").read_text().partition('<section id="hops">')[2]
    plot = json.loads(re.search(r'application/json">(.*?)</script>', section)[1])
    assert plot["layout"]["yaxis"]["ticktext"] == ["marking/static", "marking/dynamic"]


@pytest.mark.parametrize("kernel", [None, "v5.10"])
def test_any_graph_is_replayed_or_refused_by_name(tree, tmp_path, kernel):
    """Only the right packet, slots, map values and global data give the tangle's result."""
    if kernel:
        binary = shutil.copy(tree / "build/test_progs-static", tmp_path / "mine")
        options = ["--accel=tcg", "--no-replay", "-o", tmp_path / "r", "--copy", binary]
        vmtest("-k", kernel, *options, "--", "./mine", "-a", "tailcall_tangle")
    else:
        measured(tree, "tailcall_tangle", tmp_path / "r")
    done = tailcost("replay", "--csv", "--budget=0.1", tmp_path / "r", status=2)
    assert [row["case"] for row in rows(done.stdout)] == ["start"]
    assert "helper not replayed: it calls a helper" in done.stderr
    assert "field not replayed: it uses a field of the context" in done.stderr

    graph = next(results.read([tmp_path / "r"])).graphs[0]
    assert [sorted(array.slots) for array in graph.arrays] == [[77], [5]]
    jumps = [
        (graph.programs[site.program].functions[site.function].name, site.jump == "direct")
        for site in graph.sites
    ]
    assert sorted(jumps) == [("by_table", False), ("start", True), ("start", True)]


def with_change(path, change, facts=FACTS, graph=GRAPH):
    graph = copy.deepcopy(graph)
    change(graph)
    return write_records(path, [facts, graph, {"type": "end"}])


def overwrite(graph, code):
    function = graph["programs"][1]["functions"][1]
    function["code"] = code + function["code"][len(code) :]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda g: g["arrays"][0]["slots"].update({"5": 99}), "a slot names program 99"),
        (lambda g: g["arrays"][0]["slots"].update({"500": 1}), "a slot lies past the end"),
        (lambda g: g["entries"][0].update(program=34), "an entry names program 34"),
        (lambda g: g["deltas"][0].update(a=3), "a delta names entry 3"),
        (lambda g: g["deltas"][0].update(divisor=0), "divisor"),
        (lambda g: g.update(programs=g["programs"][-1:] * 5000), "length <= 4096"),
        (lambda g: g["context"][0].update(offset=10**6), "offset"),
        (lambda g: g["arrays"][0].update(max_entries=2**32 - 1), "64 MiB"),
        (lambda g: g["arrays"][0]["slots"].pop("17"), "wrong result"),
        (lambda g: g["arrays"][0]["slots"].update({"32": 31}), "wrong result"),
        (lambda g: g["arrays"].clear(), "no array"),
        (lambda g: overwrite(g, "e90000004090909090"), "jumps outside"),
        (lambda g: overwrite(g, "ebfe9090"), "does not end"),
        pytest.param(lambda g: overwrite(g, "90" * (1 << 20)), "1 MiB", marks=pytest.mark.slow),
    ],
)
def test_a_damaged_graph_is_refused(tmp_path, change, words):
    done = tailcost("replay", "--csv", with_change(tmp_path / "r", change), status=2, timeout=60)
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert not done.stdout


def places(value, path=()):
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:2])
        if isinstance(value, list)
        else ()
    )
    yield from (
        place for key, child in children for place in ((*path, key), *places(child, (*path, key)))
    )


JUNK = st.none() | st.integers(-1, 2**33) | st.binary(max_size=40).map(bytes.hex) | st.just([])


@pytest.mark.parametrize(
    ("facts", "graph"), [(FACTS, GRAPH), (sample()[0], *records(SAMPLE, "graph", key="dynamic"))]
)
@given(data=st.data(), junk=JUNK)
def test_any_change_to_a_graph_is_taken_or_refused(tmp_path_factory, facts, graph, data, junk):
    *steps, last = data.draw(st.sampled_from(list(places(graph))))

    def change(parent):
        for key in steps:
            parent = parent[key]
        parent[last] = junk

    path = with_change(tmp_path_factory.getbasetemp() / "changed", change, facts, graph)
    start = time.process_time()
    try:
        (graph,) = results.read_file(path)[0].graphs
        assert listing(graph) or not graph.has_code
        assert bytes(plan.prepare(graph)[0])
    except (TailcostError, CannotReplayError) as error:
        assert str(error)
    assert time.process_time() - start < 10
