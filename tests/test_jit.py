# SPDX-License-Identifier: GPL-2.0
"""tailcost jit."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captures import with_code, without_code
from support import DATA, SAMPLE, tailcost
from tailcost.jit import x86
from tailcost.jit.listing import listing
from tailcost.results import format1, format2
from tailcost.results.graph import Code

OLD, NEW = DATA / "format-1/5.10.jsonl", SAMPLE


def test_labels_and_jobs():
    output = tailcost("jit", OLD).stdout
    for line in (
        r"push rbp +prologue\n.*\ntail_entry:\n  push rax +callee's prologue",
        r"movabs rsi, <map> +arguments",
        r"cmp dword \[rsi \+ 0x24\], edx +bounds check\n  jbe out +bounds check",
        r"mov dword \[rbp - 4\], eax +counter\n  nop5 +bypass",
        r"pop rax +unwind\n  jmp next.tail_entry +jump",
        r"jmp __x86_indirect_thunk_rcx +jump",
        r"__x86_indirect_thunk_rcx:\n  call",
    ):
        assert re.search(line, output)
    assert "0xffff" not in output


@pytest.mark.parametrize(
    ("options", "line"),
    [([], r"cmp eax, 0x20 +\| +cmp qword"), (["-u"], r"- +cmp eax, 0x20 +counter")],
)
def test_diff(options, line):
    assert re.search(line, tailcost("jit", *options, OLD, NEW).stdout)


def test_missing_captures_are_never_equal(tmp_path):
    path = without_code(tmp_path / "r")
    output = tailcost("jit", path, path, status=2).stdout
    assert "cannot compare" in output
    assert "no difference" not in output


def test_a_new_shape_is_shown_and_not_run(tmp_path):
    output = tailcost("jit", "-u", NEW, with_code(tmp_path / "r", "0f0506ebfe")).stdout
    assert re.search(r"\+ +syscall\n.*\+ +\.byte 0x06", output)
    assert "dynamic key, retpoline jump: no difference" in output


@given(st.binary(min_size=1, max_size=60))
def test_any_bytes_have_a_listing(data):
    images = [Code(f"ffffffffc000{n}000", data.hex()) for n in range(3)]
    insns = x86.decode(images[1])
    assert b"".join(insn.code for insn in insns) == data
    graph = format1.Chain("t", "static", "tc", "unknown", None, images, []).as_graph()
    assert len(listing(format2.migrate_graph(graph))) > len(insns)
