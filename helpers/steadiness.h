/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_STEADINESS_H
#define __TAILCOST_STEADINESS_H

#include "sampler.h"

/* Put the reference loop's times in the results, and say so if the machine's speed changed. */
void steadiness__report(const struct samples *samples);

#endif /* __TAILCOST_STEADINESS_H */
