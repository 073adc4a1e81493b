// SPDX-License-Identifier: GPL-2.0
/*
 * waking LOAD_NS SLEEP_US: each load is busy for LOAD_NS, and the first try at its
 * batch sleeps for SLEEP_US. Prints the least ns from the later of them to the batch.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "helpers/sampler.h"

#define LOADS 20

static unsigned long load_ns, sleep_us;
static unsigned long long idle_until;
static bool must_sleep;

static int load(void *ctx)
{
	idle_until = clock__now() + load_ns;
	while (clock__now() < idle_until)
		;
	must_sleep = sleep_us;
	return 0;
}

static int batch(void *ctx, size_t idx, double *cost)
{
	*cost = (double)(clock__now() - idle_until);
	if (!must_sleep)
		return 0;
	must_sleep = false;
	usleep(sleep_us);
	idle_until = clock__now();
	return -EAGAIN;
}

static void unload(void *ctx)
{
}

int main(int argc, char **argv)
{
	const struct sampler sampler = {
		.plan = { .min_loads = LOADS,
			  .max_loads = LOADS,
			  .rounds = 1,
			  .needs_own_core = true },
		.nr_cases = 1,
		.load = load,
		.batch = batch,
		.unload = unload,
	};
	struct samples samples;

	load_ns = strtoul(argv[1], NULL, 10);
	sleep_us = strtoul(argv[2], NULL, 10);
	if (sampler__run(&sampler, &samples))
		return 1;
	stats__sort(samples.values, samples.nr_loads);
	printf("%.0f\n", samples.values[0]);
	samples__free(&samples);
	return 0;
}
