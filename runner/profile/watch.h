/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_WATCH_H
#define __RUNNER_PROFILE_WATCH_H

#include "helpers/arch/frame.h"
#include "tracker.h"

enum cause {
	CAUSE_EMPTY,
	CAUSE_PAST_THE_END,
	CAUSE_LIMIT,
	NR_CAUSES,
	NO_MISS = NR_CAUSES,
};

struct miss_count {
	__u32 array, key; /* the array's id */
	enum cause cause;
	bool has_key;	/* false for the keys that came after MAX_KEYS others */
	bool is_unsure; /* the cause follows from what the slot held when we last read it */
	__u64 count;
};

/* A prog array that a function names. */
struct named_array {
	__u64 addr;
	__u32 id;
};

/* One instruction of one site at which to put a breakpoint, and the misses that it has seen. */
struct watch {
	__u32 program, function, site;
	enum site_point point;
	__u64 addr;
	bool is_shared;	     /* other code also jumps to this instruction */
	unsigned int causes; /* a bit for each that it can see */
	enum {
		WATCH_READY,
		WATCH_IN_RESERVE, /* until the site's other watches fire too often */
		WATCH_LET_GO,
	} state;
	struct named_array *arrays;
	struct miss_count *misses;
	__u32 nr_arrays, nr_misses;
	__u64 idle_hits; /* that were no misses */
	__u64 unread;	 /* hits whose array is not known */
	__u64 watched_ns;
};

struct watches {
	struct watch *items;
	__u32 count;
};

/* Add the watches for each site of a program. */
void watches__add(struct watches *watches, const struct tracker *tracker, __u32 program);

/* Stop using a watch for good, and make ready the one in reserve for its site, if there is one. */
void watches__let_go(struct watches *watches, __u32 index);

void watches__write(const struct watches *watches, const struct tracker *tracker,
		    struct json *json);
void watches__free(struct watches *watches);

/* Take one hit of its breakpoint. Returns whether that was a miss. */
bool watch__hit(struct watch *watch, const struct tracker *tracker, const __u64 *regs);

static inline const struct site *watch__site(const struct watch *watch,
					     const struct tracker *tracker)
{
	return &tracker__function(tracker, watch->program, watch->function)->sites[watch->site];
}

#endif /* __RUNNER_PROFILE_WATCH_H */
