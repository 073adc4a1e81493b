// SPDX-License-Identifier: GPL-2.0
/* The sampling loop. It knows nothing of BPF, so that replay can run it too. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "pinning.h"
#include "reference.h"
#include "sampler.h"
#include "stats.h"

#define MAX_ATTEMPTS 200
#define LONGEST_WAIT 1e6 /* ns on one CPU */
#define MAX_SHARED_ATTEMPTS 20
#define NS_PER_NS_OF_WORK 3
#define LEAST_WORK 1000000 /* ns */
#define MOST_WORK 3000000  /* ns */

struct scratch {
	size_t *order;
	double *batches;	   /* plan.rounds for each case */
	double *references;	   /* one for each batch of a load */
	double patience;	   /* the ns that may still go on waiting for the core */
	unsigned long long worked; /* when the core was last given work */
	struct pinning pinning;
	unsigned int seed;
};

long sampler__preemptions(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nivcsw;
}

static void shuffle(size_t *order, size_t n, unsigned int *seed)
{
	size_t i, j;

	for (i = 0; i < n; i++) {
		j = rand_r(seed) % (i + 1);
		order[i] = order[j];
		order[j] = i;
	}
}

/*
 * Give the core some ordinary work before it is timed.
 *
 * A core that has had little to do, be it asleep, clearing pages or stalled in a hop, can
 * be a fifth slower for milliseconds. That is too little to pass for a shared core, and
 * only ordinary work ends it: a loop that just reads the clock does not.
 */
static void keep_core_awake(struct scratch *tmp)
{
	unsigned long long now = clock__now();
	unsigned long long work = MIN((now - tmp->worked) / NS_PER_NS_OF_WORK, MOST_WORK);
	volatile int turn;

	if (work < LEAST_WORK)
		return;
	while (clock__now() < now + work)
		for (turn = 0; turn < 1000; turn++)
			;
	tmp->worked = now + work;
}

/* Wait until the core is not shared. That can take seconds, so try the other cores meanwhile. */
static double wait_for_own_core(struct scratch *tmp)
{
	double reference = reference__time(), here = 0;
	unsigned long long start, took;

	while (reference__is_shared(reference) && tmp->patience > 0) {
		start = clock__now();
		if (here > LONGEST_WAIT) {
			pinning__move_on(&tmp->pinning);
			here = 0;
		}
		reference = reference__time();
		took = clock__now() - start;
		here += (double)took;
		tmp->patience -= (double)took;
	}
	return reference;
}

/* Run a batch until it is undisturbed. *reference gets the slower of the loops around it. */
static int run_batch(const struct sampler *s, struct scratch *tmp, size_t idx, double *cost,
		     double *reference, struct samples *out)
{
	int attempt, shared = 0, err;
	double before, after;

	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		if (s->plan.needs_own_core)
			keep_core_awake(tmp);
		before = s->plan.budget > 0 ? wait_for_own_core(tmp) : 0;
		err = s->batch(s->ctx, idx, cost);
		after = s->plan.budget > 0 ? reference__time() : 0;
		*reference = MAX(before, after);
		if (err == -EINTR)
			out->dropped[idx]++;
		else if (err == -EAGAIN)
			out->preempted++;
		else if (err || tmp->patience <= 0 || !reference__is_shared(after) ||
			 ++shared == MAX_SHARED_ATTEMPTS)
			return err;
	}
	return -EBUSY;
}

