// SPDX-License-Identifier: GPL-2.0
/* Prints the least ns from a load, which sleeps for argv[1] microseconds, to its batch. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "helpers/sampler.h"

#define LOADS 20

static unsigned int sleep_us;
static unsigned long long loaded;

static int load(void *ctx)
{
	if (sleep_us)
		usleep(sleep_us);
	loaded = sampler__now();
	return 0;
}

static int batch(void *ctx, size_t idx, double *cost)
{
	*cost = (double)(sampler__now() - loaded);
	return 0;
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

	sleep_us = strtoul(argv[1], NULL, 10);
	if (sampler__run(&sampler, &samples))
		return 1;
	stats__sort(samples.values, samples.nr_loads);
	printf("%.0f\n", samples.values[0]);
	samples__free(&samples);
	return 0;
}
