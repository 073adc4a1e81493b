// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "reference.h"
#include "results.h"
#include "stats.h"
#include "steadiness.h"
#include "summary.h"

#define MAX_STRETCHES 10
#define MIN_LOADS 5   /* in a stretch, so that one interrupt does not count */
#define UNSTEADY 1.15 /* as in scripts/tailcost/results/steadiness.py */

void steadiness__report(const struct samples *samples)
{
	size_t i, n = MAX(1, MIN(MAX_STRETCHES, samples->nr_loads / MIN_LOADS));
	size_t len = samples->nr_loads / n;
	static double least, most, warned_of;
	double stretch[len], median;
	struct record record;
	struct json *json;

	if (!samples->reference[0])
		return;
	json = record__begin(&record, "reference", NULL);
	json__string(json, "source", "native");
	json__number(json, "least", reference__least().jumps);
	json__open(json, "values", '[');
	for (i = 0; i < n; i++) {
		memcpy(stretch, samples->reference + i * len, sizeof(stretch));
		median = stats__median(stretch, len);
		json__number(json, NULL, median);
		least = least ? MIN(least, median) : median;
		most = MAX(most, median);
	}
	json__close(json, ']');
	record__end(&record);

	if (reference__is_shared(most))
		least = reference__least().jumps;
	/* Warn once, and again only if it has become much worse. */
	if (most / least <= MAX(warned_of, 1) * UNSTEADY)
		return;
	warned_of = most / least;
	summary__introduce();
	summary__line("The machine is unsteady: a fixed loop's time changed by %.0f%% during this "
		      "run.\nThe times may be off by as much, whatever their intervals say.",
		      100 * (most / least - 1));
}
