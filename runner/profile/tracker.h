/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_TRACKER_H
#define __RUNNER_PROFILE_TRACKER_H

#include "helpers/graph.h"

#define MAX_CHANGES 100 /* that are kept; the rest are only counted */

/* A function of the graph, by where its code lies. */
struct code_range {
	__u64 start; /* first, for last_at_or_below() */
	__u32 program, function;
};

struct tracked_program {
	int fd;	      /* keeps its addresses from being used again; negative if it had gone */
	double since; /* the seconds into the profile at which it was first seen */
	bool unloaded;
};

/* What a prog array holds now. The graph keeps what it held at first. */
struct tracked_array {
	__u32 id, max_entries;
	__u32 *program_ids; /* by key; 0 for an empty slot */
	bool changed;
};

struct slot_change {
	double seconds;
	__u32 array, key, before, after; /* ids */
};

/* Follows a graph's programs and slots while they are profiled. It adds new ones to the graph. */
struct tracker {
	struct graph *graph;
	bool takes_all; /* also follow new chains that share no array with the graph */
	struct tracked_program *programs; /* by index in the graph */
	struct tracked_array *arrays;
	struct code_range *ranges;
	__u32 nr_programs, nr_arrays, nr_ranges;
	__u32 nr_maps_seen; /* of the graph's */
	__u32 newest_id;    /* of all programs on the machine */
	struct slot_change changes[MAX_CHANGES];
	__u64 nr_changes;
	bool is_incomplete; /* a new program could not be added */
};

void tracker__start(struct tracker *tracker, struct graph *graph, bool takes_all);

/* Look for new programs and changed slots. */
void tracker__update(struct tracker *tracker, double seconds);

/* Let go of the programs, and find out which of them nobody else still held. */
void tracker__stop(struct tracker *tracker);

void tracker__write(const struct tracker *tracker, struct json *json);
void tracker__free(struct tracker *tracker);

/* These return NULL if there is none. */
const struct code_range *tracker__code_at(const struct tracker *tracker, __u64 addr);
const struct tracked_array *tracker__array(const struct tracker *tracker, __u32 id);

static inline const struct function *tracker__function(const struct tracker *tracker, __u32 program,
						       __u32 function)
{
	return &tracker->graph->programs[program].functions[function];
}

/* For arrays of items that start with a 64-bit address. The search needs them sorted. */
void sort_by_address(void *items, size_t count, size_t size);
const void *last_at_or_below(const void *items, size_t count, size_t size, __u64 addr);

#endif /* __RUNNER_PROFILE_TRACKER_H */
