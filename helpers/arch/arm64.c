// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the output of arch/arm64/net/bpf_jit_comp.c. The encodings are those of the Arm
 * Architecture Reference Manual, section C4.
 */
#include <endian.h>
#include <string.h>

#include "code.h"

#define INSN_SIZE 4

/* The registers that bpf2a64[] gives a job. */
enum {
	ARRAY = 1,
	BLINDING = 9,
	TMP_FIRST = 10,
	TMP_LAST = 12,
	COUNT = 26,
	PRIVATE_STACK = 27,
	ARENA = 28,
	SP = 31
};

/* The opcodes of the instructions that move 16 bits into a register. */
enum {
	MOVN = 0,
	MOVZ = 2,
	MOVK = 3
};

#define BITS(insn, first, count) ((insn) >> (first) & ((1U << (count)) - 1))
#define RD(insn) BITS(insn, 0, 5)
#define RN(insn) BITS(insn, 5, 5)
#define IMM12(insn) BITS(insn, 10, 12)
#define IMM16(insn) BITS(insn, 5, 16)
#define MOVE_OPCODE(insn) BITS(insn, 29, 2)
#define MOVE_SHIFT(insn) (16 * BITS(insn, 21, 2))

#define IS_MOVE(insn) (((insn)&0x1f800000) == 0x12800000)
#define IS_B_OR_BL(insn) (((insn)&0x7c000000) == 0x14000000)
#define IS_B(insn) (((insn)&0xfc000000) == 0x14000000)
#define IS_BR(insn) (((insn)&0xfffffc1f) == 0xd61f0000)
#define IS_BLR(insn) (((insn)&0xfffffc1f) == 0xd63f0000)
#define IS_ADD_IMM(insn) (((insn)&0xffc00000) == 0x91000000)
#define IS_SUB_IMM(insn) (((insn)&0xffc00000) == 0xd1000000)
#define IS_CMP_64(insn) (((insn)&0xff20001f) == 0xeb00001f || ((insn)&0xff80001f) == 0xf100001f)
#define IS_LDR_32(insn) (((insn)&0xfec00000) == 0xb8400000)
#define IS_LDR_LITERAL(insn) (((insn)&0xff000000) == 0x58000000)
#define IS_PUSH(insn) (((insn)&0xffc003e0) == 0xa98003e0)   /* stp a, b, [sp, #n]! */
#define IS_PAC_LR(insn) (((insn)&0xffffff9f) == 0xd503231f) /* paciasp and its three kin */
#define IS_AUT_LR(insn) (((insn)&0xffffff9f) == 0xd503239f)
#define SHIFT_BLINDED_HALF 0xd3607d29 /* lsl x9, x9, #32 */
#define BTI_J 0xd503249f

/* 0, which is no instruction, outside the image. */
static __u32 insn_at(const struct jit_image *image, __u32 at)
{
	__u32 insn = 0;

	if (at < image->len && image->len - at >= INSN_SIZE)
		memcpy(&insn, image->code + at, sizeof(insn));
	return le32toh(insn);
}

static void put_insn(const struct jit_image *image, __u32 at, __u32 insn)
{
	insn = htole32(insn);
	memcpy(image->code + at, &insn, sizeof(insn));
}

static bool is_temporary(__u32 reg)
{
	return reg >= TMP_FIRST && reg <= TMP_LAST;
}

/* The offset that a b or a bl leads to, which may lie outside the image. */
static __s64 destination(__u32 insn, __u32 at)
{
	return (__s64)at + ((__s32)(insn << 6) >> 4);
}

static bool leaves(const struct jit_image *image, __u32 insn, __u32 at)
{
	return destination(insn, at) < 0 || destination(insn, at) >= image->len;
}

static __u32 known_len(const struct jit_image *image)
{
	return image->len - image->len % INSN_SIZE;
}

