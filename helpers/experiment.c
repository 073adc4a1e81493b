// SPDX-License-Identifier: GPL-2.0
#include <test_progs.h>

#include "chain.h"
#include "context.h"
#include "experiment.h"
#include "machine.h"
#include "results.h"
#include "settings.h"
#include "summary.h"

#define PRECISE 0.02 /* how far an interval may reach, as a share of its figure */
/* In ns. A smaller difference may have an interval as wide as one of this size. */
#define SHORTEST_RUN 6
/* A difference below this share of its run may have an interval as wide as the whole run's. */
#define SMALL_PART 0.1
#define LEAST_OVERTIME 1 /* second */

static void unload(void *ctx)
{
	struct experiment *e = ctx;

	if (!e->obj)
		return;
	if (e->unload)
		e->unload(e);
	bpf_object__close(e->obj);
	e->obj = NULL;
	e->nr_loads++;
}

/* The first sample is of the load that experiment__start() made. */
static int load(void *ctx)
{
	struct experiment *e = ctx;
	const void *elf;
	size_t size;
	int err;

	if (e->obj)
		return 0;
	elf = e->elf_bytes(&size);
	e->obj = bpf_object__open_mem(elf, size, NULL);
	if (!e->obj)
		return -errno;
	err = e->load(e, e->obj);
	if (err)
		unload(e);
	return err;
}

static int time_entry(void *ctx, size_t idx, double *cost)
{
	struct experiment *e = ctx;
	struct prog_run run = {
		.fd = e->entries[idx].fd,
		.xdp = e->xdp,
		.packet = &e->packet,
		.expect = e->entries[idx].result,
		.weight = e->entries[idx].weight,
	};

	return e->batch ? e->batch(e, idx, &run, cost) : prog_run__batch(&run, cost);
}

/* The object's programs come in its own order, which for a chain is that of a run. */
static int read_graph(struct experiment *e)
{
	struct bpf_program *prog;
	int index;
	size_t i;

	e->graph = (struct graph){ .obj = e->obj, .with_values = true };
	bpf_object__for_each_program(prog, e->obj) {
		if (!bpf_program__autoload(prog))
			continue;
		index = graph__add(&e->graph, bpf_program__fd(prog));
		if (index < 0)
			return index;
	}
	for (i = 0; i < e->nr_entries; i++) {
		index = graph__add(&e->graph, e->entries[i].fd);
		if (index < 0)
			return index;
		e->entries[i].program = index;
	}
	return graph__follow(&e->graph);
}

static void write_entry(const struct entry *entry, struct json *json)
{
	json__open(json, NULL, '{');
	case__write(&entry->id, json);
	json__bool(json, "headline", entry->headline);
	json__bool(json, "makes_no_call", entry->makes_no_call);
	json__number(json, "program", entry->program);
	json__number(json, "result", entry->result);
	if (entry->cut.given) {
		json__open(json, "cut", '[');
		json__number(json, NULL, entry->cut.at);
		json__number(json, NULL, entry->cut.by);
		json__close(json, ']');
	}
	json__close(json, '}');
}

static void write_delta(const struct delta *delta, struct json *json)
{
	json__open(json, NULL, '{');
	case__write(&delta->id, json);
	json__bool(json, "headline", true);
	json__number(json, "a", (double)delta->a);
	json__number(json, "b", (double)delta->b);
	json__number(json, "divisor", delta->divisor);
	json__close(json, '}');
}

/* Maps that hold only zeroes give nothing away. */
static bool holds_user_data(const struct experiment *e, const struct graph *graph)
{
	size_t i, at;

	for (i = 0; e->users_maps && i < graph->nr_maps; i++)
		for (at = 0; at < graph->maps[i].values_len; at++)
			if (graph->maps[i].values[at])
				return true;
	return e->users_packet;
}

/* Write the member "user_data", which must precede the data. Returns whether to leave that out. */
static bool withhold_user_data(const struct experiment *e, const struct graph *graph,
			       struct json *json)
{
	const char *keep = getenv(SETTING_KEEP_DATA) ?: "0";
	bool asked = !strcmp(keep, "1");
	size_t i;

