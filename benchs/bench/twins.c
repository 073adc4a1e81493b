// SPDX-License-Identifier: GPL-2.0
/*
 * For make bench: the per_call of two identical chains, by the suite's method and
 * by one "bpftool prog run" for each length, which accuracy.py starts.
 */
#include <test_progs.h>

#include "helpers/cost_chain.h"
#include "helpers/prog_run.h"
#include "helpers/settings.h"

#define NR_LENGTHS (MAX_TAIL_CALLS + 1)

struct twins {
	struct packet packet;
	struct cost_chain chains[2];
	int first;
};

static void unload(void *ctx)
{
	struct twins *t = ctx;

	cost_chain__unload(&t->chains[0]);
	cost_chain__unload(&t->chains[1]);
}

/* They take turns at going first, so that the order of loading favours neither. */
static int load(void *ctx)
{
	struct twins *t = ctx;
	int err;

	t->first = !t->first;
	err = cost_chain__load(&t->chains[t->first], "tc", "static");
	err = err ?: cost_chain__load(&t->chains[!t->first], "tc", "static");
	if (err)
		unload(t);
	return err;
}

static int entry(const struct twins *t, size_t idx)
{
	return cost_chain__entry(&t->chains[idx / NR_LENGTHS], idx % NR_LENGTHS);
}

static int time_case(void *ctx, size_t idx, double *cost)
{
	struct twins *t = ctx;
	struct prog_run run = { .fd = entry(t, idx),
				.packet = &t->packet,
				.expect = MAX_TAIL_CALLS };

	return prog_run__batch(&run, cost);
}

static void by_the_sampler(struct twins *t, double budget)
{
	struct sampler sampler = {
		.plan = prog_run__plan_batches(budget, false),
		.nr_cases = 2 * NR_LENGTHS,
		.ctx = t,
		.load = load,
		.batch = time_case,
		.unload = unload,
	};
	struct figure figure = prog_run__figure("twins", false);
	struct samples samples;
	size_t i;

	if (!prog_run__sample(&sampler, &samples))
		return;
	for (i = 0; i < 2; i++) {
		figure.id.variant = i ? "b" : "a";
		figure__report_delta(figure, &samples, i * NR_LENGTHS + MAX_TAIL_CALLS,
				     i * NR_LENGTHS, MAX_TAIL_CALLS);
	}
	samples__free(&samples);
}

/* Prints the programs' ids, and keeps them loaded until stdin ends. */
static void for_bpftool(struct twins *t)
{
	size_t idx;

	if (!ASSERT_OK(load(t), "load"))
		return;
	for (idx = 0; idx < 2 * NR_LENGTHS; idx++) {
		struct bpf_prog_info info = {};
		__u32 len = sizeof(info);

		ASSERT_OK(bpf_obj_get_info_by_fd(entry(t, idx), &info, &len), "info");
		printf("id %u\n", info.id);
	}
	fflush(stdout);
	while (getchar() != EOF)
		;
	unload(t);
}

void serial_test_twins(void)
{
	struct twins t = { .packet = packet__build(ordinary_flow) };
	struct settings settings;

	if (!ASSERT_FALSE(settings__read(&settings), "settings"))
		return;
	if (test__start_subtest("sampler"))
		by_the_sampler(&t, settings.budget);
	if (test__start_subtest("bpftool"))
		for_bpftool(&t);
}
