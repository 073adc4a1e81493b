# SPDX-License-Identifier: GPL-2.0
"""tailcall_traffic: its figures, its proofs, and that it leaves nothing behind."""

import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from experiments import (
    altered_build,
    broken_build,
    figures,
    guest_results,
    library,
    median,
    notes,
    outcomes,
)
from support import TEST_PROGS, records, run, test_progs, vmtest

TEST = "tailcall_traffic"
SHAPES = {"20x1": 19, "2x300": 1}
INSTRUMENTS = ("throughput", "run_time", "clock", "veth_poll")
BPFTOOL = shutil.which("bpftool", path=os.environ["PATH"] + ":/usr/sbin:/sbin")


def host_state():
    interfaces = re.findall(r"(\S+):", Path("/proc/net/dev").read_text())
    stats = Path("/proc/sys/kernel/bpf_stats_enabled").read_text()
    return sorted(interfaces), sorted(Path("/run/netns").glob("*")), stats


@pytest.fixture(autouse=True)
def _host_is_unchanged():
    before = host_state()
    yield
    assert host_state() == before


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A shape each for two runs at once, which have the same addresses, port and device."""
    folder = tmp_path_factory.mktemp("traffic")

    def measure(shape):
        results = folder / f"{shape}.jsonl"
        test_progs("-t", f"{TEST}/{shape}", "--budget", "0.1", "--results", results)

    with ThreadPoolExecutor() as pool:
        list(pool.map(measure, SHAPES))
    return folder


def test_two_runs_at_once_give_every_figure_or_a_reason(host):
    found = figures(host, TEST)
    assert len(outcomes(host, TEST)) == len(SHAPES) * len(INSTRUMENTS)
    for subtest, status in outcomes(host, TEST).items():
        shape, what = subtest.split("/")
        if status == "SKIP":
            (skip,) = records(host, "skip", test=f"{TEST}/{subtest}")
            assert what == "veth_poll"
            assert re.search(r"kprobe \(.+\) and fentry \(.+\)", skip["reason"])
            assert not [case for case in found if what in case]
            continue
        for form in ("chain", "merged"):
            figure = found[f"{shape}/{form}/{what}"]
            assert figure["unit"] == ("Gbit/s" if what == "throughput" else "ns")
            assert min(figure["values"]) > 0


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("what", INSTRUMENTS[:3])
def test_the_verdict_is_that_of_a_sign_test(host, shape, what):
    found = figures(host, TEST)
    chain, merged = (found[f"{shape}/{form}/{what}"]["values"] for form in ("chain", "merged"))
    differences = [a - b for a, b in zip(chain, merged, strict=True)]
    assert found[f"{shape}/difference/{what}"]["values"] == pytest.approx(differences, abs=1e-5)
    if what != "throughput":
        per_call = [difference / SHAPES[shape] for difference in differences]
        assert found[f"{shape}/per_call/{what}"]["values"] == pytest.approx(per_call, abs=1e-5)

    losses = sum((difference < 0) == (what == "throughput") for difference in differences)
    verdict = "significantly " + ("slower" if 2 * losses > len(differences) else "faster")
    if binomtest(losses, len(differences)).pvalue > 0.05:
        verdict = "no significant difference"
    assert re.search(f"{shape} {what}, chain - merged: .*{verdict}", notes(host, TEST))


def test_the_two_clocks_agree(host):
    found = figures(host, TEST)
    for case in ("20x1/chain", "2x300/merged"):
        assert 1 / 3 < median(found[f"{case}/run_time"]) / median(found[f"{case}/clock"]) < 3


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def footprint(pid):
    """Once traffic flows: the iperf3s with their routes, and the programs' ids."""
    with suppress(OSError):
        stats = "".join(path.read_text() for path in Path("/proc").glob("[0-9]*/stat"))
        children = re.findall(rf"(?m)^(\d+) \(iperf3\) [RS] {pid} ", stats)
        if len(children) == 2:
            infos = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
            routes = {c: Path(f"/proc/{c}/net/route").read_text() for c in children}
            return routes, re.findall(r"prog_id:\s+(\d+)", infos)
    return None


def is_running(pid):
    with suppress(OSError):
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    return False


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_a_signal_leaves_nothing(how):
    command = [TEST_PROGS, "-t", f"{TEST}/20x1/run_time"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        routes, programs = wait_for(lambda: footprint(process.pid))
        for child in routes:  # a stopped iperf3 never ends by itself
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGSTOP)
        process.send_signal(how)
    assert process.returncode == -how

    # Each iperf3 had one route, to its peer, and so no way out.
    for table in routes.values():
        (route,) = [line.split() for line in table.splitlines()[1:]]
        assert (route[0], route[2], route[7]) == ("tailcost0", "00000000", "FCFFFFFF")
    wait_for(lambda: not any(map(is_running, routes)))
    # The veth holds the attached program, so that goes only when the namespace has.
    assert programs
    wait_for(
        lambda: not set(programs) & set(re.findall(r"(?m)^(\d+):", run(BPFTOOL, "prog").stdout))
    )


def test_without_iperf3_it_skips_and_names_it(tmp_path):
    output = test_progs("-a", TEST, env={"PATH": tmp_path}).stdout
    assert f"{TEST}:SKIP" in output
    assert "install the package iperf3" in output


