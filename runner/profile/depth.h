/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_DEPTH_H
#define __RUNNER_PROFILE_DEPTH_H

#include "events.h"
#include "tracker.h"

/* Samples how many tail calls came before each tracked program. */
struct depth {
	const struct tracker *tracker;
	struct tailcall_depth *skel;
	struct events events;
	__u32 nr_programs; /* that the BPF program has been told of */
	char problem[200]; /* why there are no depths; empty if there are */
};

/* Open the events, still disabled. If the kernel refuses, the rest of the profile goes on. */
void depth__open(struct depth *depth, const struct tracker *tracker);

/* Take in the programs that the tracker has gained. */
void depth__update(struct depth *depth);

void depth__write(const struct depth *depth, struct json *json);
void depth__free(struct depth *depth);

#endif /* __RUNNER_PROFILE_DEPTH_H */
