/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The verdict on two objects, by the rules of tailcost compare at its default threshold.
 * They are written twice because test_progs needs no Python. tests/test_object_verdict.py
 * holds both to one table.
 */
#ifndef __TAILCOST_OBJECT_VERDICT_H
#define __TAILCOST_OBJECT_VERDICT_H

#include "../stats.h"

/* The change is of B's times less A's, load by load, and the base is A's time in ns. */
const char *verdict__on_time(struct estimate change, double base);
const char *verdict__on_count(double change);

#endif /* __TAILCOST_OBJECT_VERDICT_H */
