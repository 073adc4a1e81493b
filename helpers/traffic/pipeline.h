/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_PIPELINE_H
#define __TAILCOST_PIPELINE_H

#include "../chain.h"
#include "progs/tailcall_traffic.h"

/* An object of progs/tailcall_traffic.c, with the rulesets of one shape. */
struct pipeline {
	struct bpf_object *obj;
	struct chain chain, merged;
};

/* Load an open object and join its stages. The service is the receiver's iperf3. */
int pipeline__load(struct pipeline *pipeline, struct bpf_object *obj, const char *shape);

/* The entry to the chain or the merged form. A clocked one also times each packet. */
int pipeline__entry(const struct pipeline *pipeline, bool merged, bool clocked);

/* Assert that the rules drop and the balancer balances, in both forms. */
bool pipeline__verify(const struct pipeline *pipeline, int nr_rules);

/* The counts since the load, at a moment when no packet is under way. */
int pipeline__count(const struct pipeline *pipeline, struct pipeline_counts *counts);

/*
 * Turn counts into those since before, and check that all packets went through
 * every stage, and enough of them to carry so many bytes. A failure is logged.
 */
int pipeline__prove(const struct pipeline *pipeline, const struct pipeline_counts *before,
		    struct pipeline_counts *counts, double bytes);

/* Add up the CPUs' copies of a per-CPU array's first value, which is all __u64. */
int pipeline__sum_cpus(const struct bpf_map *map, void *sum);

#endif /* __TAILCOST_PIPELINE_H */
