/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_FIGURE_H
#define __TAILCOST_FIGURE_H

#include "case.h"
#include "distribution.h"
#include "sampler.h"
#include "stats.h"

/* What a series of samples is a measure of. */
struct figure {
	const char *test;
	struct case_id id;
	const char *prog_type; /* "tc" or "xdp" */
	const char *jump;      /* NULL where no tail call is made */
	const char *unit;
	const char *caveat;   /* words that must stand beside it, or NULL */
	const char *mark;     /* its samples' mark from steadiness.h, or NULL */
	double resolution;    /* the step of the clock behind it; no interval is narrower */
	unsigned int dropped; /* batches that a signal interrupted */
	int name_width;	      /* of its row's first column, if that is to be wider than usual */
	bool headline;	      /* shown in the summary, and compared by default */
	bool tabulated;	      /* the test puts it in a table, so the summary needs no row */
};

/* The case's name, until the next call. */
const char *figure__name(const struct figure *figure);

/* "native" or "insns". NULL for a figure that this machine's clock cannot give. */
const char *figure__source(const struct figure *figure);

/* Open the test's part of the summary, unless it is open. */
void figure__heading(const struct figure *figure);

/*
 * Put a figure in the test's log, the results and, if a headline, the summary.
 * Under emulation only a figure in "insns" gets through, and only with -icount.
 * Returns the estimate as it was printed, or zeroes if nothing was.
 */
struct estimate figure__report(struct figure figure, const double *values, size_t n);

/* The same for one case of a sampler. */
struct estimate figure__report_case(struct figure figure, const struct samples *samples,
				    size_t idx);

/* The same for (case a - case b) / divisor, taken load by load. */
struct estimate figure__report_delta(struct figure figure, const struct samples *samples, size_t a,
				     size_t b, unsigned int divisor);

/* Put a histogram in the test's log and the results, on the same terms. */
void figure__report_histogram(struct figure figure, const struct histogram *histogram);

#endif /* __TAILCOST_FIGURE_H */