static bool builds_frame(__u32 insn)
{
	if (IS_ADD_IMM(insn)) /* mov reg, sp */
		return RN(insn) == SP && RD(insn) != SP && !IMM12(insn);
	if (IS_SUB_IMM(insn)) /* 6.1 keeps the bottom of the frame in x27 */
		return RD(insn) == SP || RD(insn) == PRIVATE_STACK;
	return IS_PUSH(insn) || insn == BTI_J || (IS_MOVE(insn) && RD(insn) == COUNT);
}

/* A few other instructions, such as paciasp or the place for a trampoline, may come in between. */
static __u32 prologue_end(const struct jit_image *image)
{
	const __u32 most_others = 5;
	__u32 at, end = 0;

	for (at = 0; at < image->len && at <= end + most_others * INSN_SIZE; at += INSN_SIZE)
		if (builds_frame(insn_at(image, at)))
			end = at + INSN_SIZE;
	return end;
}

/*
 * A tail call ends in a br through a temporary register. So does the stub for far trampolines at
 * the function's end, right after it has loaded a literal. No released JIT has a direct jump.
 */
static enum jump jump_at(const struct jit_image *image, __u32 at)
{
	__u32 insn = insn_at(image, at);

	if (IS_BR(insn) && is_temporary(RN(insn)) &&
	    !IS_LDR_LITERAL(insn_at(image, at - INSN_SIZE)))
		return JUMP_PLAIN;
	return IS_B(insn) && leaves(image, insn, at) ? JUMP_DIRECT : JUMP_NONE;
}

/* A site starts with the load of max_entries, or with the move of that field's offset. */
static __u32 start_of(const struct jit_image *image, __u32 from, __u32 jump)
{
	__u32 at, insn;

	for (at = jump; at > from; at -= INSN_SIZE) {
		insn = insn_at(image, at);
		if (!IS_LDR_32(insn) || RN(insn) != ARRAY || !is_temporary(RD(insn)))
			continue;
		insn = insn_at(image, at - INSN_SIZE);
		return IS_MOVE(insn) && is_temporary(RD(insn)) ? at - INSN_SIZE : at;
	}
	return jump;
}

static bool next_site(const struct jit_image *image, __u32 from, struct site *site)
{
	__u32 at, jump, insn;

	for (jump = from; jump_at(image, jump) == JUMP_NONE; jump += INSN_SIZE)
		if (jump >= image->len)
			return false;
	*site = (struct site){
		.insn = site->insn,
		.jump = jump_at(image, jump),
		.start = start_of(image, from, jump),
		.end = jump + INSN_SIZE,
		.miss = jump + INSN_SIZE,
		.entry = -1,
		.count_at = -1,
	};
	if (site->jump == JUMP_DIRECT)
		site->target = image->addr + destination(insn_at(image, jump), jump);
	for (at = site->start; at < jump; at += INSN_SIZE) {
		insn = insn_at(image, at);
		if (IS_CMP_64(insn))
			site->count_at = (int)at;
		if (IS_ADD_IMM(insn) && RD(insn) == RN(insn_at(image, jump)) &&
		    RN(insn) == RD(insn))
			site->entry = (int)IMM12(insn);
	}
	return true;
}

static int net_signings(const struct jit_image *image, __u32 from, __u32 to)
{
	int net = 0;

	for (; from < to; from += INSN_SIZE)
		net += IS_PAC_LR(insn_at(image, from)) - IS_AUT_LR(insn_at(image, from));
	return net;
}

static const char *returns(const struct jit_image *image)
{
	return "plain";
}

/*
 * Blinding loads each half of an address into x9 and XORs it, which takes up to three
 * instructions. A shift follows the upper half, and comes two instructions before the lower one.
 */
static bool is_blinded_half(const struct jit_image *image, __u32 start, __u32 end)
{
	__u32 at;

	for (at = end; at <= end + 3 * INSN_SIZE; at += INSN_SIZE)
		if (insn_at(image, at) == SHIFT_BLINDED_HALF)
			return true;
	return insn_at(image, start - 2 * INSN_SIZE) == SHIFT_BLINDED_HALF;
}

