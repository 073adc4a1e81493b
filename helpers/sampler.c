// SPDX-License-Identifier: GPL-2.0
/* The sampling loop. It knows nothing of BPF, so that replay can run it too. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <stdlib.h>
#include <string.h>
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
#define SLOW_LOAD 1.25	   /* times the best one; as in scripts/tailcost/replay/timed.py */

/* The machine's speed wanders, and an interval from too short a time would not show that. */
#define LEAST_SHARE_OF_BUDGET 0.25
#define LEAST_LOADS_TO_STOP 30

struct scratch {
	struct samples all; /* every load so far, the good and the bad */
	double *flaws;	    /* for each of them, as flaw_of() gives it */
	double *best;	    /* for each case, its least time */
	size_t *order;
	double *batches;	   /* plan.rounds for each case */
	double *references;	   /* one for each batch of a load */
	double patience;	   /* the ns that may still go on waiting for the core */
	double latest;		   /* the reference loop's time, if nothing has run since; or 0 */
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
	tmp->latest = 0;
}

/* Wait until the core is not shared. That can take seconds, so try the other cores meanwhile. */
static double wait_for_own_core(struct scratch *tmp)
{
	double reference = tmp->latest ?: reference__time(), here = 0;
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
		tmp->latest = err ? 0 : after;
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

/* Add one load to tmp->all. The batches that had to be run again are counted in out. */
static int sample_load(const struct sampler *s, struct scratch *tmp, struct samples *out)
{
	struct samples *all = &tmp->all;
	size_t rounds = s->plan.rounds, round, i, idx;
	double *batches, value;
	int err;

	err = s->load(s->ctx);
	if (err)
		return err;
	tmp->latest = 0;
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
		value = stats__quantile(batches, rounds, s->plan.exact ? 0 : 0.5);
		all->values[idx * all->stride + all->nr_loads] = value;
		tmp->best[idx] = all->nr_loads ? MIN(tmp->best[idx], value) : value;
	}
	stats__sort(tmp->references, s->nr_cases * rounds);
	all->reference[all->nr_loads++] = stats__quantile(tmp->references, s->nr_cases * rounds,
							  s->plan.needs_own_core ? 0.9 : 0.5);
	return 0;
}

/* How slow a load's slowest case was, against that case's best load. Above 1 is too slow. */
static double slowness(const struct sampler *s, const struct scratch *tmp, size_t load)
{
	double most = 0;
	size_t idx;

	for (idx = 0; idx < s->nr_cases && s->plan.fast_loads_only; idx++)
		most = MAX(most, samples__of(&tmp->all, idx)[load] / (tmp->best[idx] * SLOW_LOAD));
	return most;
}

/* How far a load is from a good one. Above 1 it ran on a shared core, or was slow. */
static double flaw_of(const struct sampler *s, const struct scratch *tmp, size_t load)
{
	double shared = REFERENCE_SHARED * reference__least().jumps;

	if (!s->plan.needs_own_core || !shared)
		return 0;
	return MAX(tmp->all.reference[load] / shared, slowness(s, tmp, load));
}

/*
 * Copy the good loads to out, and return their number. If there are fewer than min_loads,
 * the next best make up for it. A load that passed may fail later, once better times are known.
 */
static size_t select_loads(const struct sampler *s, struct scratch *tmp, struct samples *out)
{
	const struct samples *all = &tmp->all;
	size_t load, idx, good = 0;
	double worst;

	for (load = 0; load < all->nr_loads; load++) {
		tmp->flaws[load] = flaw_of(s, tmp, load);
		good += tmp->flaws[load] <= 1;
	}
	stats__sort(tmp->flaws, all->nr_loads);
	worst = tmp->flaws[MIN(MAX(MAX(good, s->plan.min_loads), 1), all->nr_loads) - 1];

	out->nr_loads = out->nr_slow = 0;
	out->nr_tried = all->nr_loads;
	for (load = 0; load < all->nr_loads; load++) {
		out->nr_slow += slowness(s, tmp, load) > 1 &&
				!reference__is_shared(all->reference[load]);
		if (flaw_of(s, tmp, load) > worst)
			continue;
		for (idx = 0; idx < s->nr_cases; idx++)
			out->values[idx * out->stride + out->nr_loads] = samples__of(all,
										     idx)[load];
		out->reference[out->nr_loads++] = all->reference[load];
	}
	return good;
}

