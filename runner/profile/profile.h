/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_H
#define __RUNNER_PROFILE_H

#include "helpers/graph.h"

struct profile_request {
	double seconds;
	bool misses;
	bool takes_all; /* no programs were named, so chains that are loaded meanwhile count too */
	int output;	/* exit if this descriptor's reader goes away; -1 for a file */
};

/*
 * Profile a graph's programs while they run, and write a record of type "profile". The
 * graph gains the programs that join its chains meanwhile. Exits if it cannot sample.
 */
void profile__record(struct graph *graph, const struct profile_request *request);

#endif /* __RUNNER_PROFILE_H */
