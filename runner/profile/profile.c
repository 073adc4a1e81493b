// SPDX-License-Identifier: GPL-2.0
/*
 * --snapshot with --seconds: profiles running programs for tailcost profile.
 *
 * All that it makes in the kernel hangs on its own descriptors, so nothing is left
 * however it ends. It keeps counts and no samples, so its memory does not grow with time.
 */
#include <poll.h>
#include <sys/resource.h>
#include <test_progs.h>

#include "depth.h"
#include "helpers/clock.h"
#include "helpers/results.h"
#include "memory.h"
#include "misses.h"
#include "profile.h"

#define TICK 0.05	    /* seconds between two looks at the samples */
#define UPDATE_INTERVAL 0.1 /* and at the slots, unless that takes too long */
#define UPDATE_SHARE 0.005  /* of one CPU */

struct profiler {
	const struct profile_request *request;
	unsigned long long start;
	struct tracker tracker;
	struct shares shares;
	struct depth depth;
	struct misses misses;
};

static double elapsed(const struct profiler *p)
{
	return (double)(clock__now() - p->start) / 1e9;
}

/* There is a descriptor for each program, and up to seven for each CPU. */
static void raise_limits(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

/* Sleep until then, or until breakpoints have hits to report. */
static void wait_until(const struct profiler *p, double seconds)
{
	const struct events *hits = &p->misses.rings;
	struct pollfd fds[1 + hits->nr_cpus];
	int cpu;

	fds[0] = (struct pollfd){ .fd = p->request->output };
	for (cpu = 0; cpu < hits->nr_cpus; cpu++)
		fds[1 + cpu] = (struct pollfd){ .fd = hits->fds[cpu], .events = POLLIN };
	poll(fds, ARRAY_SIZE(fds), (int)MAX(0, (seconds - elapsed(p)) * 1000 + 1));
	if (fds[0].revents & POLLERR)
		errx(EXIT_SETUP, "nobody reads the profile any more");
}

static void switch_events(const struct profiler *p, unsigned long request)
{
	int error = events__ioctl(&p->shares.events, request, 0) ?:
			    events__ioctl(&p->depth.events, request, 0);

	if (error)
		errx(EXIT_SETUP, "cannot start or stop the sampling: %s", strerror(-error));
}

/* Returns for how many seconds it sampled. */
static double sample(struct profiler *p)
{
	double now, duration = p->request->seconds, next_update = 0, wake_at;

	switch_events(p, PERF_EVENT_IOC_ENABLE);
	p->start = clock__now();
	while ((now = elapsed(p)) < duration) {
		/* New programs come first, so that the samples that are waiting find them. */
		if (now >= next_update) {
			tracker__update(&p->tracker, now);
			depth__update(&p->depth);
			next_update = now + MAX(UPDATE_INTERVAL, (elapsed(p) - now) / UPDATE_SHARE);
		}
		shares__drain(&p->shares);
		misses__update(&p->misses, elapsed(p), duration);
		wake_at = MIN(now + TICK, duration);
		wait_until(p,
			   p->misses.nr_breakpoints ? MIN(wake_at, p->misses.next_turn) : wake_at);
	}
	switch_events(p, PERF_EVENT_IOC_DISABLE);
	now = elapsed(p);
	misses__stop(&p->misses);
	shares__check_counters(&p->shares);
	shares__drain(&p->shares);
	tracker__update(&p->tracker, now);
	tracker__stop(&p->tracker);
	return now;
}

void profile__record(struct graph *graph, const struct profile_request *request)
{
	struct profiler p = { .request = request };
	struct record record;
	struct json *json;
	double seconds;

	raise_limits();
	tracker__start(&p.tracker, graph, request->takes_all);
	shares__open(&p.shares, &p.tracker);
	depth__open(&p.depth, &p.tracker);
	if (request->misses)
		misses__open(&p.misses, &p.tracker, &p.shares);
	seconds = sample(&p);

	json = record__begin(&record, "profile", "snapshot");
	json__string(json, "source", "sampled");
	json__number(json, "seconds", seconds);
	tracker__write(&p.tracker, json);
	shares__write(&p.shares, json);
	depth__write(&p.depth, json);
	if (request->misses)
		misses__write(&p.misses, json);
	record__end(&record);

	misses__free(&p.misses);
	depth__free(&p.depth);
	shares__free(&p.shares);
	tracker__free(&p.tracker);
}
