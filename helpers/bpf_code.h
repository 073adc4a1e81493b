/* SPDX-License-Identifier: GPL-2.0 */
/* Writes a BPF program one instruction at a time, for tests that make theirs at run time. */
#ifndef __TAILCOST_BPF_CODE_H
#define __TAILCOST_BPF_CODE_H

#include <stdlib.h>
#include <linux/bpf.h>

#define CODE_MAX_INSNS 8192
#define CODE_MAX_FUNCS 24

enum {
	R0,
	R1,
	R2,
	R3,
	R4,
	R5,
	R6,
	R7,
	R8,
	R9,
	FP
};

struct bpf_code {
	int nr_insns, nr_funcs;
	struct bpf_insn insns[CODE_MAX_INSNS];
	struct bpf_func_info funcs[CODE_MAX_FUNCS];
};

/* Returns the instruction's index. */
static inline int emit(struct bpf_code *code, int opcode, int dst, int src, int off, int imm)
{
	if (code->nr_insns == CODE_MAX_INSNS)
		abort();
	code->insns[code->nr_insns] = (struct bpf_insn){ opcode, dst, src, off, imm };
	return code->nr_insns++;
}

static inline void alu(struct bpf_code *code, int op, int dst, int imm)
{
	emit(code, BPF_ALU64 | op | BPF_K, dst, 0, 0, imm);
}

static inline void move(struct bpf_code *code, int dst, int src)
{
	emit(code, BPF_ALU64 | BPF_MOV | BPF_X, dst, src, 0, 0);
}

static inline void load(struct bpf_code *code, int size, int dst, int base, int off)
{
	emit(code, BPF_LDX | BPF_MEM | size, dst, base, off, 0);
}

static inline void store(struct bpf_code *code, int size, int base, int off, int src)
{
	emit(code, BPF_STX | BPF_MEM | size, base, src, off, 0);
}

static inline void load_wide(struct bpf_code *code, int dst, int pseudo, __u64 value)
{
	emit(code, BPF_LD | BPF_IMM | BPF_DW, dst, pseudo, 0, (__u32)value);
	emit(code, 0, 0, 0, 0, value >> 32);
}

static inline void call_helper(struct bpf_code *code, enum bpf_func_id helper)
{
	emit(code, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

/* Make an earlier jump lead to the next instruction. */
static inline void set_jump_target(struct bpf_code *code, int jump)
{
	code->insns[jump].off = code->nr_insns - jump - 1;
}

#endif /* __TAILCOST_BPF_CODE_H */
