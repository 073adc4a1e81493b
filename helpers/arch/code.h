/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the suite reads in a JIT's machine code. Each architecture has one struct decoder, and
 * nothing outside this folder knows an instruction. A decoder only looks at bytes, so all of them
 * are built on every machine.
 */
#ifndef __TAILCOST_ARCH_CODE_H
#define __TAILCOST_ARCH_CODE_H

#include <linux/types.h>
#include <stdbool.h>

/* Machine code. It has no length if it is interpreted, and no code if the kernel withholds it. */
struct jit_image {
	__u64 addr; /* 0 on 4.19, which tells only those of a program with several functions */
	__u32 len;
	__u8 *code;
};

/* What the JIT emitted for a tail call. */
enum jump {
	JUMP_UNKNOWN,
	JUMP_DIRECT,
	JUMP_RETPOLINE,
	JUMP_LFENCE,
	JUMP_ITS,
	JUMP_PLAIN,
	JUMP_INTERPRETED,
	NR_JUMPS,
	JUMP_NONE = NR_JUMPS, /* there is no tail call */
	JUMP_MIXED,	      /* its tail calls make different jumps */
};

/* One tail call. Offsets are in bytes from its function's start, and 0 if the code is not read. */
struct site {
	__u32 insn; /* the BPF instruction, counted from the function's start */
	enum jump jump;
	__u32 start, end; /* from its first check to just past its jump */
	__u32 miss;	  /* where the function goes on if no call is made */
	__u64 target;	  /* of a direct jump, or the thunk; 0 for an empty slot or a register */
	int entry;	  /* the offset that an indirect jump adds to the next program, or -1 */
	int count_at;	  /* the instruction that compares the count with the limit, or -1 */
};

/* A number in the code that is, or may be, a kernel address. */
struct operand {
	enum {
		OPERAND_CODE,	  /* the target of a call, or of a jump that leaves the function */
		OPERAND_DATA,	  /* an address that the JIT uses for its own ends */
		OPERAND_CONSTANT, /* what a BPF instruction loads into a register */
		OPERAND_BLINDED, /* half of a blinded 64-bit constant, or a blinded per-CPU address */
	} kind;
	__u32 offset, size; /* of the instructions that hold it */
	__u64 value;
};

struct decoder {
	const char *arch;   /* as uname -m has it */
	__u64 moved_base;   /* where a results file pretends that the kernel's pages lie */
	__u32 address_size; /* of the instructions that load a map's address, unless it is lucky */

	/* The number of bytes before the first instruction that is not known. */
	__u32 (*known_len)(const struct jit_image *image);

	/* The offset of the first instruction after those that build the frame. */
	__u32 (*prologue_end)(const struct jit_image *image);

	/* Find the first tail call at or after an offset. It leaves site->insn alone. */
	bool (*next_site)(const struct jit_image *image, __u32 from, struct site *site);

	/* Whether the CPU lets an indirect jump land here, if the kernel has it check that. */
	bool (*is_landing_pad)(const struct jit_image *image, __u32 at);

	/* Optional. How often a stretch signs the return address, less how often it checks that. */
	int (*net_signings)(const struct jit_image *image, __u32 from, __u32 to);

	/* "plain", the name of a return thunk, "thunk" if that has none, or NULL. */
	const char *(*returns)(const struct jit_image *image);

	/* Find the first operand at or after an offset. */
	bool (*next_operand)(const struct jit_image *image, __u32 from, struct operand *operand);

	/* Rewrite an operand in place, for code that lies at image->addr. */
	void (*set_operand)(const struct jit_image *image, __u32 offset, __u64 value);

	/* Whether a 64-bit constant lies where the kernel keeps code or data. */
	bool (*in_kernel)(__u64 value);
};

extern const struct decoder x86_decoder, arm64_decoder;

/* The decoder of this machine's code, or NULL. */
static inline const struct decoder *arch__decoder(void)
{
#if defined(__x86_64__)
	return &x86_decoder;
#elif defined(__aarch64__)
	return &arm64_decoder;
#else
	return 0;
#endif
}

#endif /* __TAILCOST_ARCH_CODE_H */