@pytest.mark.parametrize(
    ("report", "message"),
    [
        ({"end": {"sum_received": {"bytes": 1e8, "bits_per_second": 9e9}}}, "went round"),
        ({"end": {}, "error": "unable to connect"}, "unable to connect"),
    ],
)
def test_what_iperf3_says_is_not_enough(tmp_path, report, message):
    fake = tmp_path / "iperf3"
    answer = f"[ $1 = -c ] && echo '{json.dumps(report)}' || echo iperf 3 is listening"
    fake.write_text(f"#!/bin/sh\n{answer}\n")
    fake.chmod(0o755)
    options = ["-t", f"{TEST}/20x1/throughput", "--results", tmp_path / "r"]
    assert message in test_progs(*options, env={"PATH": tmp_path}, status=1).stdout
    assert not figures(tmp_path / "r", TEST)


def test_a_skipped_ruleset_or_a_dropped_packet_gives_no_figure(tmp_path):
    selection = f"{TEST}/clock"
    output = run(broken_build(), "-t", selection, "--results", tmp_path / "r", status=1).stdout
    assert "chain, rule 1: the verdict is 2 and should be XDP_DROP" in output
    assert "a rule dropped traffic" in output
    assert outcomes(tmp_path / "r", TEST) == {"20x1/clock": "FAIL", "2x300/clock": "FAIL"}
    assert not figures(tmp_path / "r", TEST)


def test_an_unknown_probe_is_refused():
    assert "kprobe or fentry" in test_progs("--probe", "uprobe", status=3).stderr


def test_an_emulator_checks_every_instrument_and_reports_no_time():
    subtests = [f"{shape}/{what}" for shape in SHAPES for what in INSTRUMENTS]
    assert outcomes(guest_results(), TEST) == dict.fromkeys(subtests, "OK")
    assert "probed with kprobe" in notes(guest_results(), TEST)
    assert not figures(guest_results(), TEST)


# The guest's one CPU has nothing else to do, so all probes and stats there are the suite's.
PROBE_SCRIPT = """
set -e
mount -t debugfs none /sys/kernel/debug
probes() { cat /sys/kernel/debug/kprobes/list /sys/kernel/debug/tracing/enabled_functions; }
for kind in kprobe fentry; do
    ./believer -t traffic/20x1/veth_poll --probe $kind --results /tmp/killed > /dev/null &
    until probes | grep -q veth_poll && pidof iperf3 > /dev/null; do sleep 0.1; done
    kill -9 $!
    while probes | grep -q veth_poll || pidof iperf3 > /dev/null; do sleep 0.1; done
done
./believer -t traffic/20x1/veth_poll --probe fentry --budget 0.1
[ -z "$(probes)" ]
"""


@pytest.mark.slow
def test_probes_go_with_the_process_and_their_figures_add_up(tmp_path):
    """Only a guest is sure to have probes, so this binary takes the emulator's time for real."""
    edits = [
        ("helpers/arch/x86_cpu.c", '"TCGTCGTCGTCG"', '"none"'),
        ("prog_tests/tailcall_traffic.c", "(32UL << 20)", "(1UL << 20)"),
    ]
    believer = tmp_path / "believer"
    shutil.copy(altered_build(edits, "static") / "build/test_progs-static", believer)
    out = tmp_path / "out"
    vmtest("-k", "v6.1", "--copy", believer, "-o", out, "--", "sh", "-c", PROBE_SCRIPT)

    found = figures(out, TEST)
    assert "probed with fentry" in notes(out, TEST)
    for case in ("20x1/chain/veth_poll", "20x1/merged/veth_poll"):
        (histogram,) = records(out, "histogram", case=case)
        edges, counts, means = histogram["edges"], histogram["counts"], found[case]["values"]
        assert edges == [edges[0] << n for n in range(len(edges))]
        assert f"{case}: {sum(counts)} polls" in notes(out, TEST)
        least = sum(e * c for e, c in zip(edges[:-1], counts, strict=True)) / sum(counts)
        assert min(means) <= 2 * least
        assert least <= max(means)
        sides = re.search(rf"{case}: \d+ polls, (\d+) below 16 us and (\d+)", notes(out, TEST))
        below, above = map(int, sides.groups())
        assert below + above == sum(counts)
        bins = list(zip(edges[:-1], counts, strict=True))
        assert sum(n for edge, n in bins if edge < 8192) <= below
        assert sum(n for edge, n in bins if edge >= 16384) <= above
        for side, polls in {"below": below, "above": above}.items():
            assert (f"{case}/{side}_16us" in found) == (polls > 0)
            values = found[f"{case}/{side}_16us"]["values"] if polls else []
            assert all((value < 16000) == (side == "below") for value in values)


def parse(text):
    result, function = (ctypes.c_double * 2)(), library().iperf__parse
    function.restype = ctypes.c_bool
    return tuple(result) if function(text.encode(), result) else None


@given(st.integers(1, 2**50), st.floats(1, 1e12), st.sampled_from([None, "\t"]), st.text())
def test_the_receivers_figures_are_read(size, rate, indent, title):
    other = {"bytes": 7, "bits_per_second": 7}
    end = {"sum_sent": other, "sum_received": {"bytes": size, "bits_per_second": rate}, "x": other}
    report = {"start": {"title": title, "note": "sum_received"}, "end": end}
    text = json.dumps(report, indent=indent)
    assert parse(f"warning: something\n{text}") == (size, rate)
    assert parse(json.dumps(report | {"error": title})) is None
    for cut in range(0, len(text), 7):
        assert parse(text[:cut]) in (None, (size, rate))
    del end["sum_received"]["bytes"]
    assert parse(json.dumps(report)) is None
