// SPDX-License-Identifier: GPL-2.0
/*
 * Splits x86-64 code into instructions. A plain search for bytes would take part of an address or
 * a constant for a jump. The encodings are those of Intel's manual, volume 2, appendix A.
 */
#include <stdbool.h>
#include <string.h>

#include "x86_insn.h"

#define MAX_LENGTH 15
#define OPERAND_SIZE 0x66
#define REX_W 8
#define VEX3 0xc4
#define ESCAPE 0x0f

enum {
	MODRM = 1,
	IMM8 = 2,
	IMM = 4,      /* of the operand's size, but at most 4 bytes */
	WIDE_IMM = 8, /* of the operand's size */
	REL32 = 16,
	IMM_IF_TEST = 32, /* the ModRM byte picks test, which has one, or not, neg, mul and div */
};

/* An opcode of two bytes is 0x0fNN. The arithmetic below 0x40 is too regular to list. */
static const struct {
	__u16 first, last;
	__u8 operands;
} opcodes[] = {
	{ 0x50, 0x5f, 0 },			    /* push, pop */
	{ 0x63, 0x63, MODRM },			    /* movsxd */
	{ 0x68, 0x68, IMM },			    /* push */
	{ 0x69, 0x69, MODRM | IMM },		    /* imul */
	{ 0x6a, 0x6a, IMM8 },			    /* push */
	{ 0x6b, 0x6b, MODRM | IMM8 },		    /* imul */
	{ 0x70, 0x7f, IMM8 },			    /* jcc */
	{ 0x80, 0x80, MODRM | IMM8 },		    /* arithmetic */
	{ 0x81, 0x81, MODRM | IMM },		    /* arithmetic */
	{ 0x83, 0x83, MODRM | IMM8 },		    /* arithmetic */
	{ 0x84, 0x8d, MODRM },			    /* test, xchg, mov, lea */
	{ 0x90, 0x99, 0 },			    /* nop, pause, xchg, cdqe, cqo */
	{ 0xa8, 0xa8, IMM8 },			    /* test */
	{ 0xa9, 0xa9, IMM },			    /* test */
	{ 0xb0, 0xb7, IMM8 },			    /* mov */
	{ 0xb8, 0xbf, WIDE_IMM },		    /* mov */
	{ 0xc0, 0xc1, MODRM | IMM8 },		    /* shifts */
	{ 0xc3, 0xc3, 0 },			    /* ret */
	{ 0xc6, 0xc6, MODRM | IMM8 },		    /* mov */
	{ 0xc7, 0xc7, MODRM | IMM },		    /* mov */
	{ 0xc9, 0xc9, 0 },			    /* leave */
	{ 0xcc, 0xcc, 0 },			    /* int3 */
	{ 0xd0, 0xd3, MODRM },			    /* shifts */
	{ 0xe8, 0xe9, REL32 },			    /* call, jmp */
	{ 0xeb, 0xeb, IMM8 },			    /* jmp */
	{ 0xf6, 0xf6, MODRM | IMM_IF_TEST | IMM8 }, /* test, not, neg, mul, div */
	{ 0xf7, 0xf7, MODRM | IMM_IF_TEST | IMM },  /* the same */
	{ 0xf8, 0xf9, 0 },			    /* clc, stc */
	{ 0xfe, 0xff, MODRM },			    /* inc, dec, call, jmp, push */
	{ 0x0f0b, 0x0f0b, 0 },			    /* ud2 */
	{ 0x0f18, 0x0f1f, MODRM },		    /* prefetch, endbr64, nop */
	{ 0x0f40, 0x0f4f, MODRM },		    /* cmovcc */
	{ 0x0f80, 0x0f8f, REL32 },		    /* jcc */
	{ 0x0f90, 0x0f9f, MODRM },		    /* setcc */
	{ 0x0fa3, 0x0fa3, MODRM },		    /* bt */
	{ 0x0fae, 0x0fb8, MODRM },		    /* fences, imul, cmpxchg, movzx, popcnt */
	{ 0x0fba, 0x0fba, MODRM | IMM8 },	    /* bt */
	{ 0x0fbc, 0x0fc1, MODRM },		    /* bit scans, movsx, xadd */
	{ 0x0fc8, 0x0fcf, 0 },			    /* bswap */
};

static int operands_of(__u16 opcode)
{
	static const int arithmetic[8] = { MODRM, MODRM, MODRM, MODRM, IMM8, IMM, -1, -1 };
	size_t i;

	if (opcode < 0x40)
		return arithmetic[opcode & 7];
	for (i = 0; i < sizeof(opcodes) / sizeof(opcodes[0]); i++)
		if (opcode >= opcodes[i].first && opcode <= opcodes[i].last)
			return opcodes[i].operands;
	return -1;
}

/* The length of a ModRM byte with its SIB byte and its displacement. */
static __u32 modrm_length(const __u8 *modrm)
{
	__u8 mod = *modrm >> 6, base = *modrm & 7;
	__u32 length = 1;

	if (mod == 3)
		return length;
	if (base == 4)
		base = modrm[length++] & 7;
	if (mod == 1)
		return length + 1;
	return mod == 2 || base == 5 ? length + 4 : length;
}

static bool is_prefix(__u8 byte)
{
	static const __u8 prefixes[] = { 0x2e, 0x3e, 0x64, 0x65, OPERAND_SIZE, 0xf0, 0xf2, 0xf3 };

	return memchr(prefixes, byte, sizeof(prefixes));
}

__u32 x86_insn__decode(const __u8 *code, __u32 size, struct x86_insn *insn)
{
	__u8 bytes[2 * MAX_LENGTH] = {}, *at = bytes;
	__u32 operand_size = 4;
	int operands;

	*insn = (struct x86_insn){};
	memcpy(bytes, code, size < MAX_LENGTH ? size : MAX_LENGTH);
	for (; is_prefix(*at); at++)
		if (*at == OPERAND_SIZE)
			operand_size = 2;
	if ((*at & 0xf0) == 0x40)
		insn->rex = *at++;
	if (insn->rex & REX_W)
		operand_size = 8;

	if (at[0] == VEX3 && (at[1] & 0x1f) == 2) { /* the shifts of BMI2 */
		insn->opcode = VEX3;
		operands = MODRM;
		at += 4;
	} else if (at[0] == ESCAPE) {
		insn->opcode = ESCAPE << 8 | at[1];
		operands = operands_of(insn->opcode);
		at += 2;
	} else {
		insn->opcode = *at++;
		operands = operands_of(insn->opcode);
	}
	if (operands < 0)
		return 0;

	if ((operands & IMM_IF_TEST) && (*at & 0x30))
		operands = MODRM;
	if (operands & MODRM) {
		insn->modrm_at = at - bytes;
		at += modrm_length(at);
	}
	if (operands & (IMM8 | IMM | WIDE_IMM | REL32))
		insn->imm_at = at - bytes;
	if (operands & IMM8)
		at += 1;
	else if (operands & IMM)
		at += operand_size == 2 ? 2 : 4;
	else if (operands & WIDE_IMM)
		at += operand_size;
	else if (operands & REL32)
		at += 4;
	insn->len = at - bytes <= size && at - bytes <= MAX_LENGTH ? at - bytes : 0;
	return insn->len;
}