	if (!holds_user_data(e, graph))
		return false;
	if (asked || !strcmp(keep, KEEP_FOR_REPLAY)) {
		json__string(json, "user_data", asked ? "kept" : "for replay");
		return false;
	}
	json__string(json, "user_data", "withheld");
	for (i = 0; i < graph->nr_maps; i++)
		graph->maps[i].values_len = 0;
	return true;
}

void experiment__write_graph(const struct experiment *e, const struct graph *graph)
{
	bool withheld;
	struct record record;
	struct json *json;
	size_t i;

	json = record__begin(&record, "graph", e->test);
	case__write(&e->id, json);
	json__string(json, "prog_type", e->xdp ? "xdp" : "tc");
	withheld = withhold_user_data(e, graph, json);
	graph__write(graph, json);
	json__hex(json, "packet", e->packet.bytes, withheld ? 0 : e->packet.len);
	json__bool(json, "fresh_packet", e->fresh_packet);
	json__bool(json, "fast_loads_only", e->fast_loads_only);
	context__write(e->xdp, json);
	json__open(json, "entries", '[');
	for (i = 0; i < e->nr_entries; i++)
		write_entry(&e->entries[i], json);
	json__close(json, ']');
	json__open(json, "deltas", '[');
	for (i = 0; i < e->nr_deltas; i++)
		write_delta(&e->deltas[i], json);
	json__close(json, ']');
	record__end(&record);
}

/* Say why a jump is unknown, or may be indirect. Once is enough: it holds for every graph. */
static void explain_jump(const struct experiment *e, struct common_jump site)
{
	static bool said_unknown, said_perfmon;

	if (site.jump == JUMP_UNKNOWN && !said_unknown) {
		said_unknown = true;
		summary__line("%s: the jump is unknown: %s", e->test, site.reason);
	}
	if (!machine__has_perfmon() && !said_perfmon) {
		said_perfmon = true;
		summary__note(e->test, "Without CAP_PERFMON the verifier adds Spectre defences, "
				       "and may give a static key an indirect jump.");
	}
}

static bool check(const struct experiment *e, int err)
{
	char name[CASE_NAME_LEN], whole[2 * CASE_NAME_LEN];

	snprintf(whole, sizeof(whole), "%s/%s", e->test, case__name(&e->id, name));
	return chain__check(err, whole);
}

/*
 * Load again until each map's address takes the full number of instructions. arm64's JIT saves
 * one if 16 bits of the address happen to be 0, which would make a count depend on luck. The
 * earlier loads' maps stay open meanwhile, so that the new ones get other addresses.
 */
static int load_for_counting(struct experiment *e)
{
	int held[64], err = 0;
	size_t nr_held = 0, i;

	while (!err && graph__has_short_address(&e->graph) &&
	       nr_held + e->graph.nr_maps <= ARRAY_SIZE(held) && e->graph.nr_maps) {
		for (i = 0; i < e->graph.nr_maps; i++)
			held[nr_held++] = bpf_map_get_fd_by_id(e->graph.maps[i].info.id);
		graph__free(&e->graph);
		unload(e);
		e->nr_loads = 0;
		err = load(e) ?: read_graph(e);
	}
	while (nr_held--)
		close(held[nr_held]);
	return err;
}

bool experiment__start(struct experiment *e)
{
	struct common_jump site;

	e->figure = prog_run__figure(e->test, e->xdp);
	if (!check(e, load(e)) || !ASSERT_OK(read_graph(e), "read_graph"))
		return false;
	if (machine__clock() == CLOCK_KIND_ICOUNT && !check(e, load_for_counting(e)))
		return false;
	site = jump__of_graph(&e->graph);
	e->jump = site.jump;
	e->figure.jump = jump__name(site.jump);
	explain_jump(e, site);
	return true;
}

static bool reaches_less(struct estimate e, double scale)
{
	return e.bounded && MAX(e.high - e.median, e.median - e.low) <= PRECISE * scale;
}

