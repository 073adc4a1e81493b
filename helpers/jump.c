// SPDX-License-Identifier: GPL-2.0
/*
 * Tells the jump from the JIT's bytes. A version, a boot option or sysfs cannot:
 * before 5.16, spectre_v2=off leaves the retpolines in and reports "Vulnerable".
 * The sequences are those of emit_indirect_jump() in arch/x86/net/bpf_jit_comp.c.
 */
#include <string.h>

#include "jump.h"
#include "thunks.h"
#include "x86.h"

#define JMP_REL32 0xe9
#define JMP_REL32_LEN 5

/* It stops early at an instruction that is not known. */
#define for_each_insn(at, image) for ((at) = 0; length_at(image, at); (at) += length_at(image, at))

static const struct {
	const char *name;
	const char *how_to_boot;
} jumps[] = {
	[JUMP_MIXED] = { "mixed", NULL },
	[JUMP_UNKNOWN] = { "unknown", NULL },
	[JUMP_DIRECT] = { "direct", "-k v6.12" },
	[JUMP_RETPOLINE] = { "retpoline", "-k v6.12 --retpoline on" },
	[JUMP_LFENCE] = { "lfence", "-k v6.12 --retpoline lfence" },
	[JUMP_ITS] = { "its", "-k v6.12 --retpoline its" },
	[JUMP_PLAIN] = { "plain", "-k v6.12 --retpoline off" },
	[JUMP_INTERPRETED] = { "interpreted",
			       "-k v6.12 --append sysctl.net.core.bpf_jit_enable=0" },
};

static const __u8 lfence[] = { 0x0f, 0xae, 0xe8 };
static const __u8 pause_lfence[] = { 0xf3, 0x90, 0x0f, 0xae, 0xe8 };

const char *jump__name(enum jump jump)
{
	return jumps[jump].name;
}

const char *jump__how_to_boot(enum jump jump)
{
	return jumps[jump].how_to_boot;
}

static struct jump_site unknown(const char *reason)
{
	return (struct jump_site){ .jump = JUMP_UNKNOWN, .reason = reason };
}

static __u32 length_at(const struct jit_image *image, __u32 at)
{
	return image->code ? x86__length(image->code + at, image->len - at) : 0;
}

static bool decodes(const struct jit_image *image)
{
	__u32 at;

	for_each_insn(at, image)
		;
	return at == image->len;
}

static bool holds(const struct jit_image *image, __u32 at, const __u8 *bytes, size_t len)
{
	return at + len <= image->len && !memcmp(image->code + at, bytes, len);
}

static bool is_jmp_register(const struct jit_image *image, __u32 at)
{
	return at + 2 <= image->len && image->code[at] == 0xff &&
	       (image->code[at + 1] & 0xf8) == 0xe0;
}

/* Where a jmp rel32 at this offset leads, or 0. */
static __u64 jmp_target(const struct jit_image *image, __u32 at)
{
	__s32 rel;

	if (!image->addr || at + JMP_REL32_LEN > image->len || image->code[at] != JMP_REL32)
		return 0;
	memcpy(&rel, image->code + at + 1, sizeof(rel));
	return image->addr + at + JMP_REL32_LEN + rel;
}

bool jump__reaches(const struct graph *graph, __u64 addr)
{
	const struct program *p;
	__u32 i, at;

	for (p = graph->programs; p < graph->programs + graph->nr_programs; p++)
		for (i = 0; i < p->nr_functions; i++)
			for_each_insn(at, &p->functions[i].image)
				if (jmp_target(&p->functions[i].image, at) == addr)
					return true;
	return false;
}

/* A tail call enters a main function, just past the start of its prologue. */
static bool enters_a_program(const struct graph *graph, const struct jit_image *hop)
{
	const struct program *p;
	__u64 target;
	__u32 at;

	for_each_insn(at, hop) {
		target = jmp_target(hop, at);
		for (p = graph->programs; target && p < graph->programs + graph->nr_programs; p++) {
			const struct jit_image *entry = &p->functions[0].image;

			if (entry != hop && target - entry->addr < entry->len)
				return true;
		}
	}
	return false;
}

/* Direct, retpoline and ITS sites all end in a jmp rel32. Only the target differs. */
static enum jump indirect_jump(const struct jit_image *hop)
{
	const struct thunk *thunk;
	__u32 at;

	for_each_insn(at, hop) {
		thunk = thunks__find(jmp_target(hop, at));
		if (thunk && !thunk->returns)
			return thunk->its ? JUMP_ITS : JUMP_RETPOLINE;
		if (holds(hop, at, pause_lfence, sizeof(pause_lfence)))
			return JUMP_RETPOLINE;
		if (holds(hop, at, lfence, sizeof(lfence)) &&
		    is_jmp_register(hop, at + sizeof(lfence)))
			return JUMP_LFENCE;
		if (is_jmp_register(hop, at))
			return JUMP_PLAIN;
	}
	return JUMP_UNKNOWN;
}

