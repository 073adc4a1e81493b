# SPDX-License-Identifier: GPL-2.0
"""Hops that are written by hand."""

import re

import pytest

from support import DATA, ROOT, rows, tailcost
from tailcost import results
from tailcost.jit import sketch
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
    output = tailcost("compare", TODAY, slow, "--budget=1", status=1).stdout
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
