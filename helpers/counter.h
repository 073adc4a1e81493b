/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __TAILCOST_COUNTER_H
#define __TAILCOST_COUNTER_H

#include <stddef.h>
#include <linux/types.h>

#define NR_COUNTER_EVENTS 4

struct counter_event {
	const char *name; /* as perf has it */
	const char *unit;
	__u32 type;
	__u64 config;
};

extern const struct counter_event counter_events[NR_COUNTER_EVENTS];

/* A bit for each event in a comma-separated list. 0 if it names anything else. */
unsigned int counter__parse_list(const char *list);

struct counter_reading {
	__u64 value, enabled, running;
};

/*
 * Each kind of core in a hybrid processor has a PMU of its own. Returns the type
 * of the one under @devices that serves a CPU, or 0 if the cores are all alike.
 */
__u32 counter__hybrid_pmu(const char *devices, int cpu);

/* An event's config for one CPU, with that PMU's type in it where that is needed. */
__u64 counter__config_on(__u32 type, __u64 config, int cpu);

/* Count for this thread, which must stay on its CPU. Returns a descriptor or a negative errno. */
int counter__open(const struct counter_event *event);

/* Why perf_event_open() says EACCES or EPERM, and the way out. The text lasts until the next call. */
const char *counter__why_denied(void);

int counter__read(int fd, struct counter_reading *reading);

/* The count since a reading. -EAGAIN if the PMU served something else in between. */
int counter__since(int fd, const struct counter_reading *start, double *count);

#endif /* __TAILCOST_COUNTER_H */
