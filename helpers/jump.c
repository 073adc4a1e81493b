// SPDX-License-Identifier: GPL-2.0
/*
 * Tells the jump from the JIT's bytes. A version, a boot option or sysfs cannot:
 * before 5.15, spectre_v2=off leaves the retpolines in and reports "Vulnerable".
 * The sequences are those of emit_indirect_jump() in arch/x86/net/bpf_jit_comp.c.
 */
#include <string.h>

#include "jump.h"
#include "thunks.h"

#define JMP_REL32_LEN 5
#define MOVABS_LEN 10

static const struct {
	const char *name;
	const char *how_to_boot;
} jumps[NR_JUMPS] = {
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

static bool holds(const struct jit_image *image, __u32 at, const __u8 *bytes, size_t len)
{
	return at + len <= image->len && !memcmp(image->code + at, bytes, len);
}

static bool is_jmp_register(const struct jit_image *image, __u32 at)
{
	return at + 2 <= image->len && image->code[at] == 0xff &&
	       (image->code[at + 1] & 0xf8) == 0xe0;
}

/* movabs of a kernel address, whose random low bytes could pass for a jump. */
static bool is_kernel_pointer(const struct jit_image *image, __u32 at)
{
	return at + MOVABS_LEN <= image->len && (image->code[at] & 0xfe) == 0x48 &&
	       (image->code[at + 1] & 0xf8) == 0xb8 && image->code[at + MOVABS_LEN - 1] == 0xff;
}

/* Where a jmp rel32 at this offset leads, or 0. */
static __u64 jmp_target(const struct jit_image *image, __u32 at)
{
	__s32 rel;

	if (!image->addr || at + JMP_REL32_LEN > image->len || image->code[at] != 0xe9)
		return 0;
	memcpy(&rel, image->code + at + 1, sizeof(rel));
	return image->addr + at + JMP_REL32_LEN + rel;
}

static bool jumps_into(const struct jit_image *hop, const struct jit_image *next)
{
	__u64 target;
	__u32 at;

	for (at = 0; at < hop->len; at++) {
		target = jmp_target(hop, at);
		if (target && target - next->addr < next->len)
			return true;
	}
	return false;
}

/* Direct, retpoline and ITS sites all end in a jmp rel32. Only the target differs. */
static struct jump_site classify_hop(const struct jit_image *hop, const struct jit_image *next)
{
	struct jump_site site = unknown("the JIT's output holds no jump of a known shape");
	const struct thunk *thunk;
	__u32 at;

	if (jumps_into(hop, next))
		return (struct jump_site){ .jump = JUMP_DIRECT };

	for (at = 0; at < hop->len; at += is_kernel_pointer(hop, at) ? MOVABS_LEN : 1) {
		thunk = thunks__find(jmp_target(hop, at));
		if (thunk && !thunk->returns)
			return (struct jump_site){ thunk->its ? JUMP_ITS : JUMP_RETPOLINE, thunk };
		if (holds(hop, at, pause_lfence, sizeof(pause_lfence)))
			return (struct jump_site){ .jump = JUMP_RETPOLINE };
		if (holds(hop, at, lfence, sizeof(lfence)) &&
		    is_jmp_register(hop, at + sizeof(lfence)))
			return (struct jump_site){ .jump = JUMP_LFENCE };
		/* Two bytes also turn up in blinded constants, so any longer match wins. */
		if (is_jmp_register(hop, at))
			site = (struct jump_site){ .jump = JUMP_PLAIN };
	}
	return site;
}

struct jump_site jump__classify(const struct jit_image *images, unsigned int n)
{
	struct jump_site site;
	unsigned int i, interpreted = 0;

	for (i = 0; i < n; i++) {
		interpreted += !images[i].len;
		if (images[i].len && !images[i].code)
			return unknown("the kernel withholds JIT output; that needs CAP_SYSLOG "
				       "and the sysctl kernel.kptr_restrict below 2");
	}
	if (interpreted == n)
		return (struct jump_site){ .jump = JUMP_INTERPRETED };
#ifndef __x86_64__
	return unknown("only x86-64 code is understood");
#endif

	site = classify_hop(&images[0], &images[1]);
	for (i = 1; i + 1 < n; i++)
		if (classify_hop(&images[i], &images[i + 1]).jump != site.jump)
			return unknown("the hops of one chain make different jumps");
	return site;
}
