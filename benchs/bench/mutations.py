# SPDX-License-Identifier: GPL-2.0
"""Small edits to the x86 JIT, each with the verdict that it deserves."""

import difflib
import re
from dataclasses import dataclass
from typing import Literal

from tailcost.errors import TailcostError
from vmtest.kernels.source import JIT

Kind = Literal["broken", "slower", "harmless"]
Edit = tuple[str, str, str]  # in this function, replace the first of this text with that


@dataclass(frozen=True)
class Mutant:
    kind: Kind
    name: str
    edits: tuple[Edit, ...]
    series: str = "6.12"
    row: str = ""  # that a slower one must be blamed for

    def diff(self, original: str) -> str:
        text = original
        for function, old, new in self.edits:
            found = re.search(rf"(?ms)^\w[^\n(]*\b{function}\([^;{{]*\{{$.*?^\}}", text)
            if not found or old not in found[0]:
                raise TailcostError(f"{self.name}: {function}() no longer holds {old!r}.")
            text = text[: found.start()] + found[0].replace(old, new, 1) + text[found.end() :]
        a, b = (side.splitlines(keepends=True) for side in (original, text))
        return "".join(difflib.unified_diff(a, b, f"a/{JIT}", f"b/{JIT}"))


def broken(name: str, *edits: Edit, series: str = "6.12") -> Mutant:
    return Mutant("broken", name, edits, series)


def slower(name: str, row: str, *edits: Edit) -> Mutant:
    return Mutant("slower", name, edits, row=row)


def harmless(name: str, *edits: Edit) -> Mutant:
    return Mutant("harmless", name, edits)


def before(function: str, text: str, added: str) -> Edit:
    return (function, text, f"{added}\n\t{text}")


DIRECT = "emit_bpf_tail_call_direct"
INDIRECT = "emit_bpf_tail_call_indirect"
PROLOGUE = "emit_prologue_tail_call"
TRAMPOLINE = "__arch_prepare_bpf_trampoline"
POKE = "bpf_arch_poke_desc_update"

COUNT = "EMIT4(0x48, 0x83, 0x00, 0x01);"
ADD_RSP = "EMIT3_off32(0x48, 0x81, 0xC4, round_up(stack_depth, 8));"
SHORT_ADD_RSP = "EMIT4(0x48, 0x83, 0xC4, round_up(stack_depth, 8));"
IN_SUBPROG = "/* rax is tail_call_cnt_ptr. */"
POP_R13, POP_R14 = "EMIT2(0x41, 0x5D);", "EMIT2(0x41, 0x5E);"
POP_RAX = "EMIT1(0x58);"
PAUSE = "EMIT2(0xF3, 0x90);"