/* A constant is a movz or a movn, and then a movk for each 16 bits that this left wrong. */
static void read_constant(const struct jit_image *image, __u32 at, struct operand *operand)
{
	__u32 first = insn_at(image, at), insn;
	__u64 value = (__u64)IMM16(first) << MOVE_SHIFT(first);

	operand->offset = at;
	if (MOVE_OPCODE(first) == MOVN)
		value = ~value;
	for (at += INSN_SIZE;; at += INSN_SIZE) {
		insn = insn_at(image, at);
		if (!IS_MOVE(insn) || MOVE_OPCODE(insn) != MOVK || RD(insn) != RD(first))
			break;
		value &= ~(0xffffULL << MOVE_SHIFT(insn));
		value |= (__u64)IMM16(insn) << MOVE_SHIFT(insn);
	}
	operand->size = at - operand->offset;
	operand->value = first >> 31 ? value : (__u32)value;
	if (IS_BLR(insn) && RN(insn) == RD(first))
		operand->kind = OPERAND_CODE;
	else if (RD(first) == PRIVATE_STACK || RD(first) == ARENA)
		operand->kind = OPERAND_DATA;
	else if (RD(first) == BLINDING && is_blinded_half(image, operand->offset, at))
		operand->kind = OPERAND_BLINDED;
	else
		operand->kind = OPERAND_CONSTANT;
}

static bool next_operand(const struct jit_image *image, __u32 from, struct operand *operand)
{
	__u32 at, insn;

	for (at = from; at < image->len; at += INSN_SIZE) {
		insn = insn_at(image, at);
		if (IS_B_OR_BL(insn) && leaves(image, insn, at)) {
			*operand = (struct operand){ OPERAND_CODE, at, INSN_SIZE,
						     image->addr + destination(insn, at) };
			return true;
		}
		if (!IS_MOVE(insn) || MOVE_OPCODE(insn) == MOVK)
			continue;
		read_constant(image, at, operand);
		/* The JIT also moves offsets and immediates into its temporary registers. */
		if (operand->kind != OPERAND_CONSTANT || !is_temporary(RD(insn)))
			return true;
	}
	return false;
}

/* The instructions stay as they are, so 16 bits that had none keep their 0 or 0xffff. */
static void set_operand(const struct jit_image *image, __u32 offset, __u64 value)
{
	__u32 at, insn = insn_at(image, offset);
	struct operand old;
	__u16 part;

	if (IS_B_OR_BL(insn)) {
		put_insn(image, offset,
			 (insn & 0xfc000000) | BITS(value - image->addr - offset, 2, 26));
		return;
	}
	read_constant(image, offset, &old);
	for (at = offset; at < offset + old.size; at += INSN_SIZE) {
		insn = insn_at(image, at);
		part = (MOVE_OPCODE(insn) == MOVN ? ~value : value) >> MOVE_SHIFT(insn);
		put_insn(image, at, (insn & ~(0xffffU << 5)) | part << 5);
	}
}

/*
 * See Documentation/arch/arm64/memory.rst. An address has at most 52 bits, KASAN may put a tag of
 * 0xfN above them, and the last 4 GiB hold nothing that BPF can name.
 */
static bool in_kernel(__u64 value)
{
	return (value >> 52 | 0x0f0) == 0xfff && value >> 32 != 0xffffffff;
}

/* bti j, or bti jc. */
static bool is_landing_pad(const struct jit_image *image, __u32 at)
{
	__u32 word = 0;

	if (at + sizeof(word) <= image->len)
		memcpy(&word, image->code + at, sizeof(word));
	return (word & ~0x40U) == 0xd503249f;
}

const struct decoder arm64_decoder = {
	.arch = "aarch64",
	.moved_base = 0xffff800080000000,
	.address_size = 3 * INSN_SIZE,
	.known_len = known_len,
	.prologue_end = prologue_end,
	.next_site = next_site,
	.is_landing_pad = is_landing_pad,
	.net_signings = net_signings,
	.returns = returns,
	.next_operand = next_operand,
	.set_operand = set_operand,
	.in_kernel = in_kernel,
};
