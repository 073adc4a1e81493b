// SPDX-License-Identifier: GPL-2.0
/*
 * What tailcall_object puts in the slots of a user's object. None of these reads
 * its context, so each is given the type of the user's programs before it loads.
 */
#include "tailcall_common.h"
#include "tailcall_object.h"

PROG_ARRAY(behind, 1);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct object_hits);
} hits SEC(".maps");

static __always_inline void hit(__u32 marker)
{
	struct object_hits *seen;
	__u32 zero = 0;

	seen = bpf_map_lookup_elem(&hits, &zero);
	if (seen && !seen->count++)
		seen->first = marker;
}

/* Ends a run, and says where. Each slot gets a copy with its own marker. */
SEC("tc")
int marked_stop(void *ctx)
{
	hit(OBJECT_MARKER);
	return OBJECT_STOPPED;
}

/* Counts the runs that pass through a slot. */
SEC("tc")
int counter(void *ctx)
{
	hit(0);
	bpf_tail_call(ctx, &behind, 0);
	return OBJECT_STOPPED;
}

SEC("tc")
int stop(void *ctx)
{
	return OBJECT_STOPPED;
}

/* In each slot that a timed run must not reach. */
SEC("tc")
int unexpected(void *ctx)
{
	return OBJECT_UNEXPECTED;
}
