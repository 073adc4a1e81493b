/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_PINNING_H
#define __TAILCOST_PINNING_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sched.h>
#include <stdbool.h>

/* Keeps this thread on one CPU at a time, since a move empties the caches and the predictors. */
struct pinning {
	cpu_set_t allowed;
	bool pinned;
	int cpu;
	unsigned int core_type; /* of the first CPU */
};

void pinning__start(struct pinning *pinning);
void pinning__move_on(struct pinning *pinning); /* to the next allowed CPU of the same type */
void pinning__end(const struct pinning *pinning);

#endif /* __TAILCOST_PINNING_H */
