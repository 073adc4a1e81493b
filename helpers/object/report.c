// SPDX-License-Identifier: GPL-2.0
/* The paths, the stages' figures, and the verdict on two objects. */
#include <linux/pkt_cls.h>
#include <test_progs.h>

#include "../../progs/tailcall_object.h"
#include "../machine.h"
#include "../settings.h"
#include "../summary.h"
#include "object.h"
#include "tailcall_object.skel.h"

#define THRESHOLD 0.05 /* tailcost compare's default */

#define note(format...) summary__note(OBJECT_TEST, format)

static const char *result_name(const struct object *o, __u32 result)
{
	static const char *const xdp[] = { "XDP_ABORTED", "XDP_DROP", "XDP_PASS", "XDP_TX",
					   "XDP_REDIRECT" };
	static const char *const tc[] = {
		[TC_ACT_OK] = "TC_ACT_OK",
		[TC_ACT_SHOT] = "TC_ACT_SHOT",
		[TC_ACT_PIPE] = "TC_ACT_PIPE",
		[TC_ACT_STOLEN] = "TC_ACT_STOLEN",
		[TC_ACT_REDIRECT] = "TC_ACT_REDIRECT",
	};
	static char number[16];

	if (o->xdp && result < ARRAY_SIZE(xdp))
		return xdp[result];
	if (!o->xdp && result < ARRAY_SIZE(tc) && tc[result])
		return tc[result];
	snprintf(number, sizeof(number), "%d", (int)result);
	return number;
}

/* The most common path has the object's own name. */
static const char *variant_of(const struct object *o, size_t p, char buf[CASE_NAME_LEN])
{
	snprintf(buf, CASE_NAME_LEN, p ? "%s/path%zu" : "%s", o->name, p + 1);
	return buf;
}

static const char *stage_metric(const struct path *path, unsigned int i, char buf[CASE_NAME_LEN])
{
	snprintf(buf, CASE_NAME_LEN, "stage%02u/%s", i + 1, path->stages[i].program);
	return buf;
}

static void describe_path(const struct object *o, size_t p)
{
	char variant[CASE_NAME_LEN], way[MAX_STAGES * (NAME_LEN + 4)] = "", share[96] = "";
	const struct path *path = &o->paths[p];
	unsigned int i;

	for (i = 0; i < path->nr_stages; i++)
		snprintf(way + strlen(way), sizeof(way) - strlen(way), "%s%s", i ? " > " : "",
			 path->stages[i].program);
	if (o->packets.numbers)
		snprintf(share, sizeof(share), ", %zu of %zu packets (%.1f%%), from no. %lu",
			 path->nr_packets, o->packets.n,
			 100.0 * (double)path->nr_packets / (double)o->packets.n,
			 o->packets.numbers[path->packets[0]]);
	note("%s%s: %s: %s", variant_of(o, p, variant), share, way, result_name(o, path->result));

	for (i = 0; i < path->nr_misses; i++)
		note("%s: MISS: %s tries %s[%u], which is empty, and goes on without it.", variant,
		     path->stages[path->misses[i].stage].program,
		     o->slots[path->misses[i].slot].map, o->slots[path->misses[i].slot].key);
	for (i = 0; i < path->nr_stages; i++)
		if (path->stages[i].visits > 1)
			note("%s: the chain loops through %s, %u times or more, up to the kernel's "
			     "limit of %d calls. A stage lasts until a new slot is reached.",
			     variant, path->stages[i].program, path->stages[i].visits,
			     MAX_TAIL_CALLS);
	if (path->nr_stages == MAX_STAGES)
		note("%s: this is the kernel's limit of %d calls; any further call fails.", variant,
		     MAX_TAIL_CALLS);
}

void object__describe(const struct object *o)
{
	struct figure figure = prog_run__figure(OBJECT_TEST, o->xdp);
	size_t p, left_out = 0;

	figure__heading(&figure);
	for (p = 0; p < o->nr_paths; p++) {
		if (p < MAX_TIMED_PATHS)
			describe_path(o, p);
		else
			left_out += o->paths[p].nr_packets;
	}
	if (left_out)
		note("%s: %zu packets take %zu rarer paths, and count only in the mean.", o->name,
		     left_out, o->nr_paths - MAX_TIMED_PATHS);
	if (o->slots_left_out)
		note("%s: an array has too many empty slots to watch them all for a miss.",
		     o->name);
	if (o->changes_too_much)
		note("%s: its maps are as one pass of the packets left them.", o->name);
}

