# SPDX-License-Identifier: GPL-2.0
"""--packets: a user's capture through the rulesets."""

import gzip
import random
import re
import struct
from ipaddress import IPv4Address

import pytest

from experiments import broken_build, figures, notes, outcomes
from support import OUTPUT, ROOT, TEST_PROGS, run, test_progs, vmtest

TEST = "tailcall_cost_merged"
ETHERNET, RAW, WIFI, LINUX_SLL, LINUX_SLL2 = 1, 101, 105, 113, 276


def frame(source="192.0.2.1", size=100):
    addresses = IPv4Address(source).packed + IPv4Address("198.51.100.1").packed
    ip = struct.pack("!BxH4xBB2x", 0x45, size - 14, 64, 6) + addresses
    tcp = struct.pack("!HH8xBB6x", 49152, 443, 0x50, 0x10)
    return (bytes(12) + b"\x08\x00" + ip + tcp).ljust(size, b"\0")


ARP = (bytes(12) + b"\x08\x06").ljust(42, b"\0")
HITS_RULE_0, HITS_RULE_300 = frame("100.64.0.9"), frame("100.65.44.9")
MIXED = [frame(), HITS_RULE_0, frame(size=1515), ARP, HITS_RULE_300, b"runt", frame(size=1514)]


def pcap(frames, link=ETHERNET, snaplen=262144, order="<", magic=0xA1B2C3D4):
    header = struct.pack(f"{order}IHH8xII", magic, 2, 4, snaplen, link)
    return header + b"".join(
        struct.pack(f"{order}8xII", len(f[:snaplen]), len(f)) + f[:snaplen] for f in frames
    )


def pcapng(frames, links=(ETHERNET,), snaplens=(262144,)):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [block(1, struct.pack("<H2xI", link, size)) for link in links for size in snaplens]
    return b"".join(blocks + [block(6, struct.pack("<12xII", len(f), len(f)) + f) for f in frames])


@pytest.fixture
def timed(tmp_path):
    def time(content, shape="20x1", name="my capture.pcap", status=0):
        (tmp_path / name).write_bytes(content)
        options = ["--packets", tmp_path / name, "--budget", "0.01", "--results", tmp_path / "r"]
        done = test_progs("-t", f"{TEST}/packets/{shape}", *options, status=status)
        return done.stderr if status else tmp_path / "r"

    return time


def test_packets_are_timed_or_counted_and_named(timed):
    results = timed(pcap(MIXED), "2x300")
    said = notes(results, TEST)
    assert "3 of the 7 packets in my capture.pcap are timed" in said
    assert "2 dropped by a rule: no. 2, 5\n" in said
    assert "1 too large (over 1514 bytes): no. 3\n" in said
    assert "1 not Ethernet: no. 6\n" in said
    assert "1 of the timed are not untagged IPv4" in said
    names = {re.sub("^pcap_[0-9a-f]{6}/", "", case) for case in figures(results, TEST)}
    assert names == {"2x300/chain", "2x300/merged", "2x300/per_call"}


def test_a_capture_is_known_by_its_frames_in_any_format(timed):
    forms = [pcap(MIXED), pcapng(MIXED), pcap(MIXED, order=">"), pcap(MIXED, magic=0xA1B23C4D)]
    cases = []
    for content in [*forms, pcap(MIXED, snaplen=54), gzip.compress(pcapng(MIXED))]:
        results = timed(content)
        assert "4 of the 7 packets" in notes(results, TEST)
        cases.append(set(figures(results, TEST)))
    assert all(each == cases[0] for each in cases)
    assert not cases[0] & set(figures(timed(pcap([frame()])), TEST))


REFRAMED = {
    LINUX_SLL: lambda f: struct.pack("!HHH8x", 0, 1, 6) + f[12:],
    LINUX_SLL2: lambda f: f[12:14] + struct.pack("!2xIHBB8x", 2, 1, 0, 6) + f[14:],
    RAW: lambda f: f[14:],
}


@pytest.mark.parametrize("link", REFRAMED)
def test_another_link_gives_the_frames_that_ethernet_would(timed, link):
    ipv6 = (bytes(12) + b"\x86\xdd\x60").ljust(80, b"\0")
    netlink = (bytes(12) + b"\x00\x10").ljust(80, b"\0")
    frames = [frame(), HITS_RULE_0, ipv6, frame(size=1514), frame(size=1515)]
    cases = set(figures(timed(pcap(frames)), TEST))
    results = timed(pcap([*map(REFRAMED[link], [*frames, netlink]), b""], link=link))
    assert set(figures(results, TEST)) == cases
    said = notes(results, TEST)
    assert "3 of the 7 packets" in said
    assert "made-up Ethernet header" in said
    assert "2 not Ethernet: no. 6, 7" in said


