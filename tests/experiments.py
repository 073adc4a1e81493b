# SPDX-License-Identifier: GPL-2.0
"""For the tests of the experiments: one guest run, altered builds, and helpers as a library."""

import ctypes
import statistics
import tempfile
from functools import cache
from pathlib import Path

from support import copy_of_the_tree, edit, records, run, vmtest


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="tailcost-tests-")


def new_folder():
    """It lasts as long as the process, so that test modules can share what is in it."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


@cache
def guest_results():
    """The experiments on Debian's 6.12, which has kprobes, fentry and freplace."""
    folder = new_folder()
    tests = ["-t", "traffic,dispatch,spread,counters", "--counters", "cycles,task-clock"]
    vmtest("-k", "v6.12", "--accel", "tcg", "-o", folder, "--", "./test_progs", *tests)
    return folder


def outcomes(results, test):
    found = records(results, "outcome", test=test)
    return {record["subtest"]: record["status"] for record in found if record["subtest"]}


def figures(results, test):
    return {record["case"]: record for record in records(results, "samples", test=test)}


def notes(results, test):
    return "\n".join(record["text"] for record in records(results, "note", test=test))


def median(figure):
    return statistics.median(figure["values"])


def altered_build(edits, *arguments):
    """Make a copy of the suite with each (file, old, new) applied, and return its folder."""
    tree = copy_of_the_tree(new_folder())
    for name, old, new in edits:
        edit(tree / name, old, new)
    run("make", "-s", "-j4", "CFLAGS=-O0", *arguments, cwd=tree)
    return tree


@cache
def broken_build():
    """Each experiment with a fault that would make it look fast. It has no libpcap either."""
    edits = [
        ("progs/tailcall_dispatch.c", "if ((n) >= first)", "if ((n) >= first && (n) != 7)"),
        ("progs/tailcall_dispatch.c", "CHAIN_KEY(n, verdict)", "CHAIN_KEY(n, verdict & 2)"),
        ("progs/tailcall_spread.c", "LAST_SLOT + 1 - (length)", "LAST_SLOT - (length) / 2"),
        ("progs/tailcall_spread.c", "i < SPREAD_SLOW_READS", "i < 1"),
        ("progs/tailcall_traffic.c", "n, 1), SLOT_CHAIN + (n) + 1", "n, 1), SLOT_BALANCER"),
        # Errors that are the suite's own, and so no reason to skip.
        ("helpers/counter.c", "read(fd, reading, sizeof(*reading))", "read(fd, reading, 1)"),
        ("prog_tests/tailcall_dispatch.c", '"stub_%u"', '"absent_%u"'),
        ("progs/tailcall_traffic_probe.c", "if (bin < POLL_BINS)", "if (bin)"),
        # The sender is now in the network of rule 300, which only 2x300 has.
        ("helpers/traffic/veth_pair.h", "0xc612000", "0x64412c0"),
        ("helpers/traffic/iperf.c", 'CONNECT_MS "10000"', 'CONNECT_MS "200"'),
    ]
    return altered_build(edits, "PCAP_LIBS=") / "test_progs"


@cache
def library():
    path = new_folder() / "helpers.so"
    sources = [f"helpers/{name}.c" for name in ("counter", "distribution", "traffic/iperf")]
    run("cc", "-shared", "-fPIC", "-O2", "-o", path, *sources)
    return ctypes.CDLL(str(path))
