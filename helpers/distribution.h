/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_DISTRIBUTION_H
#define __TAILCOST_DISTRIBUTION_H

#include <stddef.h>

#define HISTOGRAM_MAX_PRECISION 3
#define HISTOGRAM_BINS (32 << HISTOGRAM_MAX_PRECISION)

/* Each power of two is cut into 2^precision bins, so a precision of 0 gives a log2 histogram. */
struct histogram {
	unsigned int precision;
	unsigned long long counts[HISTOGRAM_BINS];
};

void histogram__add(struct histogram *histogram, unsigned int value, unsigned long long count);

/* The least value in a bin. */
unsigned long long histogram__edge(const struct histogram *histogram, size_t bin);

/* These take n > 0 values. */
double distribution__mean(const double *values, size_t n);
double distribution__stddev(const double *values, size_t n);

/* How far a clock moves at a time, from whole-number readings that cover a range densely. */
double distribution__step(const double *sorted, size_t n);

#endif /* __TAILCOST_DISTRIBUTION_H */
