// SPDX-License-Identifier: GPL-2.0
/* Statistics of many single readings: a histogram, the mean and deviation, and the clock's step. */
#include "distribution.h"

/* Rounding to whole nanoseconds spreads one tick of a clock over neighbouring values. */
#define ROUNDING 2

void histogram__add(struct histogram *h, unsigned int value, unsigned long long count)
{
	size_t shift = 0;

	while (value >> shift >= 2U << h->precision)
		shift++;
	h->counts[(shift << h->precision) + (value >> shift)] += count;
}

unsigned long long histogram__edge(const struct histogram *h, size_t bin)
{
	size_t octave = bin >> h->precision, shift = octave ? octave - 1 : 0;

	return (unsigned long long)(bin - (shift << h->precision)) << shift;
}

double distribution__mean(const double *values, size_t n)
{
	double sum = 0;
	size_t i;

	for (i = 0; i < n; i++)
		sum += values[i];
	return sum / (double)n;
}

/* The square root by Newton's method, since the selftests do not link libm. */
static double square_root(double x)
{
	double root, next = x > 1 ? x : 1;

	if (x <= 0)
		return 0;
	do {
		root = next;
		next = (root + x / root) / 2;
	} while (next < root);
	return root;
}

double distribution__stddev(const double *values, size_t n)
{
	double mean = distribution__mean(values, n), squares = 0;
	size_t i;

	for (i = 0; i < n; i++)
		squares += (values[i] - mean) * (values[i] - mean);
	return n > 1 ? square_root(squares / (double)(n - 1)) : 0;
}

/* A clock has steps if most of the range lies in gaps that no reading falls into. */
double distribution__step(const double *sorted, size_t n)
{
	double range = sorted[n - 1] - sorted[0], empty = 0, gaps = 0;
	size_t i;

	for (i = 1; i < n; i++) {
		if (sorted[i] - sorted[i - 1] <= ROUNDING)
			continue;
		empty += sorted[i] - sorted[i - 1];
		gaps++;
	}
	return empty > range / 2 ? (double)(long)(range / gaps + 0.5) : 1;
}
