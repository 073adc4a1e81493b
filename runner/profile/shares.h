/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_SHARES_H
#define __RUNNER_PROFILE_SHARES_H

#include "events.h"
#include "helpers/arch/thunks.h"
#include "tracker.h"

/* The parts of a program in which a sample can fall. */
enum part {
	PART_OWN,
	PART_HELPERS, /* whatever kernel code it has called */
	PART_DIRECT_SITES,
	PART_INDIRECT_SITES,
	PART_THUNKS,   /* on the way into it */
	PART_PROLOGUE, /* of its main function, which a tail call runs too */
	NR_PARTS,
};

struct line_samples {
	__u64 start; /* of its machine code; first, for last_at_or_below() */
	__u32 insn;  /* counted from the program's start */
	__u64 samples;
};

struct program_samples {
	__u64 parts[NR_PARTS];
	struct line_samples *lines; /* read at the program's first sample */
	__u32 nr_lines;
};

/* Samples every CPU, and counts the samples that fall in each tracked program. */
struct shares {
	const struct tracker *tracker;
	struct events events;
	bool counts_cycles;
	struct program_samples *programs; /* by index in the graph */
	struct address_range {
		__u64 start, end;
	} interrupts[2]; /* the kernel's entries for hard and for soft interrupts */
	__u64 lost, throttled;
};

/* Open the events, still disabled. Exits if the kernel refuses. */
void shares__open(struct shares *shares, const struct tracker *tracker);
void shares__drain(struct shares *shares);

/* Exits if the kernel has stopped sampling a CPU, whose programs would then seem idle. */
void shares__check_counters(const struct shares *shares);

bool shares__has_samples(const struct shares *shares, __u32 program);
void shares__write(const struct shares *shares, struct json *json);
void shares__free(struct shares *shares);

#endif /* __RUNNER_PROFILE_SHARES_H */
