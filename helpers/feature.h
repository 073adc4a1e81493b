/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_FEATURE_H
#define __TAILCOST_FEATURE_H

#include <stdbool.h>

/* What the running kernel lets this process do. Each is probed once. */
enum feature {
	FEATURE_SUBPROG_TAIL_CALL,
	FEATURE_PERFMON,
	NR_FEATURES,
};

bool feature__has(enum feature feature);

/* The same, but without it the test or subtest of this name is skipped, with the reason. */
bool feature__require(enum feature feature, const char *name);

#endif /* __TAILCOST_FEATURE_H */
