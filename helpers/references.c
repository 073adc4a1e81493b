// SPDX-License-Identifier: GPL-2.0
/* Finds the kernel addresses in a function's BPF instructions and in its machine code. */
#include <errno.h>
#include <stdlib.h>

#include "references.h"

#define LD_IMM64 (BPF_LD | BPF_IMM | BPF_DW)

static __u64 wide_value(const struct bpf_insn *insn)
{
	return (__u64)insn[1].imm << 32 | (__u32)insn[0].imm;
}

static bool names_map(const struct bpf_insn *insn)
{
	return insn->src_reg == BPF_PSEUDO_MAP_FD || insn->src_reg == BPF_PSEUDO_MAP_VALUE;
}

/* Whether a number needs more than 32 bits, with or without a sign. */
static bool is_wide(__u64 value)
{
	return value >> 32 != 0 && value >> 32 != 0xffffffff;
}

/* A mask such as 0xffffff0000000000 or 0xffff0000ffff0000 lies in the kernel's range too. */
static bool is_mask(__u64 value)
{
	int shift;

	if (!(~value & (~value + 1)))
		return true;
	for (shift = 0; shift < 64; shift += 8)
		if ((__u8)(value >> shift) != 0 && (__u8)(value >> shift) != 0xff)
			return false;
	return true;
}

/*
 * The dump does not say whether a constant is the program's own or an address that the verifier
 * put in. One that may be an address is taken for one. Replay then refuses the program.
 */
static bool is_address(__u64 value)
{
	const struct decoder *decoder = arch__decoder();

	return !is_mask(value) && (decoder ? decoder->in_kernel(value) : value >> 32 != 0);
}

/* BPF_MOV64_PERCPU_REG, which turns the address of a per-CPU variable into this CPU's. */
static bool is_per_cpu(const struct bpf_insn *insn)
{
	return insn->code == (BPF_ALU64 | BPF_MOV | BPF_X) && insn->off == -1;
}

/*
 * bpf_jit_blind_insn() loads a constant c as ax = c ^ r; ax ^= r. That register is one that
 * programs cannot name, and its number differs between kernels.
 */
static bool is_blinded(const struct bpf_insn *insn, const struct bpf_insn *end)
{
	return end - insn >= 4 && insn[0].dst_reg >= MAX_BPF_REG &&
	       insn[0].code == (BPF_CLASS(insn[1].code) | BPF_MOV | BPF_K) &&
	       insn[1].dst_reg == insn[0].dst_reg && BPF_OP(insn[1].code) == BPF_XOR;
}

/* The upper half comes first, and is shifted. Four instructions later comes the lower half. */
static bool is_blinded_address(const struct bpf_insn *insn, const struct bpf_insn *end)
{
	return is_blinded(insn, end) && insn[2].code == (BPF_ALU64 | BPF_LSH | BPF_K) &&
	       insn[2].dst_reg == insn[0].dst_reg && is_blinded(insn + 4, end) &&
	       is_address((__u64)(insn[0].imm ^ insn[1].imm) << 32 |
			  (__u32)(insn[4].imm ^ insn[5].imm));
}

enum held references__in_insn(const struct bpf_insn *insns, __u32 nr_insns, __u32 i, __u64 *addr)
{
	const struct bpf_insn *insn = insns + i, *end = insns + nr_insns;

	if (i + 1 == nr_insns)
		return HELD_NONE;
	if (insn->code == LD_IMM64) {
		*addr = wide_value(insn);
		return !names_map(insn) && is_address(*addr) ? HELD_WIDE : HELD_NONE;
	}
	*addr = (__s64)insn->imm;
	if (insn->code == (BPF_ALU64 | BPF_MOV | BPF_K) && insn->imm < 0 && is_per_cpu(insn + 1))
		return HELD_NARROW;
	if (is_blinded_address(insn, end) || (i >= 4 && is_blinded_address(insn - 4, end)) ||
	    (is_blinded(insn, end) && is_per_cpu(insn + 3)))
		return HELD_BLINDED;
	return HELD_NONE;
}

/* A function's BPF instructions, and how far its machine code has been matched with them. */
struct matcher {
	const struct jit_image *image;
	const struct bpf_insn *next, *end; /* the wide loads that have not been matched yet */
	bool lost;			   /* the wide constants are not those of the loads */
	bool has_callback;
	__u32 *shorts;
	size_t nr_shorts;
};

