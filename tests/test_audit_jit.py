# SPDX-License-Identifier: GPL-2.0
"""What tailcost audit says of a file, against what real kernels make of it. Nothing is run."""

import os
import re
import shutil

import pytest

import audit_programs
import audits
from support import offered_clangs, records, rows, run, tailcost, vmtest

SITES = audits.SAMPLES / "sites.c"


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return audits.build_hold(tmp_path_factory.mktemp("hold"))


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    source = f"""{audits.HEADER}
        int a_name_of_over_15_characters(void *), second(void *);
        PROG_ARRAY(jumps, 4) = {{ .values = {{ [1] = second }} }};
        const volatile __u32 configured = 1;
        HOP("tc", a_name_of_over_15_characters, jumps, configured)
        HOP("tc", second, jumps, 2)
    """
    return audits.build(tmp_path_factory.mktemp("chain") / "chain.o", source)


def snapshot_in_guest(hold, path, kernel):
    """Load an object in a guest. The snapshot comes back as the guest's output."""
    script = f"./hold {path.name} test_progs --snapshot /tmp/out && cat /tmp/out"
    text = vmtest("-k", kernel, "--copy", hold, "--copy", path, "--", "sh", "-c", script).stdout
    kept = "".join(f"{line}\n" for line in text.splitlines() if line.startswith('{"type"'))
    path.with_suffix(".jsonl").write_text(kept)
    return path.with_suffix(".jsonl")


def is_refusal(finding):
    return finding["severity"] == "error" and finding["rule"]


def check_generated(path, snapshot):
    result = audits.audit(path, status=None)
    assert not list(filter(is_refusal, result["findings"]))
    counts, wrong = audits.tally(result["sites"], audits.sites(snapshot))
    print(counts)
    assert not wrong
    assert min(counts["direct", "direct"], counts["indirect", "indirect"]) > counts.total() / 6


def check_samples(hold, path):
    counts, wrong = audits.tally(audits.sites(path), audits.sites(audits.snapshot(hold, path)))
    assert not wrong
    assert counts["direct", "direct"] + counts["indirect", "indirect"] > 0.95 * counts.total()


def test_generated_programs(hold, tmp_path):
    path = audits.build(tmp_path / "made.o", audit_programs.source(range(1000)))
    check_generated(path, audits.snapshot(hold, path))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["v6.12", "v7.3"])
def test_generated_programs_in_a_guest(hold, tmp_path, kernel):
    path = audits.build(tmp_path / "made.o", audit_programs.source(range(1000, 2000)))
    check_generated(path, snapshot_in_guest(hold, path, kernel))


def test_returns_and_checks_that_the_verifier_sees(hold, tmp_path):
    """A failed LD_ABS returns 0 from its function, and a bounds check is remembered."""
    source = f"""{audits.HEADER} PROG_ARRAY(jumps, 4);
        __u64 load_half(void *skb, __u64 offset) asm("llvm.bpf.load.half");
        static __noinline int three(struct __sk_buff *skb)
        {{ __u64 key = 3; skb->priority = load_half(skb, 12); barrier_var(key); return key; }}
        static __noinline int past(void *at, void *end)
        {{ __u64 key = 2; if (at > end) {{ key = 1; barrier_var(key); }} return key; }}
        HOP("tc", loads, jumps, three(ctx))
        SEC("tc") int checks(struct __sk_buff *skb)
        {{
            void *at = (void *)(long)skb->data + 14, *end = (void *)(long)skb->data_end;
            if (at > end)
                bpf_tail_call(skb, &jumps, past(at, end));
            return 0;
        }}"""
    path = audits.build(tmp_path / "hidden.o", source)
    counts, wrong = audits.tally(audits.sites(path), audits.sites(audits.snapshot(hold, path)))
    assert (counts.total(), wrong) == (2, [])


@pytest.mark.parametrize("cpu", ["v1", "v3"])
def test_c_samples(hold, tmp_path, cpu):
    check_samples(hold, audits.build(tmp_path / "sites.o", SITES, f"-mcpu={cpu}"))


@pytest.mark.slow
@pytest.mark.parametrize(("pick", "cpu"), [(0, "v2"), (-1, "v4")], ids=["oldest", "newest"])
def test_c_samples_by_other_compilers(hold, tmp_path, pick, cpu):
    clang = offered_clangs()[pick]
    assert shutil.which(clang), f"install the package {clang}"
    check_samples(hold, audits.build(tmp_path / "sites.o", SITES, f"-mcpu={cpu}", clang=clang))


