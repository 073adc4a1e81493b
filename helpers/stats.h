/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_STATS_H
#define __TAILCOST_STATS_H

#include <stdbool.h>
#include <stddef.h>

/* The interval's arithmetic holds 2^-n in a long double. */
#define STATS_MAX_SAMPLES 16000

struct estimate {
	double median;
	double low, high; /* the median's 95% interval */
	bool bounded;	  /* false below six samples, which give no interval */
};

void stats__sort(double *values, size_t n);
double stats__median(double *values, size_t n); /* sorts them */

/* These take n > 0 values in ascending order. */
double stats__quantile(const double *sorted, size_t n, double q);
struct estimate stats__estimate(const double *sorted, size_t n);

/*
 * The first point at which a curve steps up: it rises to there far more than it does on
 * average before and after. 0 if there is none, or if the intervals leave in doubt which
 * point is the first, since a rerun might then name another.
 */
size_t stats__find_step(const struct estimate *curve, size_t n);

#endif /* __TAILCOST_STATS_H */