static int sample_load(const struct sampler *s, struct scratch *tmp, struct samples *out)
{
	size_t rounds = s->plan.rounds, round, i, idx;
	double *batches;
	int err;

	err = s->load(s->ctx);
	if (err)
		return err;
	for (round = 0; round < rounds && !err; round++) {
		shuffle(tmp->order, s->nr_cases, &tmp->seed);
		for (i = 0; i < s->nr_cases && !err; i++) {
			idx = tmp->order[i];
			err = run_batch(s, tmp, idx, &tmp->batches[idx * rounds + round],
					&tmp->references[idx * rounds + round], out);
		}
	}
	s->unload(s->ctx);
	if (err)
		return err;

	for (idx = 0; idx < s->nr_cases; idx++) {
		batches = &tmp->batches[idx * rounds];
		stats__sort(batches, rounds);
		out->values[idx * out->stride + out->nr_loads] =
			stats__quantile(batches, rounds, s->plan.exact ? 0 : 0.5);
	}
	stats__sort(tmp->references, s->nr_cases * rounds);
	out->reference[out->nr_loads++] = stats__quantile(tmp->references, s->nr_cases * rounds,
							  s->plan.needs_own_core ? 0.9 : 0.5);
	return 0;
}

/*
 * Drop the loads that ran on a shared core, unless too few would be left. This comes
 * last, because only then is the reference loop's best time known.
 */
static void drop_shared_loads(const struct sampler *s, struct samples *out)
{
	size_t load, idx, kept = 0;

	for (load = 0; load < out->nr_loads; load++)
		kept += !reference__is_shared(out->reference[load]);
	if (kept < s->plan.min_loads)
		return;
	for (load = 0, kept = 0; load < out->nr_loads; load++) {
		if (reference__is_shared(out->reference[load]))
			continue;
		for (idx = 0; idx < s->nr_cases; idx++)
			out->values[idx * out->stride + kept] = samples__of(out, idx)[load];
		out->reference[kept++] = out->reference[load];
	}
	out->nr_loads = kept;
}

static bool wants_more(const struct sampling *plan, size_t nr_loads, unsigned long long start)
{
	if (nr_loads >= plan->max_loads)
		return false;
	return nr_loads < plan->min_loads || (double)(clock__now() - start) < plan->budget * 1e9;
}

int sampler__run(const struct sampler *s, struct samples *out)
{
	unsigned long long start = clock__now();
	struct scratch tmp = {
		.order = calloc(s->nr_cases, sizeof(*tmp.order)),
		.batches = calloc(s->nr_cases * s->plan.rounds, sizeof(*tmp.batches)),
		.references = calloc(s->nr_cases * s->plan.rounds, sizeof(*tmp.references)),
		.patience = s->plan.needs_own_core ? s->plan.budget * 1e9 : 0,
		.seed = (unsigned int)start,
	};
	int err = 0;

	*out = (struct samples){
		.stride = s->plan.max_loads,
		.values = calloc(s->nr_cases * s->plan.max_loads, sizeof(*out->values)),
		.dropped = calloc(s->nr_cases, sizeof(*out->dropped)),
		.reference = calloc(s->plan.max_loads, sizeof(*out->reference)),
	};
	if (!tmp.order || !tmp.batches || !tmp.references || !out->values || !out->dropped ||
	    !out->reference)
		err = -ENOMEM;

	pinning__start(&tmp.pinning);
	while (!err && wants_more(&s->plan, out->nr_loads, start))
		err = sample_load(s, &tmp, out);
	if (!err && s->plan.needs_own_core)
		drop_shared_loads(s, out);
	pinning__end(&tmp.pinning);

	free(tmp.order);
	free(tmp.batches);
	free(tmp.references);
	if (err)
		samples__free(out);
	return err;
}

struct estimate samples__estimate_delta(const struct samples *samples, size_t a, size_t b)
{
	double deltas[samples->nr_loads];
	size_t i;

	for (i = 0; i < samples->nr_loads; i++)
		deltas[i] = samples__of(samples, a)[i] - samples__of(samples, b)[i];
	stats__sort(deltas, samples->nr_loads);
	return stats__estimate(deltas, samples->nr_loads);
}

void samples__free(struct samples *samples)
{
	free(samples->values);
	free(samples->dropped);
	free(samples->reference);
	*samples = (struct samples){};
}
