// SPDX-License-Identifier: GPL-2.0
#include <sys/param.h>

#include "verdict.h"

#define THRESHOLD 0.05
#define SHORTEST \
	6 /* ns. A shorter run is judged as if it took this, so that a cycle is no change. */

/* With one row there is nothing to correct for, so the sign test's interval decides. */
const char *verdict__on_time(struct estimate change, double base)
{
	double margin = THRESHOLD * MAX(MAX(base, -base), SHORTEST);

	if (!change.bounded)
		return "unsure";
	if (MAX(change.median, -change.median) <= margin)
		return MAX(-change.low, change.high) <= 2 * margin ? "same" : "unsure";
	if (change.low * change.high <= 0)
		return "unsure";
	return change.median > 0 ? "slower" : "faster";
}

/* More instructions need not be slower, so a count says nothing of speed. */
const char *verdict__on_count(double change)
{
	if (change == 0)
		return "same";
	return change > 0 ? "more" : "fewer";
}
