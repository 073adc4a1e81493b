// SPDX-License-Identifier: GPL-2.0
/* Cycles, instructions and branch misses for each call of tailcall_cost's chains. */
#include <test_progs.h>
#include <linux/perf_event.h>
#include <sched.h>

#include "helpers/cost_chain.h"
#include "helpers/counter.h"
#include "helpers/jit.h"
#include "helpers/prog_run.h"
#include "helpers/settings.h"
#include "helpers/summary.h"

#define TEST "tailcall_counters"
#define REPEAT 1000

/* What the system call and the loop add is the same for each length, so the first cancels it. */
static const struct {
	const char *label;
	unsigned int length;
} lengths[] = { { NULL, 0 }, { "per_call", MAX_TAIL_CALLS }, { "per_call_4", 4 } };

struct counters_test {
	const struct counter_event *event;
	int counter;
	const char *key, *jump;
	struct packet packet;
	struct cost_chain loaded;
};

static void unload(void *ctx)
{
	struct counters_test *t = ctx;

	cost_chain__unload(&t->loaded);
}

static int load(void *ctx)
{
	struct counters_test *t = ctx;
	int err = cost_chain__load(&t->loaded, "tc", t->key);
	enum jump jump;

	if (!err && !t->jump) {
		err = jit__jump(&t->loaded.chain, &jump);
		t->jump = jump__name(jump);
	}
	if (err)
		unload(t);
	return err;
}

static int count_length(void *ctx, size_t idx, double *count)
{
	struct counters_test *t = ctx;
	struct prog_run run = {
		.fd = cost_chain__entry(&t->loaded, lengths[idx].length),
		.packet = &t->packet,
		.expect = MAX_TAIL_CALLS,
	};
	struct counter_reading start;
	int err;

	err = prog_run__repeat(&run, REPEAT / 10); /* warms the caches */
	err = err ?: counter__read(t->counter, &start);
	err = err ?: prog_run__repeat(&run, REPEAT);
	err = err ?: counter__since(t->counter, &start, count);
	if (!err)
		*count /= REPEAT;
	return err;
}

static void report(const struct counters_test *t, const struct samples *samples)
{
	char metric[48];
	struct figure figure = { .test = TEST,
				 .id = { .key = t->key, .metric = metric },
				 .prog_type = "tc",
				 .jump = t->jump,
				 .unit = t->event->unit };
	size_t i;

	figure__heading(&figure);
	for (i = 1; i < ARRAY_SIZE(lengths); i++) {
		snprintf(metric, sizeof(metric), "%s/%s", lengths[i].label, t->event->name);
		figure.headline = lengths[i].length == MAX_TAIL_CALLS;
		figure__report_delta(figure, samples, i, 0, lengths[i].length);
	}
}

static void measure(struct counters_test *t, const char *key, double budget)
{
	struct sampler sampler = {
		.plan = prog_run__plan(budget),
		.nr_cases = ARRAY_SIZE(lengths),
		.ctx = t,
		.load = load,
		.batch = count_length,
		.unload = unload,
	};
	struct samples samples;

	t->key = key;
	t->jump = NULL;
	if (!prog_run__sample(&sampler, &samples))
		return;
	report(t, &samples);
	samples__free(&samples);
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

/* A hypervisor may offer a counter that never moves. A load alone makes every event happen. */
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

	err = cost_chain__load(&t->loaded, "tc", "static");
	unload(t);
	if (!ASSERT_OK(err, "load"))
		return false;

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
	struct counters_test t = { .event = event, .packet = packet__build(ordinary_flow) };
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