static int add_stages(struct experiment *e, struct graph *graph, const struct object *o,
		      char names[2][MAX_STAGES + 1][CASE_NAME_LEN])
{
	const struct path *path = &o->paths[0];
	int stop = graph__add(graph, bpf_program__fd(o->stubs->progs.stop)), cut;
	unsigned int i;

	for (i = 0; i <= path->nr_stages && stop >= 0; i++) {
		struct entry *entry = &e->entries[e->nr_entries++];

		snprintf(names[0][i], CASE_NAME_LEN, "run_to/%02u", i);
		*entry = (struct entry){ .id = { .variant = o->name, .metric = names[0][i] } };
		entry->result = path->result;
		if (!i) {
			entry->program = stop;
			entry->result = OBJECT_STOPPED;
			continue;
		}
		e->deltas[e->nr_deltas++] = (struct delta){
			{ .variant = o->name, .metric = stage_metric(path, i - 1, names[1][i]) },
			i,
			i - 1,
			1
		};
		if (i == path->nr_stages)
			break;
		cut = graph__add(graph, o->slots[path->stages[i].slot].prog_fd);
		if (cut < 0)
			return cut;
		entry->result = path->stages[i].cut_result;
		entry->cut = (struct cut){ true, cut, stop };
	}
	return MIN(stop, 0);
}

/* Replay cuts a chain at a program, and not at a slot. */
static bool has_a_program_twice(const struct path *path)
{
	unsigned int i, j;

	for (i = 0; i < path->nr_stages; i++)
		for (j = 0; j < i; j++)
			if (!strcmp(path->stages[i].program, path->stages[j].program))
				return true;
	return false;
}

/* For replay, of the most common path with its first packet. */
int object__write_graph(struct object *o)
{
	static char names[2][MAX_STAGES + 1][CASE_NAME_LEN];
	struct graph graph = { .obj = o->obj, .with_values = true };
	const struct path *path = &o->paths[0];
	struct experiment e = {
		.test = OBJECT_TEST,
		.id.variant = o->name,
		.xdp = o->xdp,
		.packet = o->packets.frames[path->packets[0]],
		.fresh_packet = true,
		.users_packet = getenv(SETTING_FRAMES),
		.users_maps = true,
	};
	int err = object__restore_maps(o);

	if (!err)
		err = MIN(graph__add(&graph, o->entry_fd), 0);
	if (!err)
		err = graph__follow(&graph);
	if (!err)
		err = add_stages(&e, &graph, o, names);
	if (!err && has_a_program_twice(path)) {
		e.entries[1] = e.entries[e.nr_entries - 1];
		e.nr_entries = 2;
		e.nr_deltas = 0;
	}
	if (!err) {
		e.deltas[e.nr_deltas++] =
			(struct delta){ { o->name, .metric = "total" }, e.nr_entries - 1, 0, 1 };
		experiment__write_graph(&e, &graph);
	}
	graph__free(&graph);
	return err;
}

/* A bare chain of as many calls, with the path's share of direct jumps, and with only those. */
static void estimate_calls(const struct path *path, struct figure figure,
			   const struct object_times *times, double total)
{
	const struct samples *bare = &times->bare_hops;
	unsigned int calls = path__nr_calls(path), indirect = 0, i;
	double as_is[bare->nr_loads], saving[bare->nr_loads], share;
	struct estimate all, saved;

	/* How often a loop turns is not known exactly. */
	if (!calls || calls != path->nr_stages - 1)
		return;
	for (i = 0; i + 1 < path->nr_stages; i++)
		indirect += path->stages[i].jump != JUMP_DIRECT;
	share = (double)indirect / (path->nr_stages - 1);
	for (i = 0; i < bare->nr_loads; i++) {
		double direct = samples__of(bare, bare_hops__case(true, calls))[i];

		saving[i] = share * (samples__of(bare, bare_hops__case(false, calls))[i] - direct);
		as_is[i] = direct - samples__of(bare, bare_hops__case(true, 0))[i] + saving[i];
	}
	figure.headline = false;
	figure.id.metric = "tail_calls/estimate";
	all = figure__report(figure, as_is, bare->nr_loads);
	if (all.median < total)
		note("%s: tail calls: %u, which take %.1f %s or %.0f%% of the total (estimate). "
		     "Merging saves at most that, and any work that the stages repeat.",
		     figure.id.variant, calls, all.median, figure.unit, 100 * all.median / total);
	else
		note("%s: tail calls: %u, which may take all of the total (estimate).",
		     figure.id.variant, calls);
	if (!indirect)
		return;
	figure.id.metric = "indirect_jumps/estimate";
	saved = figure__report(figure, saving, bare->nr_loads);
	note("%s: indirect jumps: %u. Making them direct saves at most %.1f %s (estimate).",
	     figure.id.variant, indirect, saved.median, figure.unit);
}

