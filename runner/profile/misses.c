// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the watches of watch.c turns on the hardware's breakpoints, and bounds the cost.
 *
 * Each hit is a trap. So a breakpoint gets an allowance of hits on each CPU, and the
 * kernel itself disables it when that is used up, even if we are not running. We top the
 * allowances up at a bounded rate, and let go for good of a breakpoint that runs out. One
 * that fires on calls that succeed is let go much sooner.
 */
#include <linux/hw_breakpoint.h>
#include <test_progs.h>

#include "helpers/clock.h"
#include "memory.h"
#include "misses.h"

#define ALLOWANCE 4000	      /* hits on one CPU, after which the kernel disables a breakpoint */
#define HITS_PER_SECOND 20000 /* of all breakpoints together */
/*
 * An idle hit is a trap on a call that did not miss, and so is pure cost. A watch is let go
 * if it has had more than this many for each second that it was watched, plus one second.
 */
#define IDLE_HITS 500
#define ALL_IDLE_HITS 2000  /* a second, of all watches together: see choose_watches() */
#define RING_SIZE (1 << 20) /* holds all the allowances of a CPU, so no hit is lost */
#define HITS_PER_WAKEUP 100
#define SHORTEST_TURN 0.02 /* seconds */
#define LONGEST_TURN 0.2

struct hit {
	struct perf_event_header header;
	__u64 ip, abi;
	__u64 regs[];
};

static void give_up(struct misses *m, int error)
{
	const char *why = "those in kernel code need CONFIG_KPROBES";

	if (error == -ENOSPC)
		why = "a debugger or another perf session holds them all";
	else if (error == -EPERM || error == -EACCES)
		why = "they need CAP_SYS_ADMIN, and no lockdown";
	snprintf(m->problem, sizeof(m->problem), "the kernel gives no hardware breakpoint (%s): %s",
		 strerror(-error), why);
}

void misses__open(struct misses *m, const struct tracker *tracker, const struct shares *shares)
{
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.watermark = true,
		.wakeup_watermark = HITS_PER_WAKEUP * 64,
	};
	const struct frame_reader *frames = arch__frame_reader();
	int error;

	*m = (struct misses){ .tracker = tracker, .shares = shares };
	if (!frames || !frames->read_call) {
		strcpy(m->problem, "misses are counted only on x86-64");
		return;
	}
	error = events__open(&m->rings, attr);
	if (error) {
		give_up(m, error);
		return;
	}
	events__map(&m->rings, RING_SIZE);
	m->nr_breakpoints = MAX_BREAKPOINTS;
}

static bool is_armed(const struct breakpoint *b)
{
	return b->events.nr_open;
}

static bool traps_only_misses(const struct watch *watch)
{
	return watch->point == POINT_MISS && !watch->is_shared;
}

static void take_hit(void *ctx, int cpu, const struct perf_event_header *record)
{
	const struct hit *hit = (const void *)record;
	struct misses *m = ctx;
	struct breakpoint *b;
	struct watch *watch;

	if (record->type != PERF_RECORD_SAMPLE)
		return;
	for (b = m->breakpoints; b < m->breakpoints + MAX_BREAKPOINTS; b++) {
		if (!is_armed(b) || m->watches.items[b->watch].addr != hit->ip)
			continue;
		watch = &m->watches.items[b->watch];
		b->used[cpu]++;
		if (watch__hit(watch, m->tracker, hit->regs))
			continue;
		watch->idle_hits++;
		m->idle_hits++;
	}
}

static int arm(struct misses *m, struct breakpoint *b, __u32 index)
{
	const struct watch *watch = &m->watches.items[index];
	const struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT,
		.bp_type = HW_BREAKPOINT_X,
		.bp_addr = watch->addr,
		.bp_len = sizeof(long),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_INTR,
		.sample_regs_intr = arch__frame_reader()->regs,
		.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
	};
	int cpu, error = events__open(&b->events, attr);

	if (error)
		return error;
	b->watch = index;
	b->armed_at = clock__now();
	b->used = b->used ?: zeroed(b->events.nr_cpus, sizeof(*b->used));
	for_each_open_cpu(cpu, &b->events) {
		b->used[cpu] = 0;
		if (ioctl(b->events.fds[cpu], PERF_EVENT_IOC_SET_OUTPUT, m->rings.fds[cpu]))
			error = -errno;
	}
	error = error ?: events__ioctl(&b->events, PERF_EVENT_IOC_REFRESH, ALLOWANCE);
	if (error)
		events__close(&b->events);
	return error;
}

static double seconds_watched(const struct watch *watch, const struct breakpoint *b)
{
	return (double)(watch->watched_ns + (b ? clock__now() - b->armed_at : 0)) / 1e9;
}

static bool fires_too_often(const struct misses *m, const struct breakpoint *b)
{
	const struct watch *watch = &m->watches.items[b->watch];
	int cpu;

	for_each_open_cpu(cpu, &b->events)
		if (b->used[cpu] >= ALLOWANCE)
			return true;
	return (double)watch->idle_hits > IDLE_HITS * (1 + seconds_watched(watch, b));
}

/* The watch is credited with the time for which it was watched on every CPU. */
static void disarm(struct misses *m, struct breakpoint *b)
{
	bool too_often = fires_too_often(m, b);
	struct {
		__u64 hits, ns;
	} reading;
	__u64 watched = clock__now() - b->armed_at;
	int cpu;

	events__ioctl(&b->events, PERF_EVENT_IOC_DISABLE, 0);
	events__drain(&m->rings, take_hit, m);
	for_each_open_cpu(cpu, &b->events)
		if (read(b->events.fds[cpu], &reading, sizeof(reading)) == sizeof(reading))
			watched = MIN(watched, reading.ns);
	if (too_often || fires_too_often(m, b))
		watches__let_go(&m->watches, b->watch);
	m->watches.items[b->watch].watched_ns += MAX(watched, 1);
	events__close(&b->events);
	m->next_turn = 0;
}

