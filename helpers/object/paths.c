// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the programs that each packet passes, with no change to their bytecode. Every
 * slot gets a stub that ends the run and says which slot it is in. The slot that a
 * packet reaches gets its own program back, and the packet is run again.
 */
#include <test_progs.h>

#include "../../progs/tailcall_object.h"
#include "object.h"
#include "tailcall_object.skel.h"

#define NO_SLOT (-1)
#define TRIAL_RUNS 1000

/* Where a packet's run ended this time. */
struct ending {
	size_t packet;
	int slot;
	__u32 result;
};

/* From the maps as they were set up. */
static int run_and_count(const struct object *o, size_t packet, int repeat, struct run_output *out,
			 struct object_hits *hits)
{
	int map = bpf_map__fd(o->stubs->maps.hits), zero = 0, err;

	*hits = (struct object_hits){};
	err = object__restore_maps(o);
	if (err)
		return err;
	err = bpf_map_update_elem(map, &zero, hits, BPF_ANY);
	if (err)
		return err;
	err = object__run(o, o->entry_fd, packet, repeat, out);
	if (err)
		return err;
	return bpf_map_lookup_elem(map, &zero, hits);
}

static int by_ending(const void *left, const void *right)
{
	const struct ending *a = left, *b = right;

	if (a->slot != b->slot)
		return a->slot - b->slot;
	if (a->result != b->result)
		return a->result < b->result ? -1 : 1;
	return (a->packet > b->packet) - (a->packet < b->packet);
}

static int add_path(struct object *o, const struct path *way, const struct ending *group, size_t n)
{
	struct path *path = reallocarray(o->paths, o->nr_paths + 1, sizeof(*path));
	size_t i;

	if (!path)
		return -ENOMEM;
	o->paths = path;
	path += o->nr_paths++;
	*path = *way;
	path->result = group->result;
	path->nr_packets = n;
	path->packets = calloc(n, sizeof(*path->packets));
	for (i = 0; path->packets && i < n; i++)
		path->packets[i] = group[i].packet;
	return path->packets ? 0 : -ENOMEM;
}

static int explore(struct object *o, const struct path *way, struct ending *group, size_t n);

/* NOLINTBEGIN(misc-no-recursion): each level fills one more of the marked slots */

/* The packets of the group all reached one slot. */
static int go_through(struct object *o, struct path way, struct ending *group, size_t n)
{
	int idx = group->slot, err;
	const struct object_slot *slot = &o->slots[idx];

	if (*slot->program && way.nr_stages < MAX_STAGES) {
		way.stages[way.nr_stages++] = (struct stage){ .slot = idx,
							      .program = slot->program,
							      .visits = 1,
							      .cut_result = group->result };
	} else if (way.nr_misses < MAX_MISSES) {
		way.misses[way.nr_misses].slot = idx;
		way.misses[way.nr_misses++].stage = way.nr_stages - 1;
	}
	err = object__fill_slot(o, idx, slot->prog_fd);
	if (!err)
		err = explore(o, &way, group, n);
	return err ?: object__mark_slot(o, idx);
}

static int explore(struct object *o, const struct path *way, struct ending *group, size_t n)
{
	struct object_hits hits;
	size_t i, same;
	int err = 0;

	for (i = 0; i < n; i++) {
		struct run_output *out = &o->outputs[group[i].packet];

		err = run_and_count(o, group[i].packet, 1, out, &hits);
		if (err)
			return err;
		group[i].slot = hits.count ? (int)hits.first : NO_SLOT;
		group[i].result = out->result;
	}
	qsort(group, n, sizeof(*group), by_ending);
	for (i = 0; i < n && !err; i += same) {
		for (same = 1; i + same < n; same++)
			if (group[i + same].slot != group[i].slot ||
			    group[i + same].result != group[i].result)
				break;
		if (group[i].slot == NO_SLOT)
			err = add_path(o, way, group + i, same);
		else
			err = go_through(o, *way, group + i, same);
	}
	return err;
}

/* NOLINTEND(misc-no-recursion) */

