/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_SAMPLER_H
#define __TAILCOST_SAMPLER_H

#include <stdbool.h>
#include <stddef.h>

#include "clock.h"
#include "stats.h"

/* How long to go on, and how the batches of one load become one sample. */
struct sampling {
	double budget;	 /* seconds; min_loads are taken however long they need */
	double spare;	 /* more seconds, for as long as the samples are not precise */
	double overtime; /* yet more, for as long as fewer than min_loads are good */
	size_t min_loads;
	size_t max_loads;
	size_t rounds; /* batches of each case in one load */
	bool exact;    /* a count only errs upwards: keep the least batch, not the median */
	/*
	 * Run a batch again if the reference loop shows that the core was shared, and
	 * leave out loads in which it mostly was. For short batches with no side effect.
	 */
	bool needs_own_core;
	/*
	 * Also leave out the loads in which any case was far slower than in its best one.
	 * For long straight code, which some placements make up to twice as slow.
	 */
	bool fast_loads_only;
};

struct samples;

/*
 * One sample is one fresh load, because where code lands in memory moves its
 * time more than noise does. All callbacks return 0 or a negative errno.
 */
struct sampler {
	struct sampling plan;
	size_t nr_cases;
	void *ctx;
	/* Put the code under test at new addresses. Leave nothing behind on failure. */
	int (*load)(void *ctx);
	/*
	 * Give the cost of one run of a case. -EINTR (a signal) and -EAGAIN (the
	 * scheduler) discard the batch and have it run again.
	 */
	int (*batch)(void *ctx, size_t idx, double *cost);
	void (*unload)(void *ctx);
	/* Optional. Whether the samples so far are enough, so that the rest of the budget is saved. */
	bool (*is_precise)(void *ctx, const struct samples *samples);
};

struct samples {
	size_t nr_loads;
	size_t stride;
	double *values;
	unsigned int *dropped;	/* for each case, the batches that a signal interrupted */
	unsigned int preempted; /* batches that were run again because another task had the CPU */
	double *reference;	/* for each load, the reference loop's ns; 0 without a budget */
	size_t nr_tried;	/* the loads, with those that were left out */
	size_t nr_slow;	  /* those of them that fast_loads_only found slow on a core of their own */
	const char *mark; /* for every figure of these samples; steadiness__check() sets it */
};

/* Fails with a callback's error, or with -EBUSY if a batch never gets through. */
int sampler__run(const struct sampler *sampler, struct samples *out);

/* The nr_loads samples of a case. Equal indices in two cases are the same load. */
static inline const double *samples__of(const struct samples *samples, size_t idx)
{
	return samples->values + idx * samples->stride;
}

/* Of one case, and of case a less case b, load by load. */
struct estimate samples__estimate(const struct samples *samples, size_t idx);
struct estimate samples__estimate_delta(const struct samples *samples, size_t a, size_t b);

void samples__free(struct samples *samples);

/* How often this process has lost the CPU to another task. */
long sampler__preemptions(void);

#endif /* __TAILCOST_SAMPLER_H */
