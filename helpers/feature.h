/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_FEATURE_H
#define __TAILCOST_FEATURE_H

#include <stdbool.h>

/* The features that some supported kernels lack. Each is probed once. */
enum feature {
	FEATURE_SUBPROG_TAIL_CALL,
	FEATURE_DISPOSABLE, /* it is a guest of vmtest.sh, which a test may crash */
	NR_FEATURES,
};

bool feature__has(enum feature feature);

/* The same, but if it is missing, skip the test or subtest of this name and say why. */
bool feature__require(enum feature feature, const char *name);

#endif /* __TAILCOST_FEATURE_H */
