/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REFERENCES_H
#define __TAILCOST_REFERENCES_H

#include <linux/bpf.h>
#include <stddef.h>

#include "arch/code.h"

/* A place in machine code that holds a kernel address. */
struct code_reference {
	struct operand operand;
	enum reference_kind {
		REFERENCE_MAP,
		REFERENCE_VALUE,   /* within an array map, as global data is */
		REFERENCE_CODE,	   /* a program, a subprogram, a helper or a thunk */
		REFERENCE_DATA,	   /* anything else */
		REFERENCE_BLINDED, /* as OPERAND_BLINDED */
	} kind;
	__u32 map_id, value_offset;
};

/*
 * Find the references in a function's machine code, with the help of its BPF instructions. A thunk
 * has none of those. The machine must have a decoder. Returns how many, or a negative errno.
 * Either way the caller frees *found.
 */
int references__find(const struct jit_image *image, const struct bpf_insn *insns, __u32 nr_insns,
		     struct code_reference **found);

/* How a BPF instruction, as the verifier left it, holds a kernel address. */
enum held {
	HELD_NONE,
	HELD_WIDE,    /* in the imm of both halves of a 64-bit load */
	HELD_NARROW,  /* in its imm, sign-extended */
	HELD_BLINDED, /* in its imm, which gives the address away and is not the address */
};

enum held references__in_insn(const struct bpf_insn *insns, __u32 nr_insns, __u32 i, __u64 *addr);

#endif /* __TAILCOST_REFERENCES_H */