/* How often so many runs of the path's first packet pass through a stage's slot. */
static int count_visits(struct object *o, const struct path *path, const struct stage *stage,
			int repeat, unsigned int *visits)
{
	int behind = bpf_map__fd(o->stubs->maps.behind), own = o->slots[stage->slot].prog_fd;
	struct object_hits hits = {};
	struct run_output out;
	int zero = 0, err;

	err = bpf_map_update_elem(behind, &zero, &own, BPF_ANY);
	if (!err)
		err = object__fill_slot(o, stage->slot, bpf_program__fd(o->stubs->progs.counter));
	if (!err)
		err = run_and_count(o, path->packets[0], repeat, &out, &hits);
	*visits = hits.count;
	return err ?: object__fill_slot(o, stage->slot, own);
}

static int describe_stages(struct object *o, struct path *path)
{
	struct graph graph = { .obj = o->obj };
	struct stage *stage;
	int index, err;

	index = graph__add(&graph, o->entry_fd);
	err = index < 0 ? index : graph__follow(&graph);
	for (stage = path->stages; stage < path->stages + path->nr_stages && !err; stage++) {
		if (stage->slot != NO_SLOT) {
			index = graph__add(&graph, o->slots[stage->slot].prog_fd);
			err = index < 0 ? index : count_visits(o, path, stage, 1, &stage->visits);
		}
		if (!err)
			stage->jump = jump__of_program(&graph.programs[index]).jump;
	}
	graph__free(&graph);
	return err;
}

static int by_share(const void *left, const void *right)
{
	const struct path *a = left, *b = right;

	if (a->nr_packets != b->nr_packets)
		return a->nr_packets > b->nr_packets ? -1 : 1;
	return a->packets[0] < b->packets[0] ? -1 : 1;
}

int object__find_paths(struct object *o)
{
	struct path start = { .stages = { { NO_SLOT, o->entry, .visits = 1 } }, .nr_stages = 1 };
	struct ending *all = calloc(o->packets.n, sizeof(*all));
	size_t i;
	int err;

	o->outputs = calloc(o->packets.n, sizeof(*o->outputs));
	err = all && o->outputs ? 0 : -ENOMEM;
	for (i = 0; i < o->packets.n && !err; i++)
		all[i].packet = i;
	for (i = 0; i < o->nr_slots && !err; i++) {
		err = object__mark_slot(o, i);
		/* An array for programs of another type is none that these can call. */
		if (err == -EINVAL)
			err = 0;
	}
	if (!err)
		err = explore(o, &start, all, o->packets.n);
	free(all);
	if (err)
		return err;
	qsort(o->paths, o->nr_paths, sizeof(*o->paths), by_share);

	for (i = 0; i < o->nr_slots && !err; i++)
		err = object__fill_slot(o, i, o->slots[i].prog_fd);
	for (i = 0; i < object__nr_timed_paths(o) && !err; i++)
		err = describe_stages(o, &o->paths[i]);
	return err;
}

/* In a loop, a run sees the packet, the context and the maps that the last one left. */
int object__finest_mode(struct object *o, enum run_mode *mode)
{
	const struct path *path = &o->paths[0];
	const struct stage *stage;
	struct object_hits hits;
	struct run_output out;
	unsigned int visits;
	int err, repeat;

	*mode = RUN_FRESH_PACKET;
	if (o->packets.numbers || o->outputs[0].rewrote)
		return 0;
	for (repeat = TRIAL_RUNS; repeat <= TRIAL_RUNS + 1; repeat++) {
		err = run_and_count(o, 0, repeat, &out, &hits);
		if (err || out.result != path->result || out.rewrote)
			return err;
	}
	for (stage = path->stages + 1; stage < path->stages + path->nr_stages; stage++) {
		err = count_visits(o, path, stage, TRIAL_RUNS, &visits);
		if (err || visits != stage->visits * TRIAL_RUNS)
			return err;
	}
	*mode = RUN_IN_A_LOOP;
	return 0;
}

unsigned int path__nr_calls(const struct path *path)
{
	unsigned int calls = 0, i;

	for (i = 1; i < path->nr_stages; i++)
		calls += path->stages[i].visits;
	return MIN(calls, MAX_TAIL_CALLS);
}
