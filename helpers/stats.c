// SPDX-License-Identifier: GPL-2.0
/* Order statistics. The selftests do not link libm, and none is needed. */
#include <stdlib.h>
#include <sys/param.h>

#include "stats.h"

#define LEAST_STEP 3  /* ns */
#define STEP_MARGIN 3 /* points on each side, to show the slopes */

static int compare(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

void stats__sort(double *values, size_t n)
{
	qsort(values, n, sizeof(*values), compare);
}

double stats__quantile(const double *sorted, size_t n, double q)
{
	double rank = q * (double)(n - 1);
	size_t below = (size_t)rank;

	if (below + 1 >= n)
		return sorted[n - 1];
	return sorted[below] + (rank - (double)below) * (sorted[below + 1] - sorted[below]);
}

double stats__median(double *values, size_t n)
{
	stats__sort(values, n);
	return stats__quantile(values, n, 0.5);
}

/*
 * Whatever the distribution, the number of samples below its median is
 * Binomial(n, 1/2). Return the largest rank that leaves at most 2.5% in a tail.
 */
static size_t interval_rank(size_t n)
{
	long double term = 1, tail;
	size_t k;

	for (k = 0; k < n; k++)
		term /= 2;
	for (k = 0, tail = term; tail <= 0.025L; k++) {
		term = term * (long double)(n - k) / (long double)(k + 1);
		tail += term;
	}
	return k;
}

struct estimate stats__estimate(const double *sorted, size_t n)
{
	struct estimate e = { .median = stats__quantile(sorted, n, 0.5) };
	size_t rank = n <= STATS_MAX_SAMPLES ? interval_rank(n) : 0;

	if (rank) {
		e.low = sorted[rank - 1];
		e.high = sorted[n - rank];
		e.bounded = true;
	}
	return e;
}

/* The mean rise between two points of a curve. */
static double slope(const struct estimate *curve, size_t from, size_t to)
{
	return (curve[to].median - curve[from].median) / (double)(to - from);
}

/* Whether a rise of this size, up to the point at, would be a step in the curve. */
static bool is_step(const struct estimate *curve, size_t n, size_t at, double rise)
{
	return rise > LEAST_STEP && rise >= 3 * slope(curve, 0, at - 1) &&
	       rise >= 1.25 * slope(curve, at, n - 1);
}

/* This must agree with find_step() in scripts/tailcost/stats.py. */
size_t stats__find_step(const struct estimate *curve, size_t n)
{
	double rise;
	size_t at;

	for (at = STEP_MARGIN; at + STEP_MARGIN < n && curve[at].bounded; at++) {
		rise = slope(curve, at - 1, at);
		/* One point that stands out is no step. */
		if (MIN(slope(curve, at - 2, at - 1), slope(curve, at, at + 1)) < -rise / 4)
			continue;
		if (is_step(curve, n, at, curve[at].high - curve[at - 1].low))
			return is_step(curve, n, at, curve[at].low - curve[at - 1].high) ? at : 0;
	}
	return 0;
}
