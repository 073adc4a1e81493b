/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_CASE_H
#define __TAILCOST_CASE_H

#include <stdbool.h>

#include "json.h"

#define CASE_NAME_LEN 200

/*
 * What tells one figure of a test from the others. Any field may be left out.
 * The jump is no part of it, so that kernels line up.
 */
struct case_id {
	const char *variant; /* the programs, where a test has several kinds */
	const char *key;     /* "static" or "dynamic" */
	bool has_length;     /* the figure is a point on the curve of cost against length */
	unsigned int length;
	unsigned int stage;  /* the figure is of this program in a user's chain, counted from 1 */
	const char *program; /* and this is its name */
	const char *metric;  /* what was worked out, such as "per_call"; NULL for a whole run */
};

/* VARIANT/KEY/lenNN/stageNN/PROGRAM/METRIC, less the fields that are left out. Returns buf. */
const char *case__name(const struct case_id *id, char buf[CASE_NAME_LEN]);

/* Write the fields as members of an open object. */
void case__write(const struct case_id *id, struct json *json);

#endif /* __TAILCOST_CASE_H */