MUTANTS = (
    # Bugs that were shipped. Each is named for the commit that fixed it.
    broken(
        "ff672c67ee76",
        (
            "do_jit",
            "-round_up(bpf_prog->aux->stack_depth, 8) - 8",
            "-bpf_prog->aux->stack_depth - 8",
        ),
        series="5.10",
    ),
    broken(
        "2b5dcb31a19a",
        (TRAMPOLINE, "} else if (flags & BPF_TRAMP_F_TAIL_CALL_CTX) {", "} else if (0) {"),
    ),
    broken(
        "116e04ba1459",
        # mov rax, [rax]; push rax; mov rax, rsp: the subprogram counts in a copy.
        (
            PROLOGUE,
            f"{IN_SUBPROG}\n\t\tEMIT1(0x50);",
            "EMIT3(0x48, 0x8B, 0x00); EMIT1(0x50); EMIT3(0x48, 0x89, 0xE0);",
        ),
    ),
    # The key.
    broken("key-may-equal-size", (INDIRECT, "X86_JBE", "X86_JB")),
    broken("key-is-signed", (INDIRECT, "X86_JBE", "X86_JLE")),
    broken("key-keeps-high-bits", (INDIRECT, "EMIT2(0x89, 0xD2);", "")),
    # The count.
    broken("limit-of-32", (INDIRECT, "0x38, MAX_TAIL_CALL_CNT", "0x38, MAX_TAIL_CALL_CNT - 1")),
    broken("count-of-33-is-a-pointer", (PROLOGUE, "X86_JA,", "X86_JAE,")),
    broken(
        "empty-slot-counts",
        (INDIRECT, COUNT, ""),
        before(INDIRECT, "/* prog = array->ptrs[index]; */", COUNT),
    ),
    broken(
        "short-offset-to-count",
        (
            "do_jit",
            "LOAD_TAIL_CALL_CNT_PTR(stack_depth);",
            "if (stack_depth <= 120) {"
            " EMIT4(0x48, 0x8B, 0x45, (u8)BPF_TAIL_CALL_CNT_PTR_STACK_OFF(stack_depth)); ip -= 3;"
            " } else LOAD_TAIL_CALL_CNT_PTR(stack_depth);",
        ),
    ),
    # The frame.
    broken(
        "short-add-for-128-bytes",
        (DIRECT, ADD_RSP, f"{{ if (stack_depth <= 128) {SHORT_ADD_RSP} else {ADD_RSP} }}"),
    ),
    broken("512-bytes-wrap", (INDIRECT, "round_up(stack_depth, 8));", "stack_depth & 0x1f8);")),
    broken(
        "r7-and-r8-swapped",
        (
            "pop_callee_regs",
            POP_R13,
            "EMIT2(0x41, callee_regs_used[2] ? 0x5E : 0x5D);",
        ),
        (
            "pop_callee_regs",
            POP_R14,
            "EMIT2(0x41, callee_regs_used[1] ? 0x5D : 0x5E);",
        ),
    ),
    broken("unread-r9-not-saved", ("detect_reg_usage", "insn->dst_reg == BPF_REG_9 || ", "")),
    # Arenas, exceptions and hooks.
    broken(
        "arena-base-not-restored",
        (DIRECT, "arena))\n\t\t\tpop_r12(&prog);", f"arena))\n\t\t\t{POP_RAX}"),
    ),
    broken("thrower-unwinds-too-little", (INDIRECT, "bpf_prog->aux->exception_boundary", "0")),
    broken("exception-loses-r12", ("emit_prologue", "pop_r12(&prog);", POP_RAX)),
    broken("fexit-loses-count", (TRAMPOLINE, "LOAD_TRAMP_TAIL_CALL_CNT_PTR(stack_size);", "")),
    broken(
        "freplace-inherits-count",
        (
            "do_jit",
            "bpf_is_subprog(bpf_prog),",
            "bpf_is_subprog(bpf_prog) || bpf_prog->type == BPF_PROG_TYPE_EXT,",
        ),
    ),
    # Patching direct jumps.
    broken("full-slot-not-linked", ("bpf_tail_call_direct_fixup", "if (target)", "if (0)")),
    broken(
        "emptied-slot-keeps-jump",
        before(POKE, "if (!ret)\n\t\t\tsynchronize_rcu();", "return;"),
    ),
    # Each slows one kind of hop, or the program without any.
    slower("pause-in-direct-hop", "static/per_call", before(DIRECT, COUNT, PAUSE)),
    slower("pause-in-indirect-hop", "dynamic/per_call", before(INDIRECT, COUNT, PAUSE)),
    slower(
        "pause-with-a-frame",
        "stack/static/per_call",
        before(DIRECT, COUNT, f"if (stack_depth) {PAUSE}"),
    ),
    slower(
        "pause-with-r9",
        "regs/static/per_call",
        before(DIRECT, COUNT, f"if (callee_regs_used[3]) {PAUSE}"),
    ),
    slower("pause-in-subprogram", "subprog/static/per_call", before(PROLOGUE, IN_SUBPROG, PAUSE)),
    slower(
        "pause-below-a-subprogram",
        "nested/static/per_call",
        # cmp rax, rbp; jb 1f; pause; 1: only a caller's count lies above the frame.
        before(DIRECT, COUNT, f"EMIT3(0x48, 0x39, 0xE8); EMIT2(X86_JB, 2); {PAUSE}"),
    ),
    slower(
        "pause-without-tail-calls",
        "calls/len00",
        before("emit_prologue", "if (tail_call_reachable)\n", f"if (!tail_call_reachable) {PAUSE}"),
    ),
    # The same code, or code that is as good.
    harmless("comment", before(DIRECT, COUNT, "/* Count it. */")),
    harmless("test-by-cmp", (INDIRECT, "EMIT3(0x48, 0x85, 0xC9);", "EMIT4(0x48, 0x83, 0xF9, 0);")),
    harmless("jump-on-equal", (DIRECT, "X86_JAE", "X86_JE")),
    harmless(
        "count-loaded-for-subprograms-only",
        (
            "do_jit",
            "if (tail_call_reachable) {",
            "if (tail_call_reachable && src_reg == BPF_PSEUDO_CALL) {",
        ),
    ),
    harmless(
        "nop-in-exception-callback",
        ("emit_prologue", "pop_r12(&prog);", "pop_r12(&prog); EMIT1(0x90);"),
    ),
)
