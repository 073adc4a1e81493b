# SPDX-License-Identifier: GPL-2.0
"""A results file gives away neither kernel addresses nor the command line."""

import ctypes
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import audits
from support import records, run, vmtest
from tailcost import results
from tailcost.jit import x86

# Each way that the verifier or the JIT has to put an address into a program.
SOURCE = """
    #include "progs/tailcall_common.h"
    PROG_ARRAY(slots, 4);
    struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __uint(max_entries, 1);
             __type(key, __u32); __type(value, __u64); } counts SEC(".maps");
    __u64 total;
    static long step(__u32 i, void *ctx) { total += i; return 0; }
    static __attribute__((noinline)) int call(struct __sk_buff *skb)
    { bpf_tail_call(skb, &slots, skb->mark); return skb->len; }
    SEC("tc") int first(struct __sk_buff *skb)
    {
        __u32 zero = 0;
        __u64 *count = bpf_map_lookup_elem(&counts, &zero);

        if (count)
            *count += bpf_jiffies64() + bpf_get_smp_processor_id() + bpf_ktime_get_ns();
        total &= 0xffffff0000000000;
        bpf_loop(skb->len, step, 0, 0);
        return call(skb) + 1;
    }
"""
SCRIPT = """for harden in 0 2; do
    echo $harden > /proc/sys/net/core/bpf_jit_harden
    ./hold named.o test_progs --snapshot /tmp/$harden && cat /tmp/$harden
done"""
BASE, ROOM = 0xFFFFFFFFA0000000, 1 << 20
MASK = 0xFFFFFF0000000000  # the program's own


def numbers(function):
    """Those in the machine code and in the BPF that could be addresses."""
    insns = x86.decode(function)
    found = [insn.immediate for insn in insns if insn.immediate]
    found += [insn.memory.offset for insn in insns if insn.memory]
    for mov, xor, shift in zip(insns, insns[1:], insns[2:], strict=False):
        if (shift.mnemonic, shift.operands) == ("shl", "r10, 0x20") and mov.immediate:
            found.append((mov.immediate ^ xor.immediate) << 32)
    bpf = function.bpf_insns
    for first, second, third in zip(bpf, bpf[1:], bpf[2:], strict=False):
        if first.code == 0x18:
            found.append(second.imm << 32 | first.imm & 0xFFFFFFFF)
        elif (first.code, second.code, second.off) == (0xB7, 0xBF, -1):  # a per-CPU variable
            found.append(first.imm)
        elif (first.code, second.code, third.code) == (0xB7, 0xA7, 0x67) and first.imm:
            found.append((first.imm ^ second.imm) << 32)  # the upper half of a blinded constant
    return [number & x86.MASK for number in found]


@pytest.mark.parametrize("kernel", ["v6.12", "v7.3"])
def test_no_address_is_left_in_a_snapshot(tmp_path, kernel):
    named = audits.build(tmp_path / "named.o", SOURCE, "-I.")
    copies = ["--copy", audits.build_hold(tmp_path), "--copy", named]
    options = ["--append", "root=UUID=1234 password=hunter2 nosmt", "--accel=tcg"]
    lines = vmtest("-k", kernel, *copies, *options, "--", "sh", "-c", SCRIPT).stdout.splitlines()
    path = tmp_path / "snapshots.jsonl"
    path.write_text("".join(f"{line}\n" for line in lines if line.startswith('{"type"')))
    assert not re.search("hunter2|UUID", path.read_text())
    assert all("nosmt" in facts["cmdline"].split() for facts in records(path, "run"))

    plain, blinded = (each.graphs[0] for each in results.read_file(path))
    kinds = {each.kind for function in plain.functions for each in function.references}
    assert kinds == {"map", "value", "code", "data"}
    for graph in (plain, blinded):
        assert graph.has_code
        assert [bool(site.end) for site in graph.sites] == [True]
        assert all(each.start - BASE in range(ROOM) for each in (*graph.functions, *graph.thunks))
    high = {n for function in plain.functions for n in numbers(function) if n >> 56 == 0xFF}
    assert {n for n in high if n - BASE not in range(ROOM) and -n & x86.MASK > 1024} == {MASK}
    # Blinding makes every 32-bit number random, so only the upper halves can be judged.
    halves = {n >> 32 for function in blinded.functions for n in numbers(function)}
    assert {n for n in halves if n >> 24 == 0xFF} == {MASK >> 32, 0xFFFFFFFF}
    assert any(each.kind == "blinded" for f in blinded.functions for each in f.references)


def test_the_hosts_results_name_no_page_of_its_kernel(host):
    for graph in records(host.results, "graph"):
        addresses = re.findall(r'"(?:addr|target)": "(\w+)"', json.dumps(graph))
        assert addresses
        assert all(int(each, 16) - BASE in range(ROOM) for each in addresses)


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    library = tmp_path_factory.mktemp("options") / "options.so"
    run("cc", "-shared", "-fPIC", "-o", library, "helpers/boot_options.c")
    function = ctypes.CDLL(library).boot_options__filter

    def filtered(cmdline):
        buffer = ctypes.create_string_buffer(cmdline.encode())
        checksum = function(buffer)
        return buffer.value.decode(), checksum

    return filtered


KEPT = [
    *("spectre_v2=off", "spectre_v2=ibrs", "nospectre_v2", "retbleed=stuff,force"),
    *("spec_rstack_overflow=off", "indirect-target-selection=force", "mitigations=auto,nosmt"),
    "sysctl.net/core/bpf_jit_harden=2",
]
PRIVATE = ["root=/dev/sda1", "ip=10.0.0.7", 'key="a mitigations=off b"', "é=1", "x" * 99]


@given(st.lists(st.sampled_from([*KEPT, *PRIVATE])), st.sampled_from([" ", "  ", "\t"]))
def test_options_that_bear_on_figures_are_kept_in_order(kept, options, space):
    text, checksum = kept(space.join([*options, "--", "nosmt"]))
    assert text.split() == [each for each in options if each in KEPT]
    assert bool(checksum) == any(each in PRIVATE for each in options)


def test_an_unknown_option_sets_two_boots_apart_and_their_names_do_not(kept):
    assert kept("mine=1") != kept("mine=0")
    assert kept("BOOT_IMAGE=/a mine=1 tailcost.boot=1") == kept("BOOT_IMAGE=/b mine=1")
