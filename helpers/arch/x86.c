// SPDX-License-Identifier: GPL-2.0
/*
 * Reads the output of arch/x86/net/bpf_jit_comp.c. It relies on as little of a tail call as it
 * can, since it also has to read the code of a JIT that someone has patched.
 */
#include <string.h>

#include "code.h"
#include "thunks.h"
#include "x86_insn.h"

#define CALL_REL32 0xe8
#define JMP_REL32 0xe9
#define JMP_REL8 0xeb
#define LEAVE 0xc9
#define RET 0xc3
#define INT3 0xcc
#define REX_W 8
#define REX_B 1

enum {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	R9 = 9,
	R10,
	R11,
	R12
};

/* An instruction at its place in an image. */
struct insn {
	struct x86_insn parts;
	const __u8 *code;
	__u32 at, end;
};

static bool decode(const struct jit_image *image, __u32 at, struct insn *insn)
{
	*insn = (struct insn){ .code = image->code + at, .at = at, .end = at };
	if (at < image->len)
		insn->end += x86_insn__decode(insn->code, image->len - at, &insn->parts);
	return insn->end > at;
}

/* It stops early at an instruction that is not known. */
#define for_each_insn(insn, image, from) \
	for ((insn).end = (from); decode(image, (insn).end, &(insn));)

#define STARTS_WITH(insn, bytes) \
	((insn)->parts.len >= sizeof(bytes) - 1 && !memcmp((insn)->code, bytes, sizeof(bytes) - 1))

