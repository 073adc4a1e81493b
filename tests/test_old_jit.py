# SPDX-License-Identifier: GPL-2.0
"""JIT output from before 5.10, which Debian no longer has. It is assembled here, byte by byte."""

import re
import struct

import pytest

from support import rows, sample, tailcost, write_records
from tailcost import results

MAP = "48be" + struct.pack("<Q", 0xFFFF888003A41000).hex()
TEXT, STRIDE = 0xFFFFFFFFC0010000, 0x2000


def u32(number):
    return struct.pack("<i", number).hex()


def skip(opcode, *code):
    """A short conditional jump over the code that follows it."""
    return f"{opcode}{len(''.join(code)) // 2:02x}" + "".join(code)


def program_4_19(n):
    """The frame holds the registers and the counter above rbp, and the retpoline is inline."""
    prologue = "554889e54881ec280000004883ed2848895d004c896d084c8975104c897d18"
    prologue += "31c048894520"
    retpoline = "e807000000f3900faee8ebf948890424c3"
    jump = "488b4030" + f"4883c0{len(prologue) // 2:02x}" + retpoline
    slot = "83c001898524000000488b84d6d00000004885c0" + skip("74", jump)
    call = "89d2395624" + skip("76", "8b852400000083f820", skip("77", slot))
    epilogue = "488b5d004c8b6d084c8b75104c8b7d184883c528c9c3"
    return prologue + (MAP + "ba" + u32(n + 1) + call if n < 33 else "") + "b8" + u32(n) + epilogue


def program_5_9(n):
    """The callee keeps the caller's frame, and is entered by a direct jump past its prologue."""
    prologue = "0f1f440000554889e54881ec00000000534155415641576a00"
    head = prologue + MAP + "ba" + u32(n + 1) + "8b85dcffffff83f820770e83c0018985dcffffff"
    jump = "e9" + u32(STRIDE + len(prologue) // 2 - len(head) // 2 - 5)
    return (head + jump if n < 33 else prologue) + "b8" + u32(n) + "5b415f415e415d5bc9c3"


KERNELS = {"4.19": (program_4_19, "retpoline"), "5.9": (program_5_9, "direct")}


def file_of(tmp_path, name):
    program, jump = KERNELS[name]
    # 4.19 does not tell where a program is.
    addresses = [f"{TEXT + n * STRIDE:x}" if name != "4.19" else None for n in range(34)]
    capture = {"type": "jit", "test": "tailcall_cost", "key": "static", "prog_type": "tc"}
    capture |= {"jump": jump, "reason": None, "thunks": []}
    capture["images"] = [{"addr": addr, "code": program(n)} for n, addr in enumerate(addresses)]
    return write_records(
        tmp_path / name, [sample()[0] | {"kernel": name, "format": 1}, capture, {"type": "end"}]
    )


@pytest.mark.parametrize("name", KERNELS)
def test_it_is_replayed_and_its_jump_is_known(tmp_path, name):
    path = file_of(tmp_path, name)
    assert len(rows(tailcost("replay", "--csv", "--budget=0.1", path).stdout)) == 36
    (graph,) = results.read_file(path)[0].graphs
    assert [site.jump for site in graph.sites] == [KERNELS[name][1]] * 33


def test_its_jobs_and_the_diff(tmp_path):
    output = tailcost("jit", file_of(tmp_path, "4.19")).stdout
    for line in (
        r"mov qword \[rbp \+ 0x20\], rax +prologue\ntail_entry:\n  movabs rsi, <map> +arguments",
        r"cmp eax, 0x20 +counter",
        r"mov rax, qword \[rsi \+ rdx\*8 \+ 0xd0\] +lookup",
        r"pause +jump\n  lfence +jump",
    ):
        assert re.search(line, output)
    diff = tailcost("jit", "-u", tmp_path / "4.19", file_of(tmp_path, "5.9")).stdout
    assert "retpoline -> direct jump" in diff
    assert re.search(r"\+ +jmp next.tail_entry +jump", diff)