/* The scales are those by which "tailcost compare" judges a change. */
static bool is_precise(void *ctx, const struct samples *samples)
{
	const struct experiment *e = ctx;
	struct estimate whole, part;
	const struct delta *delta;
	bool is_small;

	for (delta = e->deltas; delta < e->deltas + e->nr_deltas; delta++) {
		whole = samples__estimate(samples, delta->a);
		part = samples__estimate_delta(samples, delta->a, delta->b);
		is_small = !e->entries[delta->a].id.has_length &&
			   part.median < SMALL_PART * whole.median;
		if (e->entries[delta->a].headline && !reaches_less(whole, whole.median))
			return false;
		if (!reaches_less(part, is_small ? whole.median : MAX(part.median, SHORTEST_RUN)))
			return false;
	}
	return true;
}

/* The seconds that the running test's experiments were given and did not need. */
static double *saved_time(const char *test)
{
	static const char *owner;
	static double seconds;

	if (!owner || !test || strcmp(owner, test) != 0)
		seconds = 0;
	owner = test;
	return &seconds;
}

bool experiment__sample(struct experiment *e, double budget)
{
	double *saved = saved_time(e->test);
	unsigned long long start = clock__now();
	struct sampler sampler = {
		.plan = e->batch ? prog_run__plan(budget) : prog_run__plan_batches(budget, e->xdp),
		.is_precise = e->nr_deltas && !e->batch ? is_precise : NULL,
		.nr_cases = e->nr_entries,
		.ctx = e,
		.load = load,
		.batch = time_entry,
		.unload = unload,
	};
	bool sampled;

	if (sampler.plan.needs_own_core) {
		sampler.plan.rounds = e->rounds ?: 1;
		sampler.plan.fast_loads_only = e->fast_loads_only;
		/* Some figures never get precise, and must not use up what the others saved. */
		sampler.plan.spare = MIN(*saved, budget);
		/* Without a budget from the user, a disturbed figure gets another chance. */
		sampler.plan.overtime = getenv(SETTING_BUDGET) ? 0 : MAX(budget, LEAST_OVERTIME);
	}
	if (e->max_loads) {
		sampler.plan.rounds = 1;
		sampler.plan.max_loads = MIN(sampler.plan.max_loads, e->max_loads);
	}
	if (e->graph.nr_programs && !e->batch)
		experiment__write_graph(e, &e->graph);
	sampled = prog_run__sample(&sampler, &e->samples);
	e->figure.mark = e->samples.mark;
	*saved = MAX(0, *saved + budget - (double)(clock__now() - start) / 1e9);
	return sampled;
}

void experiment__report_entry(const struct experiment *e, size_t idx)
{
	struct figure figure = e->figure;

	figure.id = e->entries[idx].id;
	figure.headline = e->entries[idx].headline;
	if (e->entries[idx].makes_no_call)
		figure.jump = NULL;
	figure__report_case(figure, &e->samples, idx);
}

void experiment__report_deltas(const struct experiment *e)
{
	struct figure figure = e->figure;
	const struct delta *delta;

	figure.headline = true;
	for (delta = e->deltas; delta < e->deltas + e->nr_deltas; delta++) {
		figure.id = delta->id;
		figure__report_delta(figure, &e->samples, delta->a, delta->b, delta->divisor);
	}
}

void experiment__report(const struct experiment *e)
{
	size_t i;

	for (i = 0; i < e->nr_entries; i++)
		experiment__report_entry(e, i);
	experiment__report_deltas(e);
	if (e->samples.nr_slow)
		summary__note(
			e->test,
			"%s: %zu of %zu loads landed where their code is slow, and are left out.",
			e->id.variant, e->samples.nr_slow, e->samples.nr_tried);
}

void experiment__end(struct experiment *e)
{
	unload(e);
	graph__free(&e->graph);
	samples__free(&e->samples);
}

void experiment__run(struct experiment *e, double budget)
{
	if (experiment__start(e) && experiment__sample(e, budget))
		experiment__report(e);
	experiment__end(e);
}