static __s64 read_signed(const __u8 *bytes, __u32 size)
{
	__u64 value = 0;

	memcpy(&value, bytes, size);
	return (__s64)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

static __s64 immediate(const struct insn *insn)
{
	return read_signed(insn->code + insn->parts.imm_at, insn->parts.len - insn->parts.imm_at);
}

/* The offset that a jump or a call leads to, which may lie outside the image. */
static __s64 destination(const struct insn *insn)
{
	return insn->end + immediate(insn);
}

static bool leaves(const struct jit_image *image, const struct insn *insn)
{
	return destination(insn) < 0 || destination(insn) >= image->len;
}

static bool is_conditional(const struct insn *insn)
{
	return (insn->parts.opcode & 0xfff0) == 0x70 || (insn->parts.opcode & 0xfff0) == 0x0f80;
}

/* The register of push, pop and mov, which is part of the opcode. */
static int register_in_opcode(const struct insn *insn)
{
	return (insn->parts.opcode & 7) | (insn->parts.rex & REX_B) << 3;
}

static __u32 known_len(const struct jit_image *image)
{
	struct insn insn;

	for_each_insn(insn, image, 0)
		;
	return insn.at;
}

/* The body pushes rcx, rdx and r9 around a shift, a division or a call, and rax before rdx. */
static bool builds_frame(const struct jit_image *image, const struct insn *insn)
{
	int reg = register_in_opcode(insn);

	if ((insn->parts.opcode & 0xfff8) == 0x50)
		return reg != RCX && reg != RDX && reg != R9 &&
		       (insn->end == image->len || image->code[insn->end] != 0x50 + RDX);
	/* Up to 5.1 it stores the registers and the count above rbp: mov [rbp + n], reg. */
	if (insn->parts.opcode == 0x89 && (insn->code[insn->parts.modrm_at] & 0xc7) == 0x45)
		return !(insn->code[insn->parts.modrm_at + 1] & 0x80);
	return insn->parts.opcode == 0x6a ||	    /* push imm8 */
	       STARTS_WITH(insn, "\x48\x89\xe5") || /* mov rbp, rsp */
	       STARTS_WITH(insn, "\x48\x81\xec") || /* sub rsp, imm32 */
	       STARTS_WITH(insn, "\x48\x83\xed");   /* sub rbp, imm8 */
}

/* A few other instructions, such as endbr64 or the check of the count, may stand in between. */
static __u32 prologue_end(const struct jit_image *image)
{
	const int most_others = 6;
	struct insn insn;
	int others = 0;
	__u32 end = 0;

	for_each_insn(insn, image, 0) {
		if (builds_frame(image, &insn)) {
			end = insn.end;
			others = 0;
		} else if (++others > most_others) {
			break;
		}
	}
	return end;
}

/* What has been seen on the way to a jump. Offsets are 0 until then. */
struct approach {
	struct insn previous, before_previous;
	__u32 bounds_check; /* mov edx, edx, with which an indirect site starts */
	__u32 count_load, count_compare;
	__s64 at_limit; /* where the branch on that comparison leads */
	bool reads_slot;
	int entry;
};

static bool is_nop5(const struct insn *insn)
{
	return STARTS_WITH(insn, "\x0f\x1f\x44\x00\x00");
}

/* The count is in eax or rax, or since 116e04ba1459 (6.12) rax points to it. */
static bool compares_count(const struct insn *insn)
{
	return STARTS_WITH(insn, "\x83\xf8") || STARTS_WITH(insn, "\x48\x83\xf8") ||
	       STARTS_WITH(insn, "\x48\x83\x38");
}

static void observe(struct approach *seen, const struct insn *insn)
{
	if (STARTS_WITH(insn, "\x89\xd2") && !seen->reads_slot)
		seen->bounds_check = insn->at;
	if (is_conditional(insn) && compares_count(&seen->previous)) {
		seen->count_load = seen->before_previous.at;
		seen->count_compare = seen->previous.at;
		seen->at_limit = destination(insn);
	}
	/* mov rax or rcx, [rsi + rdx * 8 + ptrs] */
	if (STARTS_WITH(insn, "\x48\x8b\x84\xd6") || STARTS_WITH(insn, "\x48\x8b\x8c\xd6"))
		seen->reads_slot = true;
	/* add rax or rcx, imm8 */
	if (seen->reads_slot &&
	    (STARTS_WITH(insn, "\x48\x83\xc0") || STARTS_WITH(insn, "\x48\x83\xc1")))
		seen->entry = (int)immediate(insn);
	seen->before_previous = seen->previous;
	seen->previous = *insn;
}

/*
 * Fill in where the site starts and where a miss goes on, if this instruction is its jump. An int3
 * may follow the jump, or a short jump past code that stands out of line.
 */
static void delimit(const struct jit_image *image, const struct approach *seen,
		    const struct insn *jump, struct site *site)
{
	struct insn next;
	bool counted;

	site->end = site->miss = jump->end;
	while (decode(image, site->miss, &next) && next.parts.opcode == INT3)
		site->miss = next.end;
	counted = seen->at_limit == site->miss;
	if (next.parts.opcode == JMP_REL8 && seen->at_limit == next.end &&
	    destination(&next) > next.end && !leaves(image, &next)) {
		site->miss = destination(&next);
		counted = true;
	}
	site->count_at = counted ? (int)seen->count_compare : -1;
	site->start = counted ? seen->count_load : jump->at;
	if (seen->reads_slot && seen->bounds_check)
		site->start = seen->bounds_check;
	site->entry = seen->entry;
}

/* Direct, retpoline and ITS sites all end in a jmp rel32, as a return may. The target tells. */
static enum jump relative_jump(const struct jit_image *image, const struct approach *seen,
			       const struct insn *insn, struct site *site)
{
	const struct thunk *thunk;
	bool counted = site->count_at >= 0;

	site->target = image->addr ? image->addr + destination(insn) : 0;
	/* A program may call itself, and then enters its own prologue. */
	if (!leaves(image, insn))
		return counted && destination(insn) <= prologue_end(image) ? JUMP_DIRECT :
									     JUMP_NONE;
	thunk = thunks__find(site->target);
	if (thunk && !thunk->returns && (counted || seen->reads_slot))
		return thunk->its ? JUMP_ITS : JUMP_RETPOLINE;
	if (thunk || seen->previous.parts.opcode == LEAVE)
		return JUMP_NONE;
	return seen->reads_slot ? JUMP_UNKNOWN : JUMP_DIRECT;
}

/* The sequences are those of emit_indirect_jump(). JUMP_NONE if this ends no tail call. */
static enum jump jump_of(const struct jit_image *image, const struct approach *seen,
			 const struct insn *insn, struct site *site)
{
	const struct insn *previous = &seen->previous;
	bool counted = site->count_at >= 0;

	site->target = 0;
	if (insn->parts.opcode == JMP_REL32)
		return relative_jump(image, seen, insn, site);
	if (is_nop5(insn)) /* the slot is empty */
		return counted && !seen->reads_slot ? JUMP_DIRECT : JUMP_NONE;
	/* A jump with no check of the count and no read of a slot is BPF's own gotox. */
	if (!counted && !seen->reads_slot)
		return JUMP_NONE;
	if (insn->parts.opcode == 0xff && (insn->code[insn->parts.modrm_at] & 0xf8) == 0xe0)
		return STARTS_WITH(previous, "\x0f\xae\xe8") ? JUMP_LFENCE : JUMP_PLAIN;
	/* An inline retpoline ends in mov [rsp], rax or rcx; ret. */
	if (insn->parts.opcode == RET && (STARTS_WITH(previous, "\x48\x89\x04\x24") ||
					  STARTS_WITH(previous, "\x48\x89\x0c\x24")))
		return JUMP_RETPOLINE;
	return JUMP_NONE;
}

static bool next_site(const struct jit_image *image, __u32 from, struct site *site)
{
	struct approach seen = { .entry = -1 };
	struct insn insn;

	for_each_insn(insn, image, from) {
		delimit(image, &seen, &insn, site);
		site->jump = jump_of(image, &seen, &insn, site);
		if (site->jump != JUMP_NONE)
			return true;
		observe(&seen, &insn);
	}
	return false;
}

/*
 * ITS harms only a branch in the lower half of a cache line. In the upper half, a JIT may write
 * a ret in place of its jump to the thunk, and fill up the jump's five bytes with int3.
 */
static bool stands_for_its_thunk(const struct jit_image *image, const struct insn *ret)
{
	return (image->addr + ret->at) % 64 >= 32 && image->len - ret->at >= 5 &&
	       !memcmp(ret->code, "\xc3\xcc\xcc\xcc\xcc", 5);
}

/* The return is the instruction after the leave: see emit_return(). */
static const char *returns(const struct jit_image *image)
{
	const struct thunk *thunk;
	struct insn insn, next;

	for_each_insn(insn, image, 0) {
		if (insn.parts.opcode != LEAVE || !decode(image, insn.end, &next))
			continue;
		if (next.parts.opcode == RET)
			return stands_for_its_thunk(image, &next) ? "its_return_thunk" : "plain";
		if (next.parts.opcode != JMP_REL32)
			continue;
		thunk = thunks__find(image->addr + destination(&next));
		return thunk ? thunk->name : "thunk";
	}
	return NULL;
}

/* The bytes of an instruction that hold an operand. */
struct field {
	__u32 at, size; /* within the instruction */
	bool relative;	/* to the instruction's end */
};

static bool find_operand(const struct jit_image *image, const struct insn *insn,
			 struct field *field, struct operand *operand)
{
	const struct x86_insn *parts = &insn->parts;
	const __u8 *modrm = insn->code + parts->modrm_at;
	int reg = register_in_opcode(insn);

	*field = (struct field){ parts->imm_at, parts->len - parts->imm_at };
	if (parts->opcode == CALL_REL32 || parts->opcode == JMP_REL32 ||
	    (is_conditional(insn) && field->size == 4)) {
		operand->kind = OPERAND_CODE;
		field->relative = true;
		return leaves(image, insn);
	}
	/* mov reg, imm. r9 holds a private stack, r12 an arena, and r10 or r11 a probe's bounds. */
	if ((parts->opcode & 0xfff8) == 0xb8 || (parts->opcode == 0xc7 && *modrm >= 0xc0)) {
		operand->kind = field->size == 8 && (reg == R9 || reg == R12) ? OPERAND_DATA :
										OPERAND_CONSTANT;
		return field->size != 8 || (reg != R10 && reg != R11);
	}
	/* A per-CPU variable, as [rip + n] or as gs:[n]. Before 6.15 the latter is a small offset. */
	operand->kind = OPERAND_DATA;
	if (parts->modrm_at && (*modrm & 0xc7) == 0x05) {
		*field = (struct field){ parts->modrm_at + 1, 4, .relative = true };
		return true;
	}
	*field = (struct field){ parts->modrm_at + 2, 4 };
	return parts->modrm_at && (*modrm & 0xc7) == 0x04 && modrm[1] == 0x25 && modrm[5] & 0x80;
}

static bool shifts_blinded_half(const struct insn *insn)
{
	return STARTS_WITH(insn, "\x49\xc1\xe2\x20"); /* shl r10, 32 */
}

/*
 * Blinding loads a constant as mov r10, a; xor r10, b. The upper half of an address is then
 * shifted, and a per-CPU address is moved and gets gs:[this_cpu_off] added. On some kernels the BPF
 * dump of a program with subprograms does not show the blinding.
 */
static bool starts_blinded_address(const struct jit_image *image, const struct insn *mov)
{
	const __u8 gs = 0x65;
	struct insn xor, third;

	return decode(image, mov->end, &xor) && STARTS_WITH(&xor, "\x49\x81\xf2") &&
	       decode(image, xor.end, &third) &&
	       (shifts_blinded_half(&third) ||
		(third.end < image->len && image->code[third.end] == gs));
}

static bool next_operand(const struct jit_image *image, __u32 from, struct operand *operand)
{
	bool lower_half = false;
	struct field field;
	struct insn insn;

	for_each_insn(insn, image, from) {
		lower_half |= shifts_blinded_half(&insn);
		if (!find_operand(image, &insn, &field, operand))
			continue;
		if (operand->kind == OPERAND_CONSTANT &&
		    (lower_half || starts_blinded_address(image, &insn)))
			operand->kind = OPERAND_BLINDED;
		operand->offset = insn.at;
		operand->size = insn.parts.len;
		operand->value = read_signed(insn.code + field.at, field.size);
		if (field.relative)
			operand->value += image->addr + insn.end;
		else if (operand->kind == OPERAND_CONSTANT && !(insn.parts.rex & REX_W))
			operand->value = (__u32)operand->value;
		return true;
	}
	return false;
}

static void set_operand(const struct jit_image *image, __u32 offset, __u64 value)
{
	struct operand operand;
	struct field field;
	struct insn insn;

	decode(image, offset, &insn);
	find_operand(image, &insn, &field, &operand);
	if (field.relative)
		value -= image->addr + insn.end;
	memcpy(image->code + offset + field.at, &value, field.size);
}

/* See Documentation/arch/x86/x86_64/mm.rst. All that BPF can name in the heap is aligned. */
static bool in_kernel(__u64 value)
{
	const __u64 heap = 0xff11000000000000, heap_end = 0xfffffe0000000000;
	const __u64 text = 0xffffffff81000000, modules_end = 0xffffffffff000000;

	return (value >= heap && value < heap_end && value % 4 == 0) ||
	       (value >= text && value < modules_end);
}

static bool is_landing_pad(const struct jit_image *image, __u32 at)
{
	struct insn insn;

	return decode(image, at, &insn) && STARTS_WITH(&insn, "\xf3\x0f\x1e\xfa"); /* endbr64 */
}

const struct decoder x86_decoder = {
	.arch = "x86_64",
	.moved_base = 0xffffffffa0000000,
	.address_size = 10,
	.known_len = known_len,
	.prologue_end = prologue_end,
	.next_site = next_site,
	.is_landing_pad = is_landing_pad,
	.returns = returns,
	.next_operand = next_operand,
	.set_operand = set_operand,
	.in_kernel = in_kernel,
};
