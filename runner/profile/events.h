/* SPDX-License-Identifier: GPL-2.0 */
#ifndef __RUNNER_PROFILE_EVENTS_H
#define __RUNNER_PROFILE_EVENTS_H

#include <linux/perf_event.h>
#include <stddef.h>

/* One perf event on each CPU. All zeroes is none. */
struct events {
	int nr_cpus, nr_open;
	int *fds;	  /* by CPU; -1 for one that is offline */
	void **rings;	  /* NULL until events__map() */
	size_t ring_size; /* without its first page */
};

#define for_each_open_cpu(cpu, events)                      \
	for ((cpu) = 0; (cpu) < (events)->nr_cpus; (cpu)++) \
		if ((events)->fds[cpu] >= 0)

typedef void (*record_handler)(void *ctx, int cpu, const struct perf_event_header *record);

/* These return 0 or a negative errno. The events start disabled. A failed open leaves none. */
int events__open(struct events *events, struct perf_event_attr attr);
int events__ioctl(const struct events *events, unsigned long request, unsigned long argument);

/* Give each event a ring of so many bytes, a power of two. Exits if that is refused. */
void events__map(struct events *events, size_t size);

/* Hand over the records that have arrived. */
void events__drain(const struct events *events, record_handler handle, void *ctx);

void events__close(struct events *events);

#endif /* __RUNNER_PROFILE_EVENTS_H */
