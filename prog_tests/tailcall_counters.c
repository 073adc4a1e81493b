// SPDX-License-Identifier: GPL-2.0
/* Cycles, instructions and branch misses for each call of tailcall_cost's chains. */
#include <test_progs.h>
#include <linux/perf_event.h>
#include <sched.h>

#include "helpers/counter.h"
#include "helpers/hops.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "tailcall_cost.skel.h"

#define TEST "tailcall_counters"
#define REPEAT 1000

struct counters_test {
	struct experiment e; /* first, so that count_batch() can find the rest */
	const struct counter_event *event;
	int counter;
};

static int count_batch(struct experiment *e, size_t idx, struct prog_run *run, double *count)
{
	const struct counters_test *t = (void *)e;
	struct counter_reading start;
	int err;

	err = prog_run__repeat(run, REPEAT / 10); /* warms the caches */
	err = err ?: counter__read(t->counter, &start);
	err = err ?: prog_run__repeat(run, REPEAT);
	err = err ?: counter__since(t->counter, &start, count);
	if (!err)
		*count /= REPEAT;
	return err;
}

/* Only the differences from a run without calls, which cancel the system call and the loop. */
static void report(const struct counters_test *t)
{
	struct figure figure = t->e.figure;
	const struct delta *delta;
	char metric[48];

	figure.unit = t->event->unit;
	figure.id = (struct case_id){ .key = t->e.id.key, .metric = metric };
	figure__heading(&figure);
	for (delta = t->e.deltas; delta < t->e.deltas + t->e.nr_deltas; delta++) {
		snprintf(metric, sizeof(metric), "%s/%s", delta->id.metric, t->event->name);
		figure.headline = delta->divisor == MAX_TAIL_CALLS;
		figure__report_delta(figure, &t->e.samples, delta->a, delta->b, delta->divisor);
	}
}

static void measure(struct counters_test *t, const char *key, double budget)
{
	char stem[32];

	t->e = (struct experiment){
		.test = TEST,
		.id.key = key,
		.elf_bytes = tailcall_cost__elf_bytes,
		.batch = count_batch,
	};
	snprintf(stem, sizeof(stem), "tc_%s", key);
	hops__plan(&t->e, stem, false);
	if (experiment__start(&t->e) && experiment__sample(&t->e, budget))
		report(t);
	experiment__end(&t->e);
}

/* Why perf_event_open() refused, if that is the machine's doing. */
static const char *missing_counter(const struct counter_event *event, int err)
{
	if (event->type == PERF_TYPE_HARDWARE &&
	    (err == -ENOENT || err == -EOPNOTSUPP || err == -ENODEV))
		return "the kernel finds no PMU that counts it, as is usual in a virtual machine";
	if (err == -ENOSYS)
		return "the kernel was built without CONFIG_PERF_EVENTS";
	if (err == -EACCES || err == -EPERM)
		return counter__why_denied();
	return NULL;
}

/* A hypervisor may offer a counter that never moves. Opening an object makes every event happen. */
static bool counter_works(struct counters_test *t, const char *name)
{
	const char *missing = missing_counter(t->event, t->counter);
	struct counter_reading start;
	double count;
	int err;

	if (missing) {
		summary__skip(name, "%s", missing);
		return false;
	}
	if (!ASSERT_GE(t->counter, 0, "open counter") ||
	    !ASSERT_OK(counter__read(t->counter, &start), "read counter"))
		return false;

	tailcall_cost__destroy(tailcall_cost__open());
	err = counter__since(t->counter, &start, &count);
	if (err == -EAGAIN) {
		summary__skip(name, "the PMU is in use");
		return false;
	}
	if (!ASSERT_OK(err, "read counter again"))
		return false;
	if (!count)
		summary__skip(name, "the counter does not move");
	return count;
}

static void count_event(const struct counter_event *event, double budget)
{
	struct counters_test t = { .event = event };
	cpu_set_t allowed, one;
	char name[48];

	/* On a hybrid processor, a counter works on only one kind of core. */
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (!ASSERT_OK(sched_getaffinity(0, sizeof(allowed), &allowed), "get affinity") ||
	    !ASSERT_OK(sched_setaffinity(0, sizeof(one), &one), "pin"))
		return;

	snprintf(name, sizeof(name), TEST "/%s", event->name);
	t.counter = counter__open(event);
	if (counter_works(&t, name)) {
		measure(&t, "static", budget / 2);
		measure(&t, "dynamic", budget / 2);
	}
	if (t.counter >= 0)
		close(t.counter);
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

void serial_test_tailcall_counters(void)
{
	struct settings settings;
	unsigned int i;

	if (!settings__load(&settings))
		return;
	for (i = 0; i < NR_COUNTER_EVENTS; i++)
		if (settings.counters & 1U << i && test__start_subtest(counter_events[i].name))
			count_event(&counter_events[i],
				    settings.budget / __builtin_popcount(settings.counters));
}
