/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REFERENCE_H
#define __TAILCOST_REFERENCE_H

#include <stdbool.h>

/* Above this many times its least time, the loop did not have the core to itself. */
#define REFERENCE_SHARED 1.4

/* The ns of two fixed loops, which take a few microseconds. */
struct reference {
	double jumps, nops;
};

/*
 * The machine's speed just now, as the ns of the loop of jumps. If the loop of nops is
 * further above its least time, the jumps count as slowed by as much.
 */
double reference__time(void);

/* The least times that this process has seen or was told of; 0 before the first. */
struct reference reference__least(void);
void reference__learn(struct reference seen);

bool reference__is_shared(double ns);

#endif /* __TAILCOST_REFERENCE_H */
