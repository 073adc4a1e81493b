# SPDX-License-Identifier: GPL-2.0
"""tailcall_object times the path that a packet really takes, or says that it cannot."""

import re

import pytest

from experiments import figures, median, notes
from objects import TEST, built, measure
from support import tailcost
from test_packets import frame, pcap


def tricky(*defines, options=()):
    return measure(*options, file=built("tricky", *defines))


def caveats(results):
    """Each stage's own, without the mark of a busy machine."""
    found = (f.get("caveat", "") for f in figures(results, TEST).values() if "stage" in f)
    return [re.sub(r"^slow machine(; )?", "", caveat) or None for caveat in found]


@pytest.mark.parametrize(
    "defines", [('TYPE="xdp.frags"',), ('TYPE="action"',), ('TYPE="xdp/own"',), ("OTHER_CHAIN",)]
)
def test_the_stubs_suit_the_entry(defines):
    assert "tricky: start > left: " in notes(tricky(*defines), TEST)


@pytest.mark.parametrize(
    ("kind", "size"),
    [("ARRAY", 9), ("ARRAY", 3_000_000), ("PERCPU_ARRAY", 70_000), ("HASH", 9), ("LRU_HASH", 999)],
)
def test_every_entry_of_a_map_is_put_back(kind, size):
    said = notes(tricky(f"STATE={kind}", f"SIZE={size}"), TEST)
    assert "start > left: " in said
    assert "maps put back" in said


@pytest.mark.parametrize("output", ["RING", "QUEUE"])
def test_what_a_run_outputs_is_taken_so_that_there_is_room(output):
    """A run that found no room would go another way, and the timing would then put maps back."""
    said = notes(tricky(output), TEST)
    assert "start > left: " in said
    assert "Run one at a time" in said


def test_a_map_is_kept_from_filling_up_or_is_named():
    counted = tricky("NEW_KEY=runs++")
    assert "maps put back" in notes(counted, TEST)
    assert caveats(counted) == [None, None]
    assert caveats(tricky("NEW_KEY=bpf_ktime_get_ns()")) == ["may fill up: flows", None]


def test_lookups_that_can_only_miss_are_named_on_their_stages_row():
    results = tricky("LOOKUPS")
    assert caveats(results) == ["can only miss here: bpf_fib_lookup; empty maps: routes", None]
    assert re.search(r"stage01/start .*empty maps: routes", tailcost("show", results).stdout)
    filled = tricky("LOOKUPS", options=["--put=routes:7=1"])
    assert caveats(filled) == ["can only miss here: bpf_fib_lookup", None]


@pytest.mark.parametrize(
    ("rounds", "words"),
    [(2, "makes 2 tail"), (27, "makes 27 tail"), (33, "makes 33 tail"), (34, "is cut off at")],
)
def test_a_loops_calls_are_counted(rounds, words):
    said = notes(tricky(f"ROUNDS={rounds}"), TEST)
    assert f"loops through again, and {words}" in said
    assert "MISS" not in said


@pytest.mark.parametrize("key", [999, 1000])
def test_a_miss_that_no_stub_sees_is_counted(key):
    assert "MISS: 1 of a run's tail calls fail" in notes(tricky(f"MISS={key}"), TEST)


def test_a_slow_stage_is_timed_in_short_batches():
    """In batches of a thousand, each would be preempted and repeated, for minutes."""
    results = tricky("TURNS=100000")
    assert "Run one at a time" in notes(results, TEST)
    assert median(figures(results, TEST)["tricky/stage01/start"]) > 10_000


def test_a_short_frame_is_left_out(tmp_path):
    (tmp_path / "c").write_bytes(pcap([frame(), frame()[:20], frame()]))
    said = notes(tricky(options=["--packets", tmp_path / "c"]), TEST)
    assert "not timed: 1 too short for the kernel to run: no. 2" in said
    assert "2 of 2 packets" in said
