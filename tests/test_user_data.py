# SPDX-License-Identifier: GPL-2.0
"""A user's packet and maps' contents stay out of results, logs and the cache."""

import threading

import pytest

from objects import built
from support import records, tailcost, test_progs, vmtest
from test_packets import frame, pcap
from test_reuse import MACHINE
from vmtest.guests.boot import boot
from vmtest.guests.guest import Guest
from vmtest.guests.initramfs import Job
from vmtest.kernels.resolve import resolve

PAYLOAD, VARIABLE = b"my password", bytes.fromhex("5ec2e7ed")
SET_VARIABLE = f"--set=runs=hex:{VARIABLE.hex()}"


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "mine.pcap").write_bytes(pcap([frame(size=60) + PAYLOAD]))
    return ["--object", built("stages"), "--packets", tmp_path / "mine.pcap", SET_VARIABLE]


def secrets_in(*paths):
    data = b"".join(path.read_bytes() for path in paths if path.is_file())
    return [secret for secret in (PAYLOAD, VARIABLE) if secret.hex().encode() in data]


def test_results_hold_them_only_on_request(inputs, tmp_path):
    options = ["-t", "tailcall_object", *inputs, "--budget=0.01", "--results", tmp_path / "r"]
    test_progs(*options)
    assert not secrets_in(tmp_path / "r")
    assert "--keep-data" in tailcost("replay", tmp_path / "r", status=2).stderr
    test_progs(*options, "--keep-data")
    assert secrets_in(tmp_path / "r") == [PAYLOAD, VARIABLE]


def test_a_guest_replays_them_and_saves_none(inputs, tmp_path):
    vmtest("-k", "v6.12", *inputs, "--accel=tcg", "-o", tmp_path / "out")
    assert records(tmp_path / "out", "samples", source="replay", test="tailcall_object")
    assert records(tmp_path / "out", "graph", user_data="withheld")
    assert not secrets_in(*(tmp_path / "out").iterdir())


def test_a_base_that_held_them_is_not_cached(tmp_path, monkeypatch):
    base = Guest(resolve("v5.10"), None, "base")
    monkeypatch.setenv("TAILCOST_CACHE", str(tmp_path))
    command = ["./test_progs", "-a", "tailcall_object", "--object=stages.bpf.o", SET_VARIABLE]
    job = Job(command, [built("stages")])
    result = boot(base, job, MACHINE, stream=False, stop=threading.Event())
    assert result.status == 0
    assert VARIABLE.hex().encode() in result.results
    assert not list(tmp_path.glob("boots/*"))
