// SPDX-License-Identifier: GPL-2.0
/*
 * Reads an interrupted program on x86-64. At a site, rsi holds the array and edx the
 * key, and both survive a miss. See emit_bpf_tail_call_indirect() in the JIT.
 */
#include <string.h>

#include "frame.h"

/* The sampled registers, and their bits in enum perf_event_x86_regs. */
enum {
	RAX,
	RCX,
	RDX,
	RSI,
	RFLAGS
};
#define SAMPLED_REGS (1 << 0 | 1 << 2 | 1 << 3 | 1 << 4 | 1 << 9)
#define PT_REGS_RBP 4
#define PT_REGS_RIP 16

#define CARRY_FLAG 0x01
#define ZERO_FLAG 0x40
#define LIMIT 33

/* Since 116e04ba1459 (6.12) the frame holds a pointer to the count: cmp qword ptr [rax], 33. */
static bool counts_through_pointer(const struct jit_image *image, const struct site *site)
{
	return !memcmp(image->code + site->count_at, "\x48\x83\x38", 3);
}

/* The comparison follows a load from [rbp + disp32] or, in the newest kernels, [rbp + disp8]. */
static bool find_count(const struct jit_image *image, const struct site *site,
		       struct count_place *place)
{
	const __u8 *compare = image->code + site->count_at;

	if (site->count_at < 6)
		return false;
	if (!memcmp(compare - 6, "\x8b\x85", 2))
		memcpy(&place->offset, compare - 4, sizeof(place->offset));
	else if (!memcmp(compare - 3, "\x8b\x45", 2))
		place->offset = compare[-1] - 256;
	else
		return false;
	place->reads = counts_through_pointer(image, site) ? 2 : 1;
	return true;
}

/* Only the ret, or the jump to a return thunk, follows the leave. */
static bool has_left_frame(const struct jit_image *image, __u32 offset)
{
	const __u8 leave = 0xc9, ret = 0xc3, jmp = 0xe9, *at = image->code + offset;

	return offset && at[-1] == leave && (*at == ret || *at == jmp);
}

/* A site jumps through rcx, and before 5.10 through rax. */
static __u64 thunk_target(const char *name, const __u64 *regs)
{
	if (strstr(name, "_rcx"))
		return regs[RCX];
	return strstr(name, "_rax") ? regs[RAX] : 0;
}

static __u32 branch_on_count(const struct jit_image *image, const struct site *site)
{
	const __u8 rex_w = 0x48;

	return site->count_at + (image->code[site->count_at] == rex_w ? 4 : 3);
}

static __u32 offset_of(const struct jit_image *image, const struct site *site,
		       enum site_point point)
{
	if (point == POINT_COUNT)
		return branch_on_count(image, site);
	return point == POINT_MISS ? site->miss : site->start;
}

/* Whether the branch will be taken. It is a jae after "cmp 33", or a ja after "cmp 32". */
static bool branches(const __u8 *branch, __u64 flags)
{
	const __u8 two_byte_opcode = 0x0f, above = 0x7;
	__u8 condition = branch[*branch == two_byte_opcode] & 0xf;

	return !(flags & CARRY_FLAG) && !(condition == above && flags & ZERO_FLAG);
}

/* Tell a miss at the limit from one at an empty slot, by what the site's last check left. */
static enum limit_state limit_after_miss(const struct jit_image *image, const struct site *site,
					 const __u64 *regs)
{
	/* eax holds the count, which a call to an empty slot has already increased. */
	if (!counts_through_pointer(image, site))
		return (__u32)regs[RAX] < LIMIT ? LIMIT_NOT_REACHED : LIMIT_UNSURE;
	if (!(regs[RFLAGS] & ZERO_FLAG))
		return LIMIT_NOT_REACHED;
	/* An indirect site loads the slot into rcx, and a NULL there sets the flag too. */
	return site->jump == JUMP_DIRECT || regs[RCX] ? LIMIT_REACHED : LIMIT_UNSURE;
}

static struct call_state read_call(const struct jit_image *image, const struct site *site,
				   enum site_point point, const __u64 *regs)
{
	struct call_state call = { regs[RSI], (__u32)regs[RDX], LIMIT_NOT_REACHED };

	if (point == POINT_MISS)
		call.limit = limit_after_miss(image, site, regs);
	if (point == POINT_COUNT &&
	    branches(image->code + branch_on_count(image, site), regs[RFLAGS]))
		call.limit = LIMIT_REACHED;
	return call;
}

const struct frame_reader x86_frame_reader = {
	.regs = SAMPLED_REGS,
	.pmu_is_nmi = true,
	.ip_reg = PT_REGS_RIP,
	.count_reg = PT_REGS_RBP,
	.find_count = find_count,
	.has_left_frame = has_left_frame,
	.thunk_target = thunk_target,
	.offset_of = offset_of,
	.read_call = read_call,
};