static bool has_insn(const struct jit_image *hop, __u32 from, const __u8 *bytes, size_t len)
{
	__u32 at;

	for_each_insn(at, hop)
		if (at >= from && holds(hop, at, bytes, len))
			return true;
	return false;
}

/* Only a site that is not direct reads a slot: mov ptrs(%rsi,%rdx,8), into rax or rcx. */
static bool reads_a_slot(const struct jit_image *hop)
{
	static const __u8 into_rax[] = { 0x48, 0x8b, 0x84, 0xd6 };
	static const __u8 into_rcx[] = { 0x48, 0x8b, 0x8c, 0xd6 };

	return has_insn(hop, 0, into_rax, sizeof(into_rax)) ||
	       has_insn(hop, 0, into_rcx, sizeof(into_rcx));
}

/* A direct site whose slot is empty has a nop for its jump. The prologue's is in the first bytes. */
static bool has_a_nop_past_its_prologue(const struct jit_image *hop)
{
	static const __u8 nop5[] = { 0x0f, 0x1f, 0x44, 0x00, 0x00 };

	return has_insn(hop, 12, nop5, sizeof(nop5));
}

static enum jump classify(const struct graph *graph, const struct jit_image *hop)
{
	enum jump indirect = indirect_jump(hop);

	if (!decodes(hop))
		return JUMP_UNKNOWN;
	if (enters_a_program(graph, hop))
		return reads_a_slot(hop) && indirect != JUMP_UNKNOWN ? JUMP_MIXED : JUMP_DIRECT;
	if ((indirect == JUMP_UNKNOWN || indirect == JUMP_PLAIN) && !reads_a_slot(hop) &&
	    has_a_nop_past_its_prologue(hop))
		return JUMP_DIRECT;
	return indirect;
}

static struct jump_site classify_all(const struct graph *graph, const struct program *first,
				     const struct program *end)
{
	enum jump common = JUMP_NONE, jump;
	const struct program *p;
	__u32 i;

	for (p = first; p < end; p++) {
		for (i = 0; i < p->nr_functions; i++) {
			if (!program__makes_tail_call(p, &p->functions[i]))
				continue;
#ifndef __x86_64__
			return unknown("only x86-64 code is understood");
#endif
			jump = classify(graph, &p->functions[i].image);
			if (jump == JUMP_UNKNOWN)
				return unknown("the JIT's output holds no jump of a known shape");
			common = common == JUMP_NONE || common == jump ? jump : JUMP_MIXED;
		}
	}
	return (struct jump_site){ .jump = common };
}

static struct jump_site jump_of(const struct graph *graph, const struct program *first,
				const struct program *end)
{
	bool uses_maps = false, compiled = false, withheld = false;
	const struct program *p;

	for (p = first; p < end; p++) {
		uses_maps |= p->nr_maps > 0;
		compiled |= p->functions[0].image.len > 0;
		withheld |= p->functions[0].image.len && !p->functions[0].image.code;
	}
	if (withheld)
		return (struct jump_site){
			.jump = uses_maps ? JUMP_UNKNOWN : JUMP_NONE,
			.reason = "the kernel withholds JIT output; that needs CAP_SYSLOG "
				  "and the sysctl kernel.kptr_restrict below 2",
		};
	if (!compiled)
		return (struct jump_site){ .jump = JUMP_INTERPRETED };
	return classify_all(graph, first, end);
}

/* What follows the instruction that leaves the frame: see emit_return() in the JIT. */
static const char *return_of(const struct jit_image *image)
{
	const __u8 leave = 0xc9, pop_rbp = 0x5d, ret = 0xc3;
	const struct thunk *thunk;
	__u64 target;
	__u32 at;

	for_each_insn(at, image) {
		if (!holds(image, at, &leave, 1) && !holds(image, at, &pop_rbp, 1))
			continue;
		if (holds(image, at + 1, &ret, 1))
			return "plain";
		target = jmp_target(image, at + 1);
		thunk = thunks__find(target);
		if (thunk && thunk->returns)
			return thunk->name;
		if (target && !thunk && image->code[at] == leave)
			return "thunk";
	}
	return NULL;
}

const char *jump__returns(const struct graph *graph)
{
	const char *returns = NULL;
#ifdef __x86_64__
	__u32 i;

	for (i = 0; i < graph->nr_programs && !returns; i++)
		returns = return_of(&graph->programs[i].functions[0].image);
#endif
	return returns ?: "unknown";
}

struct jump_site jump__of_graph(const struct graph *graph)
{
	return jump_of(graph, graph->programs, graph->programs + graph->nr_programs);
}

struct jump_site jump__of_program(const struct graph *graph, const struct program *program)
{
	return jump_of(graph, program, program + 1);
}