static double longest(const struct sampling *plan)
{
	return plan->budget + plan->spare + plan->overtime;
}

static bool wants_more(const struct sampler *s, struct scratch *tmp, struct samples *out,
		       double seconds)
{
	const struct sampling *plan = &s->plan;
	size_t nr_loads = tmp->all.nr_loads;

	if (nr_loads >= plan->max_loads)
		return false;
	if (nr_loads < MAX(plan->min_loads, 1))
		return true;
	if (seconds >= longest(plan))
		return false;
	if (seconds >= plan->budget && select_loads(s, tmp, out) < plan->min_loads)
		return true;
	if (seconds >= plan->budget)
		return seconds < plan->budget + plan->spare && s->is_precise &&
		       !s->is_precise(s->ctx, out);

	/* Look only when there are a tenth more loads, since a look sorts them all. */
	if (!s->is_precise || seconds < LEAST_SHARE_OF_BUDGET * plan->budget ||
	    nr_loads < out->nr_tried + out->nr_tried / 10)
		return true;
	return select_loads(s, tmp, out) < LEAST_LOADS_TO_STOP || !s->is_precise(s->ctx, out);
}

static int allocate(const struct sampler *s, struct samples *samples)
{
	*samples = (struct samples){
		.stride = s->plan.max_loads,
		.values = calloc(s->nr_cases * s->plan.max_loads, sizeof(*samples->values)),
		.dropped = calloc(s->nr_cases, sizeof(*samples->dropped)),
		.reference = calloc(s->plan.max_loads, sizeof(*samples->reference)),
	};
	return samples->values && samples->dropped && samples->reference ? 0 : -ENOMEM;
}

int sampler__run(const struct sampler *s, struct samples *out)
{
	unsigned long long start = clock__now();
	struct scratch tmp = {
		.flaws = calloc(s->plan.max_loads, sizeof(*tmp.flaws)),
		.best = calloc(s->nr_cases, sizeof(*tmp.best)),
		.order = calloc(s->nr_cases, sizeof(*tmp.order)),
		.batches = calloc(s->nr_cases * s->plan.rounds, sizeof(*tmp.batches)),
		.references = calloc(s->nr_cases * s->plan.rounds, sizeof(*tmp.references)),
		.patience = s->plan.needs_own_core ? longest(&s->plan) * 1e9 : 0,
		.seed = (unsigned int)start,
	};
	int err = allocate(s, out) ?: allocate(s, &tmp.all);

	if (!tmp.flaws || !tmp.best || !tmp.order || !tmp.batches || !tmp.references)
		err = -ENOMEM;

	pinning__start(&tmp.pinning);
	while (!err && wants_more(s, &tmp, out, (double)(clock__now() - start) / 1e9))
		err = sample_load(s, &tmp, out);
	if (!err)
		select_loads(s, &tmp, out);
	pinning__end(&tmp.pinning);

	samples__free(&tmp.all);
	free(tmp.flaws);
	free(tmp.best);
	free(tmp.order);
	free(tmp.batches);
	free(tmp.references);
	if (err)
		samples__free(out);
	return err;
}

struct estimate samples__estimate(const struct samples *samples, size_t idx)
{
	double sorted[samples->nr_loads];

	memcpy(sorted, samples__of(samples, idx), sizeof(sorted));
	stats__sort(sorted, samples->nr_loads);
	return stats__estimate(sorted, samples->nr_loads);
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