/* Note the addresses that the machine code may hold in 32 bits. */
static int collect_shorts(struct matcher *m, const struct bpf_insn *insns, __u32 nr_insns)
{
	__u32 i, *shorts;
	enum held held;
	__u64 addr;

	for (i = 0; i < nr_insns; i++) {
		m->has_callback |= insns[i].code == LD_IMM64 && insns[i].src_reg == BPF_PSEUDO_FUNC;
		held = references__in_insn(insns, nr_insns, i, &addr);
		if (held == HELD_NONE || held == HELD_BLINDED || is_wide(addr))
			continue;
		shorts = reallocarray(m->shorts, m->nr_shorts + 1, sizeof(*shorts));
		if (!shorts)
			return -ENOMEM;
		m->shorts = shorts;
		shorts[m->nr_shorts++] = addr;
	}
	return 0;
}

static bool is_short_address(const struct matcher *m, __u64 value)
{
	size_t i;

	for (i = 0; i < m->nr_shorts; i++)
		if (m->shorts[i] == (__u32)value)
			return true;
	/* The dump gives a callback by its number, and the machine code by its address. */
	return m->has_callback && is_address(value);
}

/*
 * The next 64-bit load whose value is wide, or NULL. The dump hides a callback's address, so
 * that is taken to be wide if this function's own address is.
 */
static const struct bpf_insn *next_wide_load(struct matcher *m)
{
	const struct bpf_insn *insn;

	while (m->end - m->next >= 2) {
		insn = m->next++;
		if (insn->code != LD_IMM64)
			continue;
		if (names_map(insn) ||
		    is_wide(insn->src_reg == BPF_PSEUDO_FUNC ? m->image->addr : wide_value(insn)))
			return insn;
	}
	return NULL;
}

/*
 * The kernel shows a map by its id in BPF and by its address in machine code, and never tells
 * which address an id has. But the JIT keeps the order of the instructions.
 */
static bool match_wide(struct matcher *m, struct code_reference *reference)
{
	const struct bpf_insn *insn = next_wide_load(m);
	__u64 value = reference->operand.value;

	if (insn && names_map(insn)) {
		reference->kind = insn->src_reg == BPF_PSEUDO_MAP_FD ? REFERENCE_MAP :
								       REFERENCE_VALUE;
		reference->map_id = insn[0].imm;
		reference->value_offset = insn[1].imm;
		return true;
	}
	m->lost |= !insn || (insn->src_reg != BPF_PSEUDO_FUNC && wide_value(insn) != value);
	return is_address(value);
}

/* Whether the operand is an address. If so, fill in the rest of the reference. */
static bool match(struct matcher *m, struct code_reference *reference)
{
	const struct operand *operand = &reference->operand;

	reference->kind = REFERENCE_DATA;
	if (operand->kind == OPERAND_CODE)
		reference->kind = REFERENCE_CODE;
	else if (operand->kind == OPERAND_BLINDED)
		reference->kind = REFERENCE_BLINDED;
	else if (operand->kind == OPERAND_CONSTANT)
		return is_wide(operand->value) ? match_wide(m, reference) :
						 is_short_address(m, operand->value);
	return true;
}

int references__find(const struct jit_image *image, const struct bpf_insn *insns, __u32 nr_insns,
		     struct code_reference **found)
{
	struct matcher m = { image, insns, insns + nr_insns };
	struct code_reference each = {}, *more;
	struct operand *operand = &each.operand;
	int err, i, count = 0;

	*found = NULL;
	err = collect_shorts(&m, insns, nr_insns);
	while (!err &&
	       arch__decoder()->next_operand(image, operand->offset + operand->size, operand)) {
		if (!match(&m, &each))
			continue;
		more = reallocarray(*found, count + 1, sizeof(each));
		if (more) {
			more[count++] = each;
			*found = more;
		} else {
			err = -ENOMEM;
		}
	}
	if (m.lost || next_wide_load(&m))
		for (i = 0; i < count; i++)
			if ((*found)[i].kind == REFERENCE_MAP ||
			    (*found)[i].kind == REFERENCE_VALUE)
				(*found)[i].kind = REFERENCE_DATA;
	free(m.shorts);
	return err ?: count;
}
