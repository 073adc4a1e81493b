/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_RESULTS_H
#define __TAILCOST_RESULTS_H

#include <stddef.h>

#include "json.h"

#define RESULTS_FORMAT 3

/* One line of the results file. docs/format.md lists the types. */
struct record {
	struct json json;
	char *text;
	size_t len;
};

/*
 * Write this run's records to fd, from the machine's facts to the end mark.
 * Without results__start(), the first record opens $TAILCOST_RESULTS and
 * appends a run to it. That is how the tests work under upstream's runner.
 */
void results__start(int fd);
int results__finish(void); /* 0, or the first error in writing */

/* Returns the open object to fill in. */
struct json *record__begin(struct record *record, const char *type, const char *test);
void record__end(struct record *record);

#endif /* __TAILCOST_RESULTS_H */
