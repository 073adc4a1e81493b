# SPDX-License-Identifier: GPL-2.0
"""The suite's own reading of machine code, against Capstone's."""

import ctypes

import capstone
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import run, test_progs
from tailcost import results
from tailcost.jit import x86
from tailcost.results import format2
from test_old_jit import program_4_19, program_5_9

ENGINE = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)


@pytest.fixture(scope="module")
def length(tmp_path_factory):
    library = tmp_path_factory.mktemp("x86") / "x86.so"
    run("cc", "-shared", "-fPIC", "-o", library, "helpers/arch/x86_insn.c")
    function = ctypes.CDLL(library).x86_insn__decode
    return lambda code: function(code, len(code), ctypes.create_string_buffer(16))


def test_it_knows_all_that_the_jits_emit(length, matrix, host):
    runs = results.read([matrix.results, host.results])
    functions = [function for each in runs for graph in each.graphs for function in graph.functions]
    insns = {insn.code for function in functions for insn in x86.decode(function)}
    for old in (program_4_19, program_5_9):
        insns |= {bytes(insn.bytes) for insn in ENGINE.disasm(bytes.fromhex(old(1)), 0)}
    assert len(insns) > 1000
    for code in insns:
        assert (length(code + b"\xe9" * 8), length(code[:-1])) == (len(code), 0), code.hex()


@settings(max_examples=3000)
@given(st.sampled_from(["", "48", "66", "0f", "490f", "f048", "c4e2"]), st.binary(min_size=15))
def test_any_length_that_it_gives_is_right(length, start, rest):
    code = bytes.fromhex(start) + rest
    insn = next(ENGINE.disasm(code, 0), None)
    # Intel and AMD differ on a branch with an operand size prefix.
    if insn and not (0x66 in code[:4] and insn.mnemonic.startswith(("j", "call"))):
        assert length(code) in {0, insn.size}


def test_a_constant_is_no_jump(tmp_path):
    """Its bytes are those of pause; lfence, and of the load of a slot."""
    source = tmp_path / "decoy.c"
    source.write_text("""
        #include "progs/tailcall_common.h"
        PROG_ARRAY(slots, 2);
        SEC("tc") int last(struct __sk_buff *skb) { return 0; }
        SEC("tc") int first(struct __sk_buff *skb)
        {
            asm volatile("r0 = 0x11e8ae0f90f3 ll; r0 = 0x11d68c8b48 ll" ::: "r0");
            bpf_tail_call(skb, &slots, 1);
            return 1;
        }""")
    flags = ["-g", "-O2", "--target=bpf", "-I.", "-I/usr/include/x86_64-linux-gnu"]
    run("clang", *flags, "-c", source, "-o", tmp_path / "decoy.o")
    options = ["--object", tmp_path / "decoy.o", "--slot=slots:1=last", "--budget=0.1"]
    assert "stage01/first direct" in " ".join(
        test_progs("-t", "tailcall_object", *options).stdout.split()
    )


def test_the_return_is_the_one_that_capstone_reads(host):
    returns = test_progs("--print-return").stdout.strip()
    for graph in results.read_file(host.results)[0].graphs:
        assert graph.returns == returns == format2.migrate_graph(graph).returns != "unknown"