@pytest.mark.parametrize("selector", ['"$@"', "a_name_of_over_15_characters", ""])
def test_loaded_programs(hold, chain, selector):
    script = f"./tailcost audit --csv --loaded {selector}"
    found = {row["program"]: row for row in rows(run(hold, chain, "sh", "-c", script, "sh").stdout)}
    first = found["a_name_of_over_15_characters"]
    assert (first["jump"], first["keys"], first["targets"]) == ("direct", "1", "second")
    assert found["second"]["slots"] == "2:empty"


def test_pins_and_interfaces(tmp_path):
    source = f"""{audits.HEADER} PROG_ARRAY(jumps, 1) = {{}}; PROG_ARRAY(fast, 1) = {{}};
        const volatile int unused = 1;
        HOP("tc", inward, jumps, 0) HOP("tc", outward, jumps, 0) HOP("xdp", early, fast, 0)"""
    path, pins = audits.build(tmp_path / "hooks.o", source), tmp_path / "pins"
    selected = {
        f"{pins}/all/inward": {"inward"},
        f"{pins}/maps/jumps": {"inward", "outward"},
        f"{pins}": {"inward", "outward", "early"},
        "near": {"inward", "early"},
        "far": {"outward"},
    }
    script = f"""set -e; PATH=$PATH:/usr/sbin; mkdir {pins}; mount -t bpf none {pins}
        bpftool prog loadall {path} {pins}/all pinmaps {pins}/maps
        ip link add near type veth peer name far
        ip link set near xdpgeneric pinned {pins}/all/early
        tc qdisc add dev near clsact; tc filter add dev near ingress bpf pinned {pins}/all/inward
        tc qdisc add dev far clsact; tc filter add dev far egress bpf pinned {pins}/all/outward
        n=0; for each; do {audits.STATIC_TEST_PROGS} --snapshot {tmp_path}/$((n+=1)) $each; done
        for each in lo absent {pins}/maps/*rodata {tmp_path}; do
            ! {audits.STATIC_TEST_PROGS} --snapshot {tmp_path}/none $each
        done"""
    said = run("unshare", "--mount", "--net", "sh", "-c", script, "sh", *selected).stderr
    for number, names in enumerate(selected.values(), 1):
        [graph] = records(tmp_path / str(number), "graph")
        assert {program["name"] for program in graph["programs"]} == names
    assert "lo has no XDP" in said
    assert "Interfaces: lo far near" in said
    assert "holds no pinned program" in said
    assert "not in a BPF file system" in said


def test_an_array_that_its_loader_left_behind(tmp_path):
    """The kernel empties it a moment after its last descriptor goes."""
    source = f"""{audits.HEADER} LEAF("xdp", leaf)
        PROG_ARRAY(jumps, 2) = {{ .values = {{ leaf, leaf }} }};
        HOP("xdp", spread, jumps, ((struct xdp_md *)ctx)->ingress_ifindex)"""
    path, pins = audits.build(tmp_path / "left.o", source), tmp_path / "pins"
    script = f"""mkdir {pins}; mount -t bpf none {pins}
        PATH=$PATH:/usr/sbin bpftool prog loadall {path} {pins}/all
        for try in $(seq 20); do
            ./tailcost audit --fail-on empty-slot --loaded {pins}/all/spread || exit
        done"""
    text = run("unshare", "--mount", "sh", "-c", script, status=1).stdout
    assert re.search(r"in spread \(id \d+\): jumps is empty.*\n.*last descriptor or pin", text)
    assert "xdp, attach type xdp: spread" in text


def test_a_snapshot_gets_the_prices_of_its_jumps(hold, chain, host):
    snapshot = audits.snapshot(hold, chain)
    assert records(snapshot, "graph", test="snapshot")
    result = audits.audit(snapshot, host.results)
    assert result["kernel"] == os.uname().release
    assert audits.kinds(result) == {("warning", "empty-slot")}
    assert result["longest_path"]["estimate_ns"] == result["sites"][0]["estimate_ns"] > 0


def test_what_loaded_cannot_read():
    assert "no loaded program is named" in tailcost("audit", "--loaded", "nil_", status=2).stderr
    dropped = ("setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin")
    assert "CAP_SYS_ADMIN" in run(*dropped, "./tailcost", "audit", "--loaded", status=2).stderr
