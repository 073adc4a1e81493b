/* SPDX-License-Identifier: GPL-2.0 */
/* What the profiler reads in the registers and the frame of a program that it has interrupted. */
#ifndef __TAILCOST_ARCH_FRAME_H
#define __TAILCOST_ARCH_FRAME_H

#include <stddef.h>

#include "code.h"

/* How to get from the frame reader's count_reg to the count of tail calls. */
struct count_place {
	__s32 offset; /* added to the register */
	__u32 reads;  /* 0 if that is the count, 1 if it points to it, 2 if to a pointer to it */
};

/* The instructions of a site at which a breakpoint can learn something. */
enum site_point {
	POINT_MISS,   /* where the function goes on after a miss */
	POINT_BOUNDS, /* before an indirect site checks its key */
	POINT_COUNT,  /* after the count was compared with the limit */
};

enum limit_state {
	LIMIT_NOT_REACHED,
	LIMIT_REACHED,
	LIMIT_UNSURE,
};

/* A tail call, as the registers show it at one of those points. */
struct call_state {
	__u64 array; /* the prog array's address */
	__u32 key;
	enum limit_state limit;
};

struct frame_reader {
	__u64 regs;	 /* for sample_regs_intr; the functions below get these, in perf's order */
	bool pmu_is_nmi; /* so it also samples code that runs with interrupts off */
	int ip_reg, count_reg; /* words of struct pt_regs; the second leads to the count */

	/* Where the function of this site keeps the count. False if that is not known. */
	bool (*find_count)(const struct jit_image *image, const struct site *site,
			   struct count_place *place);

	/* Whether the function has given up its frame at this offset, on its way to return. */
	bool (*has_left_frame)(const struct jit_image *image, __u32 offset);

	/* Where the jump thunk of this name is about to go, or 0. May be NULL. */
	__u64 (*thunk_target)(const char *name, const __u64 *regs);

	/* The offset of a point, and what a hit on it shows. NULL if misses cannot be counted. */
	__u32 (*offset_of)(const struct jit_image *image, const struct site *site,
			   enum site_point point);
	struct call_state (*read_call)(const struct jit_image *image, const struct site *site,
				       enum site_point point, const __u64 *regs);
};

extern const struct frame_reader x86_frame_reader, arm64_frame_reader;

/* The reader for this machine, or NULL. */
static inline const struct frame_reader *arch__frame_reader(void)
{
#if defined(__x86_64__)
	return &x86_frame_reader;
#elif defined(__aarch64__)
	return &arm64_frame_reader;
#else
	return NULL;
#endif
}

#endif /* __TAILCOST_ARCH_FRAME_H */
