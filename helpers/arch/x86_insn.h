/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_ARCH_X86_INSN_H
#define __TAILCOST_ARCH_X86_INSN_H

#include <linux/types.h>

/* The parts of one instruction. Where a part is missing, its offset is 0. */
struct x86_insn {
	__u16 opcode; /* one of two bytes is 0x0fNN */
	__u8 rex;
	__u8 modrm_at, imm_at, len;
};

/* Returns the length: 0 if the instruction is cut off, or of no kind that a BPF JIT emits. */
__u32 x86_insn__decode(const __u8 *code, __u32 size, struct x86_insn *insn);

#endif /* __TAILCOST_ARCH_X86_INSN_H */
