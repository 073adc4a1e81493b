// SPDX-License-Identifier: GPL-2.0
/*
 * A core's other thread, which in a VM may run another tenant, wakes and sleeps
 * thousands of times a second. While it is awake the predictors are split in two,
 * and that slows one hop far more than another. A run of taken jumps shows it at once.
 *
 * Beside a thread that never sleeps, the jumps are slow throughout, and so look steady.
 * A run of nops shows that thread, since it is fast whenever the other one stalls.
 */
#include <sys/param.h>

#include "arch/cpu.h"
#include "clock.h"
#include "reference.h"

#define TURNS 400
#define FIRST_TRIES 400 /* to find a moment alone, before any time is judged */

/* A coarse clock may not have moved, and a time of 0 would mean none. */
static double time_loop(void (*loop)(int turns))
{
	unsigned long long start = clock__now(), took;

	loop(TURNS);
	took = clock__now() - start;
	return (double)MAX(took, 1);
}

static struct reference least;

static void lower(double *known, double ns)
{
	if (ns > 0 && (!*known || ns < *known))
		*known = ns;
}

void reference__learn(struct reference seen)
{
	lower(&least.jumps, seen.jumps);
	lower(&least.nops, seen.nops);
}

double reference__time(void)
{
	int tries = least.nops ? 1 : FIRST_TRIES;
	struct reference now;

	do {
		now.jumps = time_loop(arch__run_jumps);
		now.nops = time_loop(arch__run_nops);
		reference__learn(now);
	} while (--tries);
	return MAX(now.jumps, now.nops / least.nops * least.jumps);
}

struct reference reference__least(void)
{
	return least;
}

bool reference__is_shared(double ns)
{
	return least.jumps && ns > least.jumps * REFERENCE_SHARED;
}
