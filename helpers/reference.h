/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_REFERENCE_H
#define __TAILCOST_REFERENCE_H

#include <stdbool.h>

/* Above this many times its least time, the loop did not have the core to itself. */
#define REFERENCE_SHARED 1.3

/* Time a fixed loop of about a microsecond, in ns. Its time is the machine's speed just now. */
double reference__time(void);

/* The least time that this process has seen or was told of; 0 before the first. */
double reference__least(void);
void reference__learn(double ns);

bool reference__is_shared(double ns);

#endif /* __TAILCOST_REFERENCE_H */
