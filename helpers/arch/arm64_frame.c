// SPDX-License-Identifier: GPL-2.0
/* Reads an interrupted program on arm64. See emit_bpf_tail_call() in the JIT. */
#include <string.h>

#include "frame.h"

#define COUNT_REG 26
#define PT_REGS_PC 32
#define INSN_SIZE 4
#define RET 0xd65f03c0
#define MAX_EPILOGUE 12 /* instructions */

static __u32 insn_at(const struct jit_image *image, __u32 offset)
{
	__u32 insn;

	memcpy(&insn, image->code + offset, sizeof(insn));
	return insn;
}

/* The site compares x26 itself with the limit, or since 6.12 what it has loaded through x26. */
static bool find_count(const struct jit_image *image, const struct site *site,
		       struct count_place *place)
{
	if (site->count_at < 0)
		return false;
	*place = (struct count_place){
		.reads = (insn_at(image, site->count_at) >> 5 & 0x1f) != COUNT_REG,
	};
	return true;
}

/* The epilogue gives x26 back to the caller. It ends in the function's only ret. */
static bool has_left_frame(const struct jit_image *image, __u32 offset)
{
	__u32 at = offset & ~(INSN_SIZE - 1), end = at + MAX_EPILOGUE * INSN_SIZE;

	for (; at < end && at + INSN_SIZE <= image->len; at += INSN_SIZE)
		if (insn_at(image, at) == RET)
			return true;
	return false;
}

const struct frame_reader arm64_frame_reader = {
	.ip_reg = PT_REGS_PC,
	.count_reg = COUNT_REG,
	.find_count = find_count,
	.has_left_frame = has_left_frame,
};