@pytest.mark.parametrize("option", ["--packets", "--copy"])
def test_a_guest_reads_a_capture(tmp_path, option):
    path = tmp_path / "my capture.pcap.gz"
    path.write_bytes(gzip.compress(pcap(MIXED)))
    command = ["./test_progs", "-t", f"{TEST}/packets/20x1"]
    command += ["--packets", path.name] if option == "--copy" else []
    vmtest("-k", "v5.10", "--accel=tcg", option, path, "-o", tmp_path, "--", *command)
    assert "4 of the 7 packets in my capture.pcap.gz are run" in notes(tmp_path, TEST)
    assert outcomes(tmp_path, TEST) == {"packets/20x1": "OK"}
    assert not figures(tmp_path, TEST)


def test_a_long_capture_says_what_it_leaves_out(timed):
    said = notes(timed(pcap([frame()] * 10007)), TEST)
    assert "10000 of the 10007 packets" in said
    assert "7 after the first 10000 usable: no. 10001, 10002, 10003, 10004, 10005, ..." in said


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (pcap([frame()] * 2, link=WIFI), "2 not Ethernet but IEEE802_11"),
        (pcap([frame()], snaplen=40), "1 captured without all their headers"),
        (pcap([HITS_RULE_0]), "1 dropped by a rule"),
    ],
    ids=["wifi", "no headers", "dropped"],
)
def test_with_nothing_to_time_there_is_no_figure(timed, content, why):
    results = timed(content, name="caf\udce9.pcap")
    assert why in notes(results, TEST)
    assert outcomes(results, TEST) == {"packets/20x1": "SKIP"}
    assert not figures(results, TEST)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap(MIXED)[:-1], "is cut off after 6 whole packets"),
        (pcapng(MIXED)[:-1], "is cut off after 6 whole packets"),
        (pcapng(MIXED, links=(ETHERNET, LINUX_SLL)), "unlike interfaces"),
        (pcapng(MIXED, snaplens=(100, 200)), "editcap -F pcap FILE"),
        (pcap([]), "holds no packets"),
        (gzip.compress(pcap(MIXED))[:-4], "cannot unpack"),
        (b"No.,Time,Source\n1,0.0,192.0.2.1\n", "is no pcap or pcapng capture"),
        (b"", "is no pcap or pcapng capture"),
    ],
    ids=["cut", "cut pcapng", "two links", "two lengths", "no packets", "cut gzip", "csv", "empty"],
)
def test_an_unusable_file_is_named_with_its_fault(timed, content, message):
    said = timed(content, status=3)
    assert message in said
    assert "my capture.pcap" in said


def test_a_pipe_will_do(tmp_path):
    (tmp_path / "c").write_bytes(pcapng(MIXED))
    script = 'cat "$1" | "$0" -t merged/packets/20x1 --budget 0.01 --packets -'
    assert (
        "4 of the 7 packets in stdin" in run("sh", "-c", script, TEST_PROGS, tmp_path / "c").stdout
    )


@pytest.mark.parametrize("link", REFRAMED)
def test_random_bytes_on_another_link_are_accounted_for(timed, link):
    rng = random.Random(link)
    frames = [rng.randbytes(rng.choice([rng.randrange(40), 1500, 1530])) for _ in range(300)]
    said = notes(timed(pcap(frames, link=link, snaplen=rng.choice([21, 2000]))), TEST)
    counts = re.findall(r"20x1: (\d+) of|not timed: (\d+)", said)
    assert sum(int(kept or omitted) for kept, omitted in counts) == len(frames)


def test_every_packet_of_a_random_capture_is_accounted_for(timed):
    rng = random.Random(1)
    for snaplen in (15, 60, 262144):
        sizes = [rng.choice([rng.randrange(80), rng.randrange(1500, 1530)]) for _ in range(300)]
        frames = [(frame()[: rng.randrange(54)] + rng.randbytes(size))[:size] for size in sizes]
        said = notes(timed(pcap(frames, snaplen=snaplen)), TEST)
        counts = re.findall(r"20x1: (\d+) of|not timed: (\d+)", said)
        assert sum(int(kept or omitted) for kept, omitted in counts) == len(frames)
        assert f" {sum(size > 1514 for size in sizes)} too large" in said


def test_a_capture_that_no_selected_test_reads_is_refused(tmp_path):
    done = test_progs("-a", "tailcall_limit", "--packets", tmp_path / "c", status=3)
    assert TEST in done.stderr


def test_a_binary_without_libpcap_says_so(tmp_path):
    static = ROOT / (OUTPUT or "build") / "test_progs-static"
    assert "static binary" in run(static, "--packets", tmp_path / "c", status=3).stderr
    assert "libpcap-dev" in run(broken_build(), "--packets", tmp_path / "c", status=3).stderr
