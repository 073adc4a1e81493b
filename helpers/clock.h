/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_CLOCK_H
#define __TAILCOST_CLOCK_H

#include <time.h>

/* CLOCK_MONOTONIC in nanoseconds. */
static inline unsigned long long clock__now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

#endif /* __TAILCOST_CLOCK_H */
