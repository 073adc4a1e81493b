// SPDX-License-Identifier: GPL-2.0
/* Marks the figures that were taken while the machine was slow. */
#include <test_progs.h>

#include "reference.h"
#include "results.h"
#include "stats.h"
#include "steadiness.h"

#define UNSTEADY 1.15 /* as in scripts/tailcost/results/steadiness.py */

static void write_record(double usual)
{
	struct record record;
	struct json *json = record__begin(&record, "reference", NULL);

	json__string(json, "source", "native");
	json__number(json, "least", reference__least().jumps);
	json__open(json, "values", '[');
	json__number(json, NULL, usual);
	json__close(json, ']');
	record__end(&record);
}

/*
 * A figure is a median over the loads, so it is off only if most of them were. A few on a
 * shared core, or a disturbance during another test, say nothing against it.
 */
void steadiness__check(struct samples *samples)
{
	double references[samples->nr_loads], usual;
	static double best; /* the least of the earlier samples' medians */

	if (!samples->reference[0])
		return;
	memcpy(references, samples->reference, sizeof(references));
	usual = stats__median(references, samples->nr_loads);
	write_record(usual);
	best = best ? MIN(best, usual) : usual;
	if (reference__is_shared(usual) || usual > best * UNSTEADY)
		samples->mark = MARK_SLOW_MACHINE;
	else if (2 * (samples->nr_tried - samples->nr_slow) <= samples->nr_loads)
		samples->mark = MARK_SLOW_LOADS;
}

const char *steadiness__explain(const char *mark)
{
	if (!strcmp(mark, MARK_SLOW_LOADS))
		return "most loads landed where their code is slow. Raise --budget.";
	return "a fixed loop was slow beside most samples of these figures, as it is when a core "
	       "is shared. They may be too high. Measure them again.";
}
