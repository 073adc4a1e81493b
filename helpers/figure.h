/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_FIGURE_H
#define __TAILCOST_FIGURE_H

#include "sampler.h"

/* What a series of samples is a measure of. */
struct figure {
	const char *test;
	const char *name;      /* the "case": without the jump, so that kernels line up */
	const char *prog_type; /* "tc" or "xdp" */
	const char *jump;      /* NULL where no tail call is made */
	const char *unit;
	double resolution;    /* the step of the clock behind it; no interval is narrower */
	unsigned int dropped; /* batches that a signal interrupted */
	bool headline;	      /* shown in the summary, and compared by default */
};

/*
 * Put a figure in the test's log, the results and, if a headline, the summary.
 * Under emulation only a figure in "insns" gets through, and only with -icount.
 */
void figure__report(struct figure figure, const double *values, size_t n);

/* The same for one case of a sampler. */
void figure__report_case(struct figure figure, const struct samples *samples, size_t idx);

/* The same for (case a - case b) / divisor, taken load by load. */
void figure__report_delta(struct figure figure, const struct samples *samples, size_t a, size_t b,
			  unsigned int divisor);

#endif /* __TAILCOST_FIGURE_H */
