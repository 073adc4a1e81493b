/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_STEADINESS_H
#define __TAILCOST_STEADINESS_H

#include "sampler.h"

#define MARK_SLOW_MACHINE "slow machine"
#define MARK_SLOW_LOADS "slow loads"

/* Put the reference loop's time in the results, and set the samples' mark if they need one. */
void steadiness__check(struct samples *samples);

/* What one of those marks means, and what to do about it. */
const char *steadiness__explain(const char *mark);

#endif /* __TAILCOST_STEADINESS_H */