/* Give back the part of a breakpoint's allowance that it has used, as far as spare_hits goes. */
static void top_up(struct misses *m, struct breakpoint *b)
{
	int cpu, hits;

	for_each_open_cpu(cpu, &b->events) {
		hits = (int)MIN(b->used[cpu], m->spare_hits);
		if (!hits || ioctl(b->events.fds[cpu], PERF_EVENT_IOC_REFRESH, hits))
			continue;
		b->used[cpu] -= hits;
		m->spare_hits -= hits;
	}
}

/* How much of the time a watch deserves: the more likely a miss, the more. */
static double weight_of(const struct misses *m, const struct watch *watch)
{
	const struct site *site = watch__site(watch, m->tracker);
	double runs = shares__has_samples(m->shares, watch->program) ? 4 : 1;

	if (watch->nr_misses)
		return 256;
	if (site->jump != JUMP_DIRECT)
		return 16 * runs;
	return (site->target ? 1 : 64) * runs; /* without a target, its slot is empty */
}

static struct breakpoint *breakpoint_of(struct misses *m, __u32 index)
{
	struct breakpoint *b;

	for (b = m->breakpoints; b < m->breakpoints + MAX_BREAKPOINTS; b++)
		if (is_armed(b) && b->watch == index)
			return b;
	return NULL;
}

/*
 * Choose the watches that are furthest behind their share of the time. Returns how many.
 *
 * While there are too many idle hits in all, pass over each watch that can have such hits
 * and has seen no miss yet.
 */
static int choose_watches(struct misses *m, double turn, __u32 chosen[MAX_BREAKPOINTS])
{
	bool is_thrifty = (double)m->idle_hits > ALL_IDLE_HITS * (2 + m->seconds);
	double progress[MAX_BREAKPOINTS + 1], own;
	__u32 i, order[MAX_BREAKPOINTS + 1];
	const struct watch *watch;
	int count = 0, at;

	for (i = 0; i < m->watches.count; i++) {
		watch = &m->watches.items[i];
		if (watch->state != WATCH_READY ||
		    (is_thrifty && !traps_only_misses(watch) && !watch->nr_misses))
			continue;
		own = seconds_watched(watch, breakpoint_of(m, i));
		/* A first turn comes early, so that every site gets one if there is time. */
		own = (own ? own + turn : turn / 16) / weight_of(m, watch);
		for (at = count; at && progress[at - 1] > own; at--) {
			progress[at] = progress[at - 1];
			order[at] = order[at - 1];
		}
		progress[at] = own;
		order[at] = i;
		count = MIN(count + 1, m->nr_breakpoints);
	}
	memcpy(chosen, order, count * sizeof(*order));
	return count;
}

static void take_turns(struct misses *m, double duration)
{
	double turn = duration / (m->watches.count + 1);
	__u32 chosen[MAX_BREAKPOINTS];
	int count, i, error, armed = 0;
	struct breakpoint *b;
	bool stays;

	turn = MAX(SHORTEST_TURN, MIN(turn, LONGEST_TURN));
	count = choose_watches(m, turn, chosen);
	for (b = m->breakpoints; b < m->breakpoints + MAX_BREAKPOINTS; b++) {
		for (stays = false, i = 0; i < count; i++)
			stays |= b->watch == chosen[i];
		if (is_armed(b) && !stays)
			disarm(m, b);
		armed += is_armed(b);
	}
	for (b = m->breakpoints, i = 0; i < count; i++) {
		if (breakpoint_of(m, chosen[i]))
			continue;
		while (is_armed(b))
			b++;
		error = arm(m, b, chosen[i]);
		if (error) {
			m->nr_breakpoints = armed; /* someone else has the other registers */
			if (!armed)
				give_up(m, error);
			break;
		}
		armed++;
	}
	m->next_turn = m->seconds + turn;
}

void misses__update(struct misses *m, double seconds, double duration)
{
	struct breakpoint *b;

	if (!m->nr_breakpoints)
		return;
	m->spare_hits = MIN(m->spare_hits + (seconds - m->seconds) * HITS_PER_SECOND,
			    HITS_PER_SECOND);
	m->seconds = seconds;
	for (; m->nr_programs < m->tracker->nr_programs; m->nr_programs++)
		if (m->tracker->programs[m->nr_programs].fd >= 0)
			watches__add(&m->watches, m->tracker, m->nr_programs);

	events__drain(&m->rings, take_hit, m);
	for (b = m->breakpoints; b < m->breakpoints + MAX_BREAKPOINTS; b++) {
		if (is_armed(b) && fires_too_often(m, b))
			disarm(m, b);
		top_up(m, b);
	}
	if (seconds >= m->next_turn)
		take_turns(m, duration);
}

void misses__stop(struct misses *m)
{
	struct breakpoint *b;

	for (b = m->breakpoints; b < m->breakpoints + MAX_BREAKPOINTS; b++)
		if (is_armed(b))
			disarm(m, b);
}

void misses__write(const struct misses *m, struct json *json)
{
	json__string(json, "no_misses", m->problem);
	watches__write(&m->watches, m->tracker, json);
}

void misses__free(struct misses *m)
{
	int i;

	for (i = 0; i < MAX_BREAKPOINTS; i++)
		free(m->breakpoints[i].used);
	watches__free(&m->watches);
	events__close(&m->rings);
}
