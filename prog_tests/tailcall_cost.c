// SPDX-License-Identifier: GPL-2.0
/*
 * The cost of chains of 0 to 33 tail calls, after Paul Chaignon's "The Cost of
 * BPF Tail Calls" (2021).
 */
#include <test_progs.h>

#include "helpers/cost_chain.h"
#include "helpers/jit.h"
#include "helpers/prog_run.h"
#include "helpers/settings.h"
#include "helpers/summary.h"

#define TEST "tailcall_cost"
#define NR_LENGTHS (MAX_TAIL_CALLS + 1)
#define SHORT_CHAIN 4 /* a production chain in Joly and Serman (2020) */

struct cost_test {
	const char *key;
	struct settings settings;
	struct packet packet;
	struct cost_chain loaded;
	struct jit_capture jit;
	struct samples samples;
	struct figure figure;
};

static void unload(void *ctx)
{
	struct cost_test *t = ctx;

	cost_chain__unload(&t->loaded);
}

static int load(void *ctx)
{
	struct cost_test *t = ctx;

	return cost_chain__load(&t->loaded, t->figure.prog_type, t->key);
}

static int time_length(void *ctx, size_t length, double *cost)
{
	struct cost_test *t = ctx;
	struct prog_run run = {
		.fd = cost_chain__entry(&t->loaded, length),
		.xdp = t->settings.xdp,
		.packet = &t->packet,
		.expect = MAX_TAIL_CALLS,
		.weight = 20 * length,
	};

	return prog_run__batch(&run, cost);
}

static bool capture_jit(struct cost_test *t)
{
	int err = load(t);

	if (!err) {
		err = jit__capture(&t->jit, &t->loaded.chain);
		unload(t);
	}
	t->figure.jump = jump__name(t->jit.site.jump);
	errno = -err;
	return ASSERT_OK(err, t->key);
}

static void report_per_call(struct cost_test *t, const char *label, unsigned int length)
{
	struct figure figure = t->figure;
	char name[32];

	snprintf(name, sizeof(name), "%s/%s", t->key, label);
	figure.name = name;
	figure.headline = true;
	figure__report_delta(figure, &t->samples, length, 0, length);
}

/* All lengths take turns, so they are measured together whichever were selected. */
static void measure_lengths(struct cost_test *t)
{
	struct sampler sampler = {
		.plan = prog_run__plan(t->settings.budget / 2),
		.nr_cases = NR_LENGTHS,
		.ctx = t,
		.load = load,
		.batch = time_length,
		.unload = unload,
	};

	if (!prog_run__sample(&sampler, &t->samples))
		return;
	report_per_call(t, "per_call", MAX_TAIL_CALLS);
	report_per_call(t, "per_call_4", SHORT_CHAIN);
	jit__report(&t->jit, TEST, t->key, t->figure.prog_type);
}

/* Returns the jump that this kernel makes for the key. */
static enum jump measure_chain(const char *key, const struct settings *settings)
{
	struct cost_test t = {
		.key = key,
		.settings = *settings,
		.packet = packet__build(ordinary_flow),
		.figure = prog_run__figure(TEST, settings->xdp),
	};
	bool measured = false;
	unsigned int length;
	char name[48];

	if (!capture_jit(&t))
		return JUMP_UNKNOWN;

	for (length = 0; length < NR_LENGTHS; length++) {
		snprintf(name, sizeof(name), "%s/%s/len%02u", key, t.figure.jump, length);
		if (!test__start_subtest(name))
			continue;
		if (!measured)
			measure_lengths(&t);
		measured = true;
		if (ASSERT_GT(t.samples.nr_loads, 0, "loads")) {
			snprintf(name, sizeof(name), "%s/len%02u", key, length);
			t.figure.name = name;
			figure__report_case(t.figure, &t.samples, length);
		}
		test__end_subtest();
	}
	samples__free(&t.samples);
	jit__free(&t.jit);
	return t.jit.site.jump;
}

/* A subtest is named after the jump that was emitted, so another jump's name selects nothing. */
static void explain_missing_jumps(enum jump with_static, enum jump with_dynamic)
{
	const char *selection = getenv(SETTING_SELECTION) ?: "";
	enum jump jump;

	for (jump = JUMP_DIRECT; jump < NR_JUMPS; jump++) {
		if (jump == with_static || jump == with_dynamic ||
		    !strstr(selection, jump__name(jump)))
			continue;
		summary__skip(
			TEST,
			"this kernel emits no %s jump: a static key gets %s, a dynamic key %s.\n"
			"Boot one that does: ./vmtest.sh %s",
			jump__name(jump), jump__name(with_static), jump__name(with_dynamic),
			jump__how_to_boot(jump));
	}
}

void serial_test_tailcall_cost(void)
{
	enum jump with_static, with_dynamic;
	struct settings settings;
	const char *problem = settings__read(&settings);

	if (problem) {
		PRINT_FAIL("%s\n", problem);
		return;
	}
	with_static = measure_chain("static", &settings);
	with_dynamic = measure_chain("dynamic", &settings);
	explain_missing_jumps(with_static, with_dynamic);
}