static void report_path(const struct object *o, size_t p, size_t first,
			const struct object_times *times)
{
	struct figure figure = prog_run__figure(OBJECT_TEST, o->xdp);
	char variant[CASE_NAME_LEN], metric[CASE_NAME_LEN];
	const struct path *path = &o->paths[p];
	struct estimate total;
	unsigned int i;

	figure.id.variant = variant_of(o, p, variant);
	figure.headline = true;
	for (i = 0; i < path->nr_stages; i++) {
		figure.id.metric = stage_metric(path, i, metric);
		figure.jump = jump__name(path->stages[i].jump);
		figure__report_delta(figure, &times->runs, first + i + 1, first + i, 1);
	}
	figure.id.metric = "total";
	figure.jump = NULL;
	total = figure__report_delta(figure, &times->runs, first + path->nr_stages, first, 1);
	if (figure__source(&figure))
		estimate_calls(path, figure, times, total.median);
}

/* By the rules of tailcost compare. The loads are pairs, so the sign test's interval decides. */
static const char *verdict_on(struct estimate change, double base)
{
	double size = MAX(change.median, -change.median);

	if (machine__clock() == CLOCK_KIND_ICOUNT)
		return "counts give no verdict, since more instructions need not be slower";
	if (size <= THRESHOLD * base)
		return change.bounded && MAX(-change.low, change.high) <= 2 * THRESHOLD * base ?
			       "same" :
			       "unsure";
	if (!change.bounded || change.low * change.high <= 0)
		return "unsure";
	return change.median > 0 ? "slower" : "faster";
}

static void report_verdict(const struct object *objects, const struct object_times *times)
{
	struct estimate base = samples__estimate_delta(&times->runs, times->mean_case[0],
						       times->first_case[0][0]);
	struct estimate change = samples__estimate_delta(&times->runs, times->mean_case[1],
							 times->mean_case[0]);
	struct figure figure = prog_run__figure(OBJECT_TEST, objects->xdp);
	char interval[64] = "";

	if (!figure__source(&figure))
		return;
	if (change.bounded)
		snprintf(interval, sizeof(interval), " [%+.1f%%, %+.1f%%]",
			 100 * change.low / base.median, 100 * change.high / base.median);
	note("%s against %s, with the same results: %+.2f %s, %+.1f%%%s: %s.", objects[1].name,
	     objects[0].name, change.median, figure.unit, 100 * change.median / base.median,
	     interval, verdict_on(change, base.median));
}

void objects__report(const struct object *objects, size_t n, const struct object_times *times)
{
	static const char *const modes[] = {
		[RUN_IN_A_LOOP] = "Run in a loop on one packet, which it does not change.",
		[RUN_FRESH_PACKET] =
			"Run one at a time, each on a fresh packet, which is slower than a hot loop.",
		[RUN_FRESH_MAPS] =
			"Its maps steer it, so each run has a fresh packet and the maps put back.",
	};
	struct figure figure;
	size_t i, p;

	note("%s", modes[times->mode]);
	for (i = 0; i < n; i++) {
		for (p = 0; p < object__nr_timed_paths(&objects[i]); p++)
			report_path(&objects[i], p, times->first_case[i][p], times);
		if (objects[i].nr_paths == 1)
			continue;
		figure = prog_run__figure(OBJECT_TEST, objects[i].xdp);
		figure.id = (struct case_id){ .variant = objects[i].name, .metric = "mean" };
		figure.headline = true;
		figure__report_delta(figure, &times->runs, times->mean_case[i],
				     times->first_case[i][0], 1);
	}
	if (n == MAX_OBJECTS)
		report_verdict(objects, times);
}
