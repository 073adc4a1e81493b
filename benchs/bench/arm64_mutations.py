# SPDX-License-Identifier: GPL-2.0
"""Small edits to the arm64 JIT of 6.12, each with the verdict that it deserves."""

from bench.mutations import Edit, Kind, Mutant
from vmtest.arch import ARM64

CALL, PROLOGUE = "emit_bpf_tail_call", "build_prologue"
STORE_COUNT = "emit(A64_STR64I(tcc, ptr, 0), ctx);"
ADD_TO_COUNT = "emit(A64_ADD_I(1, tcc, tcc, 1), ctx);"


def _mutant(kind: Kind, name: str, *edits: Edit) -> Mutant:
    placed = tuple((f"{ARM64.jit}:{function}", old, new) for function, old, new in edits)
    return Mutant(kind, f"arm64-{name}", placed, arch=ARM64.name)


MUTANTS = (
    # The key.
    _mutant(
        "broken",
        "key-may-equal-size",
        (
            CALL,
            "*branch1 = cpu_to_le32(A64_B_(A64_COND_CS",
            "*branch1 = cpu_to_le32(A64_B_(A64_COND_HI",
        ),
    ),
    _mutant("broken", "key-keeps-high-bits", (CALL, "emit(A64_MOV(0, r3, r3), ctx);", "")),
    # The count.
    _mutant(
        "broken", "limit-of-34", (CALL, "tmp, MAX_TAIL_CALL_CNT,", "tmp, MAX_TAIL_CALL_CNT + 1,")
    ),
    _mutant(
        "broken",
        "empty-slot-counts",
        (CALL, STORE_COUNT, ""),
        (CALL, ADD_TO_COUNT, f"{ADD_TO_COUNT} {STORE_COUNT}"),
    ),
    _mutant(
        "broken",
        "subprogram-starts-a-new-count",
        ("prepare_bpf_tail_call_cnt", "if (is_main_prog) {", "if (is_main_prog || 1) {"),
    ),
    # The frame.
    _mutant(
        "broken",
        "large-frame-is-left",
        (CALL, "if (ctx->stack_size)", "if (ctx->stack_size && ctx->stack_size <= 128)"),
    ),
    # Wrong only where the CPU checks branch targets, or signed return addresses.
    _mutant(
        "broken",
        "no-landing-pad",
        (PROLOGUE, "emit_bti(A64_BTI_J, ctx);", "emit_bti(A64_NOP, ctx);"),
    ),
    _mutant(
        "broken",
        "signs-again",
        (CALL, "emit(A64_BR(tmp), ctx);", "emit(A64_AUTIASP, ctx); emit(A64_BR(tmp), ctx);"),
    ),
    # Code that is as good. More instructions are shown, and are no regression.
    _mutant(
        "harmless",
        "limit-as-immediate",
        (CALL, "emit_a64_mov_i64(tmp, MAX_TAIL_CALL_CNT, ctx);", ""),
        (CALL, "A64_CMP(1, tcc, tmp)", "A64_CMP_I(1, tcc, MAX_TAIL_CALL_CNT)"),
    ),
    _mutant("harmless", "nop", (CALL, STORE_COUNT, f"{STORE_COUNT} emit(A64_NOP, ctx);")),
    _mutant(
        "harmless",
        "branch-on-equal",
        (
            CALL,
            "*branch2 = cpu_to_le32(A64_B_(A64_COND_CS",
            "*branch2 = cpu_to_le32(A64_B_(A64_COND_EQ",
        ),
    ),
)
