/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_SETTINGS_H
#define __TAILCOST_SETTINGS_H

#include <stdbool.h>

/* Settings travel in the environment, so that they also work under upstream's runner. */
#define SETTING_BUDGET "TAILCOST_BUDGET"
#define SETTING_COUNTERS "TAILCOST_COUNTERS"
#define SETTING_FRAMES "TAILCOST_FRAMES" /* the file that --packets makes of a capture */
#define SETTING_FUZZ "TAILCOST_FUZZ"
#define SETTING_KEEP_DATA "TAILCOST_KEEP_DATA" /* 0, 1, or KEEP_FOR_REPLAY */
#define SETTING_PROBE "TAILCOST_PROBE"
#define SETTING_PROG_TYPE "TAILCOST_PROG_TYPE"
#define SETTING_RESULTS "TAILCOST_RESULTS"
#define SETTING_SEED "TAILCOST_SEED"
#define SETTING_SELECTION "TAILCOST_SELECTION" /* the subtest patterns of -t and -a */

/* For tailcall_object. Each but the entry holds its option's arguments, one a line. */
#define SETTING_ENTRY "TAILCOST_ENTRY"
#define SETTING_OBJECT "TAILCOST_OBJECT"
#define SETTING_PUT "TAILCOST_PUT"
#define SETTING_SET "TAILCOST_SET"
#define SETTING_SLOT "TAILCOST_SLOT"
#define MAX_OBJECT_FILES 16

/* vmtest.sh sets this in a guest. It replays the data from memory, and saves none of it. */
#define KEEP_FOR_REPLAY "replay"

/* vmtest.sh sets this too: a file in which one run leaves the thunks' symbols for the next. */
#define SETTING_THUNKS "TAILCOST_THUNKS"

#define MAX_SECONDS 3600

struct settings {
	double budget; /* seconds of sampling for each timed test */
	bool xdp;      /* tailcall_cost uses XDP programs and not tc */
	/* "kprobe" or "fentry" for tailcall_traffic; NULL for the first that works */
	const char *probe;
	unsigned int counters; /* a bit for each of counter_events[] */
	/* how many graphs tailcall_fuzz runs, and the seed of the first */
	unsigned long long graphs, seed;
};

/* Read a time such as "2.5" or "10s". False unless it is above 0 and up to MAX_SECONDS. */
bool settings__parse_seconds(const char *text, double *seconds);

/* Returns NULL, or what is wrong with a setting. */
const char *settings__read(struct settings *settings);

/* The same for a test, which this fails if a setting is wrong. */
bool settings__load(struct settings *settings);

#endif /* __TAILCOST_SETTINGS_H */
