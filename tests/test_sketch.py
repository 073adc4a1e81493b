# SPDX-License-Identifier: GPL-2.0
"""Hops that are written by hand."""

import os
import re

import pytest

from support import DATA, ROOT, rows, tailcost
from tailcost import results
from tailcost.errors import TailcostError
from tailcost.jit import assembler, sketch
from tailcost.jit.listing import listing

TODAY, FAST = ROOT / "examples/hop-6.12.s", ROOT / "examples/hop-fast-counter.s"
DYNAMIC = """
    mov rcx, [rsi + rdx * 8 + 272]
    mov rcx, [rcx + 48]
    add rcx, 12
    jmp rcx"""


def edited(folder, old, new):
    assert old in TODAY.read_text()
    path = folder / "my hop.s"
    path.write_text(TODAY.read_text().replace(old, new))
    return path


def code_of(path):
    return [function.code for function in sketch.read(path).graphs[0].functions]


def test_the_example_is_what_a_kernel_emits():
    """Debian builds with IBT and return thunks, which the example leaves out."""
    (run,) = results.read_file(DATA / "format-2/6.12.jsonl")
    real = next(graph for graph in run.graphs if graph.title == "static")
    theirs, ours = (
        [line.text for line in listing(graph) if "endbr" not in line.text]
        for graph in (real, sketch.read(TODAY).graphs[0])
    )
    end = ours.index("  leave")
    assert end > 20
    assert ours[:end] == theirs[:end]


def test_an_edit_gets_a_verdict(tmp_path):
    slow = edited(tmp_path, "jmp next", "pause; pause; jmp next")
    output = tailcost("compare", TODAY, slow, "--budget=1", "-v", status=1).stdout
    assert re.search(r"static/per_call_4 .*\] +slower", output)


def test_a_dynamic_key(tmp_path):
    found = rows(
        tailcost("replay", "--csv", "--budget=.2", edited(tmp_path, "jmp next", DYNAMIC)).stdout
    )
    assert {"dynamic/per_call", "dynamic/len33"} <= {row["case"] for row in found}


def test_a_slow_path_is_part_of_the_call():
    output = tailcost("jit", FAST).stdout
    assert re.search(r"nop5 +bypass", output)
    assert re.search(r"jmp \.L\d +slow path\nout:\n  mov eax, 1 +no call", output)


@pytest.mark.parametrize(
    ("old", "new"), [("qword ptr [", "qword ["), ("\n", "\r\n"), ("# SPDX", "\ufeff# SPDX")]
)
def test_other_spellings_give_the_same_code(tmp_path, old, new):
    assert code_of(edited(tmp_path, old, new)) == code_of(TODAY)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("jae out", "jae out, out", r"my hop.s:\d+: Error"),
        ("jae out", "jae uot", "uses uot"),
        ("tail_entry:", "", "needs the label tail_entry"),
        ("tail_entry:", ".nops position; tail_entry:", "at one offset"),
        ("leave", ".fill 1 << 30, 8", "does not assemble"),
        ("leave", "#" * 20_000, "larger than 16 KiB"),
        ("leave", "syscall", "system call"),
        ("cmp qword ptr [rax], 33", "cmp qword ptr [rax], 32", "wrong result"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_sketch_gets_no_time(tmp_path, old, new, words):
    done = tailcost("replay", edited(tmp_path, old, new), status=2)
    assert re.search(words, done.stderr)
    assert "per_call" not in done.stdout


@pytest.mark.parametrize(
    "reader",
    [
        '.include "FILE"',
        '.InCbIn "FILE"',
        '.macro get a, b\n.\\a\\b "FILE"\n.endm\nget inc, bin',
        '.irp part, lude\n.inc\\part "FILE"\n.endr',
        '.if position == 32\n.incbin "FILE"\n.endif',
        '.incbin "FILE.absent"',
        '.include "FILE.fifo"',
    ],
)
def test_a_sketch_reads_no_file(tmp_path, reader):
    (tmp_path / "private").write_text("swordfish\n")
    os.mkfifo(tmp_path / "private.fifo")
    path = edited(tmp_path, "\tret", "\tret\n" + reader.replace("FILE", str(tmp_path / "private")))
    with pytest.raises(TailcostError, match="reads another file") as refusal:
        sketch.read(path)
    assert "swordfish" not in str(refusal.value)


def test_macros_work(tmp_path):
    macro = ".macro drop reg\npop \\reg\n.endm\n.rept 2\ndrop rax\n.endr"
    assert code_of(edited(tmp_path, "pop rax\n\tpop rax", macro)) == code_of(TODAY)


def test_an_assembler_that_is_not_confined_gets_no_sketch(tmp_path, monkeypatch):
    (tmp_path / "confine.so").write_text("no library")
    monkeypatch.setattr(assembler.project, "binary", lambda name: tmp_path / name)
    with pytest.raises(TailcostError, match="cannot confine the assembler"):
        sketch.read(TODAY)


def test_the_positions_share_one_deadline(tmp_path, monkeypatch):
    """Each position takes a part of the limit, and all 33 several times as much."""
    monkeypatch.setattr(assembler, "TIME_LIMIT", 1)
    busy = ".rept 1000\n.rept 1000\n.set idle, 1\n.endr\n.endr\nleave"
    with pytest.raises(TailcostError, match="takes over 1 s"):
        sketch.read(edited(tmp_path, "leave", busy))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("tail_entry:", "tail_entry = 1 << 40", "needs the label"),
        ("tail_entry:", "tail_entry = . - 100", "needs the label"),
        ("tail_entry:", ".data; .byte 0; tail_entry: .text", "needs the label"),
        ("tail_entry:", ".comm tail_entry, 8", "needs the label"),
        ("\tret", "ret; .reloc . - 1, R_X86_64_PC32, next - 4", "uses next|does not assemble"),
        ("\tret", 'ret; .section .odd, "a", @0x6ffffff6; .long -1, -1, -1', "malformed|assemble"),
        ("\tret", "ret; .fill 20000", "bytes of code"),
        ("\tret", "ret; .data; .skip 1 << 32", "does not assemble"),
        ("\tret", '.rept 100000\n.warning "again"\n.endr', "again"),
        ("\tret", ".rept 1 << 30\nnop\n.endr", "does not assemble"),
        ("\tret", ".macro again\nagain\n.endm\nagain", "does not assemble"),
    ],
)
def test_a_hostile_sketch_gets_a_short_refusal(tmp_path, old, new, words):
    with pytest.raises(TailcostError, match=words) as refusal:
        sketch.read(edited(tmp_path, old, new))
    assert len(str(refusal.value)) < 1000
