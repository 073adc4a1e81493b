# SPDX-License-Identifier: GPL-2.0
"""tailcost replay, with sound code and with code that it must not trust."""

import pytest

from captures import with_code, without_code
from support import DATA, rows, sample, tailcost, write_records
from tailcost import replay, results
from tailcost.replay import plan
from tailcost.replay.vet import BrokenError
from tailcost.results.records import Capture


def replayed(*paths, **options):
    return tailcost("replay", "--csv", "--budget=0.1", *paths, **options)


def test_every_length_of_both_keys(host):
    found = rows(replayed(host.results, DATA / "format-1/5.10.jsonl").stdout)
    assert len(found) == 2 * 2 * 36
    assert {(row["source"], row["unit"]) for row in found} == {("replay", "ns")}
    assert all(float(row["low"]) <= float(row["value"]) <= float(row["high"]) for row in found)


def test_xdp():
    assert {row["prog_type"] for row in rows(replayed(DATA / "format-1/xdp.jsonl").stdout)} == {
        "xdp"
    }


def test_a_stand_in_is_named(tmp_path):
    found = sample()
    for thunk in (thunk for record in found for thunk in record.get("thunks", [])):
        thunk["code"] = ""
    done = replayed(write_records(tmp_path / "r", found))
    assert "__x86_indirect_thunk_rcx could not be read, so a stand-in" in done.stderr
    assert "dynamic/per_call" in done.stdout
    assert not replayed(DATA / "format-1/6.12.jsonl").stderr


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("0f05", "holds a system call"),
        ("cd80", "holds a system call"),
        ("06", "do not decode"),
        ("eb01b80f050000", "middle of an instruction"),
        ("e900000040", "jumps outside its images"),
        ("ebfe", "does not end"),
        ("0f0b", "faults"),
        ("31c950c3", "faults"),
        ("b801000000c9c3", "did not get to the last program"),
        ("e800000040", "calls a helper"),
        ("6548ff042500100000", "per-CPU"),
        ("488b0d00100000", "kernel variable"),
        ("48be00000000008880ff48ff06", "kernel data"),
        ("0f30", "only in the kernel"),
    ],
)
def test_bad_code_gives_no_figure(tmp_path, code, words):
    done = replayed(with_code(tmp_path / "r", code), status=2)
    assert words in done.stderr
    assert {row["case"].split("/")[0] for row in rows(done.stdout)} == {"dynamic"}


def test_no_code(tmp_path):
    done = replayed(without_code(tmp_path / "r"), status=2)
    assert "withheld" in done.stderr
    assert not done.stdout


def test_the_sandbox_stops_what_the_checks_would_miss():
    chain, _ = plan.prepare(results.read_file(DATA / "format-1/6.12.jsonl")[0].all(Capture)[0])
    getpid = bytes.fromhex("b8270000000f05b821000000c3")
    chain.pieces[33].code[: len(getpid)] = getpid
    with pytest.raises(BrokenError, match="tried a system call"):
        replay._run([chain], [0], 0, 2)
