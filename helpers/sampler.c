// SPDX-License-Identifier: GPL-2.0
/* The sampling loop. It knows nothing of BPF, so that replay can run it too. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "sampler.h"
#include "stats.h"

#define MAX_ATTEMPTS 200
#define REFERENCE_TURNS 10000

struct scratch {
	size_t *order;
	double *batches; /* plan.rounds for each case */
	unsigned int seed;
};

unsigned long long sampler__now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

long sampler__preemptions(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nivcsw;
}

/*
 * Work that never changes, so its time is the machine's speed. The additions do not
 * wait for each other: it slows with the clock, and also with a busy sibling thread.
 */
static double __attribute__((noinline, aligned(64))) time_reference_loop(void)
{
	unsigned long long start = sampler__now();
	unsigned long a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, turn;

	for (turn = REFERENCE_TURNS; turn; turn--) {
		a += turn, b += turn, c += turn, d += turn, e += turn, f += turn;
		asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
	}
	return (double)(sampler__now() - start);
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

static int run_batch(const struct sampler *s, size_t idx, double *cost, struct samples *out)
{
	int attempt, err;

	for (attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		err = s->batch(s->ctx, idx, cost);
		if (err == -EINTR)
			out->dropped[idx]++;
		else if (err == -EAGAIN)
			out->preempted++;
		else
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
			err = run_batch(s, idx, &tmp->batches[idx * rounds + round], out);
		}
	}
	if (s->plan.budget > 0)
		out->reference[out->nr_loads] = time_reference_loop();
	s->unload(s->ctx);
	if (err)
		return err;

	for (idx = 0; idx < s->nr_cases; idx++) {
		batches = &tmp->batches[idx * rounds];
		stats__sort(batches, rounds);
		out->values[idx * out->stride + out->nr_loads] =
			stats__quantile(batches, rounds, s->plan.exact ? 0 : 0.5);
	}
	out->nr_loads++;
	return 0;
}

/* A move to another CPU would empty the caches and the predictors. */
static bool pin_to_this_cpu(cpu_set_t *before)
{
	int cpu = sched_getcpu();
	cpu_set_t one;

	if (cpu < 0 || sched_getaffinity(0, sizeof(*before), before))
		return false;
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	return !sched_setaffinity(0, sizeof(one), &one);
}

static bool wants_more(const struct sampling *plan, size_t nr_loads, unsigned long long start)
{
	if (nr_loads >= plan->max_loads)
		return false;
	return nr_loads < plan->min_loads || (double)(sampler__now() - start) < plan->budget * 1e9;
}

int sampler__run(const struct sampler *s, struct samples *out)
{
	unsigned long long start = sampler__now();
	struct scratch tmp = {
		.order = calloc(s->nr_cases, sizeof(*tmp.order)),
		.batches = calloc(s->nr_cases * s->plan.rounds, sizeof(*tmp.batches)),
		.seed = (unsigned int)start,
	};
	cpu_set_t cpus;
	bool pinned;
	int err = 0;

	*out = (struct samples){
		.stride = s->plan.max_loads,
		.values = calloc(s->nr_cases * s->plan.max_loads, sizeof(*out->values)),
		.dropped = calloc(s->nr_cases, sizeof(*out->dropped)),
		.reference = calloc(s->plan.max_loads, sizeof(*out->reference)),
	};
	if (!tmp.order || !tmp.batches || !out->values || !out->dropped || !out->reference)
		err = -ENOMEM;

	pinned = pin_to_this_cpu(&cpus);
	while (!err && wants_more(&s->plan, out->nr_loads, start))
		err = sample_load(s, &tmp, out);
	if (pinned)
		sched_setaffinity(0, sizeof(cpus), &cpus);

	free(tmp.order);
	free(tmp.batches);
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
