// SPDX-License-Identifier: GPL-2.0
/* A test on the helpers of the first release, after its tailcall_cost. It must keep working. */
#include <test_progs.h>

#include "helpers/cost_chain.h"
#include "helpers/jit.h"
#include "helpers/prog_run.h"
#include "helpers/settings.h"
#include "helpers/summary.h"

#define TEST "tailcall_released"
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

void serial_test_tailcall_released(void)
{
	struct cost_test t = {
		.key = "static",
		.packet = packet__build(ordinary_flow),
		.figure = prog_run__figure(TEST, false),
	};

	if (!ASSERT_NULL(settings__read(&t.settings), "settings") || !capture_jit(&t))
		return;
	measure_lengths(&t);
	t.figure.name = "static/len00";
	figure__report_case(t.figure, &t.samples, 0);
	samples__free(&t.samples);
	jit__free(&t.jit);
}
