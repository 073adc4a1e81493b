# SPDX-License-Identifier: GPL-2.0
"""Small edits to the kernel, each with the verdict that it deserves."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from tailcost.errors import TailcostError
from tailcost.project import ROOT
from vmtest.kernels.source import JIT

Kind = Literal["broken", "slower", "harmless", "unreached", "fix"]
# In this function, replace the first of this text with that. The function is one of the x86 JIT,
# or is given as FILE:FUNCTION. Without a name, the edit is anywhere in the file.
Edit = tuple[str, str, str]


def _edited(text: str, function: str, old: str, new: str) -> str | None:
    body = rf"(?ms)^\w[^\n(]*\b{function}\([^;{{]*\{{$.*?^\}}" if function else "(?s).*"
    found = re.search(body, text)
    if not found or old not in found[0]:
        return None
    return text[: found.start()] + found[0].replace(old, new, 1) + text[found.end() :]


@dataclass(frozen=True)
class Mutant:
    kind: Kind
    name: str
    edits: tuple[Edit, ...] = ()
    series: str = "6.12"
    row: str = ""  # that a slower one must be blamed for
    example: str = ""  # a patch in examples/ that stands for the edits
    arch: str = "x86_64"
    undoes: bool = False  # the edits are in the base, and the patch takes them out

    def texts(self, read: Callable[[str], str]) -> dict[str, str]:
        """Return the edited files of a tree."""
        texts: dict[str, str] = {}
        for place, old, new in self.edits:
            name, _, function = place.rpartition(":")
            name = name or JIT
            text = _edited(texts.get(name) or read(name), function, old, new)
            if text is None:
                raise TailcostError(f"{self.name}: {place or name} no longer holds {old!r}.")
            texts[name] = text
        return texts

    def diff(self, read: Callable[[str], str]) -> str:
        if self.example:
            return (ROOT / "examples" / self.example).read_text()
        lines: list[str] = []
        for name, text in self.texts(read).items():
            sides = (text, read(name)) if self.undoes else (read(name), text)
            a, b = (side.splitlines(keepends=True) for side in sides)
            lines += difflib.unified_diff(a, b, f"a/{name}", f"b/{name}")
        return "".join(lines)


def broken(name: str, *edits: Edit, series: str = "6.12") -> Mutant:
    return Mutant("broken", name, edits, series)


def slower(name: str, row: str, *edits: Edit) -> Mutant:
    return Mutant("slower", name, edits, row=row)


def harmless(name: str, *edits: Edit) -> Mutant:
    return Mutant("harmless", name, edits)


def unreached(name: str, *edits: Edit) -> Mutant:
    return Mutant("unreached", name, edits)


def before(function: str, text: str, added: str) -> Edit:
    return (function, text, f"{added}\n\t{text}")


DIRECT = "emit_bpf_tail_call_direct"
INDIRECT = "emit_bpf_tail_call_indirect"
PROLOGUE = "emit_prologue_tail_call"
TRAMPOLINE = "__arch_prepare_bpf_trampoline"
POKE = "bpf_arch_poke_desc_update"
JUMP = "emit_indirect_jump"
ARRAY, CORE, VERIFIER = (f"kernel/bpf/{name}.c" for name in ("arraymap", "core", "verifier"))
INTERPRETER = f"{CORE}:___bpf_prog_run"
MAY_SHARE = f"{CORE}:__bpf_prog_map_compatible"

COUNT = "EMIT4(0x48, 0x83, 0x00, 0x01);"
ADD_RSP = "EMIT3_off32(0x48, 0x81, 0xC4, round_up(stack_depth, 8));"
SHORT_ADD_RSP = "EMIT4(0x48, 0x83, 0xC4, round_up(stack_depth, 8));"
IN_SUBPROG = "/* rax is tail_call_cnt_ptr. */"
POP_R13, POP_R14 = "EMIT2(0x41, 0x5D);", "EMIT2(0x41, 0x5E);"
POP_RAX = "EMIT1(0x58);"
PAUSE = "EMIT2(0xF3, 0x90);"

NO_LIMIT = (DIRECT, COUNT, "")
BYPASS_FIRST = (
    before(
        POKE,
        "ret = __bpf_arch_text_poke(poke->tailcall_target,",
        "if (!old)\n"
        "\t\t__bpf_arch_text_poke(poke->tailcall_bypass, BPF_MOD_JUMP, poke->bypass_addr, NULL);",
    ),
    (POKE, "if (!old) {", "if (0) {"),
)
KEEPS_HIGH_BITS = (INDIRECT, "EMIT2(0x89, 0xD2);", "")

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
    broken("key-keeps-high-bits", KEEPS_HIGH_BITS),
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
    # Only with one way of booting.
    broken("entry-without-ibt", ("", "(12 + ENDBR_INSN_SIZE)", "12")),
    broken("entry-is-no-landing-pad", ("emit_prologue", "EMIT_ENDBR();", "emit_nops(&prog, 4);")),
    broken("call-ignores-accounting", ("do_jit", "ip += x86_call_depth", "x86_call_depth")),
    broken("trampoline-ignores-accounting", ("emit_rsb_call", "ip += x86", "x86")),
    broken("its-thunk-of-rax", (JUMP, "its_static_thunk(reg)", "its_static_thunk(0)")),
    broken("lfence-jumps-to-rax", (JUMP, "0xE0 + reg", "0xE0")),
    broken("no-lfence", (JUMP, "EMIT_LFENCE();", "")),
    broken("no-return-thunk", ("emit_return", "cpu_wants_rethunk()", "0")),
    broken("interpreter-limit-of-34", (INTERPRETER, "cnt >= MAX_TAIL", "cnt > MAX_TAIL")),
    broken("interpreter-wraps-key", (INTERPRETER, "u32 index = BPF_R3", "u16 index = BPF_R3")),
    # Only in a race.
    broken("bypass-opened-first", *BYPASS_FIRST),
    broken("no-grace-period", (POKE, "synchronize_rcu();", "cpu_relax();")),
    broken(
        "replacing-empties-first",
        (
            f"{ARRAY}:bpf_fd_array_map_update_elem",
            "map->ops->map_poke_run(map, index, old_ptr, new_ptr);",
            "map->ops->map_poke_run(map, index, old_ptr, NULL);\n"
            "\t\tmap->ops->map_poke_run(map, index, NULL, new_ptr);",
        ),
    ),
    broken(
        "load-links-without-lock",
        ("bpf_tail_call_direct_fixup", "mutex_lock(&array->aux->poke_mutex);", ""),
        ("bpf_tail_call_direct_fixup", "mutex_unlock(&array->aux->poke_mutex);", ""),
    ),
    broken("closed-array-keeps-a-slot", (f"{ARRAY}:bpf_fd_array_map_clear", "i = 0;", "i = 1;")),
    # What must be refused.
    broken(
        "256-bytes-below-a-call",
        (f"{VERIFIER}:check_max_stack_depth_subprog", "depth >= 256", "depth > 256"),
    ),
    broken(
        "reference-may-leak",
        (f"{VERIFIER}:check_helper_call", "err = check_reference_leak(env, false);", "err = 0;"),
    ),
    broken("frags-may-share", (MAY_SHARE, "xdp_has_frags == aux->xdp_has_frags", "type")),
    broken("interpreted-may-share", (MAY_SHARE, "map->owner->jited == fp->jited", "true")),
    broken(
        "slot-forgets-its-program",
        (f"{ARRAY}:prog_fd_array_put_ptr", "member_cnt--", "member_cnt = 0"),
    ),
    # Code that no test can get to.
    unreached(
        "arm64-jit",
        ("arch/arm64/net/bpf_jit_comp.c:emit_bpf_tail_call", "MAX_TAIL_CALL_CNT", "1000"),
    ),
    unreached("veth", ("drivers/net/veth.c:veth_xdp_set", "-ENOTCONN", "-EINVAL")),
    unreached("fineibt-preamble", ("emit_fineibt", "EMIT1(0x90);", "")),
    unreached("arena-atomics", ("emit_atomic_index", "EMIT1(0x87);", "EMIT1(0x86);")),
    # Fixes: of three crashes, of a fault that was planted in the base, and a backport.
    Mutant("fix", "fix-callback", example="fix-callback-6.12.patch"),
    Mutant("fix", "fix-interpreter-frame", example="fix-interpreter-frame-6.12.patch"),
    Mutant("fix", "fix-throw-under-fexit", example="fix-throw-under-fexit-6.12.patch"),
    Mutant("fix", "count-restored", (NO_LIMIT,), undoes=True),
    Mutant("fix", "high-bits-cleared", (KEEPS_HIGH_BITS,), undoes=True),
    Mutant(
        "fix",
        "interpreter-skips-empty-slot",
        (
            (INTERPRETER, "\t\ttail_call_cnt++;\n\n", ""),
            (INTERPRETER, "insn = prog->insnsi;", "tail_call_cnt++;\n\t\tinsn = prog->insnsi;"),
        ),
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
    harmless(
        "inline-function-in-a-header",
        (
            "include/linux/bpf_verifier.h:bpf_verifier_log_needed",
            "log && log->level",
            "log && !!log->level",
        ),
    ),
    # Its function runs for any XDP program, and the line only for several.
    harmless("dispatcher-pivot", ("emit_bpf_dispatcher", "(b - a) / 2", "(b - a) / 3")),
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
