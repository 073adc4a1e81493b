// SPDX-License-Identifier: GPL-2.0
/*
 * loads BUDGET OVERTIME SLOW_OF_10 PRECISE_AT SPARE: samples one made-up case, which takes
 * 130 ns, or 250 ns in so many of each ten loads. It is precise from so many loads on. Prints
 * the loads that were tried, slow and kept, the median, and the seconds that it took.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "helpers/sampler.h"

static unsigned long nr_loads, slow_of_10, precise_at;

static int load(void *ctx)
{
	nr_loads++;
	return usleep(1000);
}

static int batch(void *ctx, size_t idx, double *cost)
{
	*cost = (nr_loads - 1) % 10 < slow_of_10 ? 250 : 130;
	return 0;
}

static void unload(void *ctx)
{
}

static bool is_precise(void *ctx, const struct samples *samples)
{
	return samples->nr_loads >= precise_at;
}

int main(int argc, char **argv)
{
	const struct sampler sampler = {
		.plan = { .budget = strtod(argv[1], NULL),
			  .spare = strtod(argv[5], NULL),
			  .overtime = strtod(argv[2], NULL),
			  .min_loads = 10,
			  .max_loads = 5000,
			  .rounds = 1,
			  .needs_own_core = true,
			  .fast_loads_only = true },
		.nr_cases = 1,
		.load = load,
		.batch = batch,
		.unload = unload,
		.is_precise = is_precise,
	};
	unsigned long long start = clock__now();
	struct samples samples;

	slow_of_10 = strtoul(argv[3], NULL, 10);
	precise_at = strtoul(argv[4], NULL, 10);
	if (sampler__run(&sampler, &samples))
		return 1;
	printf("%zu %zu %zu %.0f %f\n", samples.nr_tried, samples.nr_slow, samples.nr_loads,
	       samples__estimate(&samples, 0).median, (double)(clock__now() - start) / 1e9);
	samples__free(&samples);
	return 0;
}
