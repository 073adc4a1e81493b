/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_MISSES_H
#define __RUNNER_PROFILE_MISSES_H

#include "shares.h"
#include "watch.h"

#define MAX_BREAKPOINTS 4 /* x86 has that many debug registers */

/* One debug register, on every CPU. It is free while it has no events. */
struct breakpoint {
	struct events events;
	__u32 watch;
	int *used; /* of its allowance of hits, by CPU */
	__u64 armed_at;
};

/* Counts missed tail calls, with the sites taking turns on the hardware's breakpoints. */
struct misses {
	const struct tracker *tracker;
	const struct shares *shares; /* tells which programs run */
	struct watches watches;
	__u32 nr_programs;   /* that have their watches */
	struct events rings; /* all breakpoints write to these */
	struct breakpoint breakpoints[MAX_BREAKPOINTS];
	int nr_breakpoints; /* that we may use */
	double seconds, next_turn;
	double spare_hits; /* with which allowances may be topped up */
	__u64 idle_hits;   /* that were no misses */
	char problem[200]; /* why no misses can be counted; empty if they can */
};

/* If the kernel has no breakpoints to give, the rest of the profile goes on. */
void misses__open(struct misses *misses, const struct tracker *tracker,
		  const struct shares *shares);

/* Count the hits so far, let go of breakpoints that fire too often, and take turns. */
void misses__update(struct misses *misses, double seconds, double duration);

void misses__stop(struct misses *misses);
void misses__write(const struct misses *misses, struct json *json);
void misses__free(struct misses *misses);

#endif /* __RUNNER_PROFILE_MISSES_H */
