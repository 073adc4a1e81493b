// SPDX-License-Identifier: GPL-2.0
/* Runs the packets as the timing will, to learn how carefully they must be timed. */
#include <test_progs.h>

#include "../machine.h"
#include "object.h"

#define TRIAL_RUNS 1000
#define WEIGHINGS 3
/* A loop of runs that each take longer than this would outlast a time slice. */
#define MAX_NS_IN_A_LOOP 1500
#define MAX_INSNS_IN_A_LOOP 20000

/* The least of a few runs, since the first finds the caches cold. */
static int weigh_paths(struct object *o)
{
	const struct path *path;
	double took, least = 0;
	int i, err;

	for (path = o->paths; path < o->paths + object__nr_timed_paths(o); path++) {
		struct prog_run run = { .fd = object_program__fd(o->entry),
					.packet = &o->packets.frames[path->packets[0]],
					.expect = path->result };

		for (i = 0; i < WEIGHINGS; i++) {
			err = object__restore_maps(o) ?: prog_run__single(&run, &took);
			if (err)
				return err == -EBADMSG ? object__fail_as_unsteady(o) : err;
			least = i ? MIN(least, took) : took;
		}
		o->weight = MAX(o->weight, least);
	}
	return 0;
}

/* An update fails once such a map is full. One that evicts old entries never is. */
static bool can_fill_up(const struct object_map *map)
{
	return map->map && (map->type == BPF_MAP_TYPE_HASH || map->type == BPF_MAP_TYPE_LPM_TRIE ||
			    map->type == BPF_MAP_TYPE_PERCPU_HASH);
}

/* Run a packet of each path. With @restore, each run starts from the maps as they were set up. */
static int run_each_path(struct object *o, bool restore)
{
	struct run_output out;
	int err = 0;
	size_t i;

	for (i = 0; i < object__nr_timed_paths(o) && !err; i++)
		err = (restore ? object__restore_maps(o) : object__drain_outputs(o)) ?:
			      object__run(o, object_program__fd(o->entry), o->paths[i].packets[0],
					  1, &out);
	return err;
}

/* Mark the maps that get more entries with every run of the same packets. */
static int find_growing_maps(struct object *o, bool restore, bool *any)
{
	size_t *before = calloc(o->nr_maps + 1, sizeof(*before)), i;
	int err = before ? 0 : -ENOMEM, pass;
	struct map_contents contents;

	*any = false;
	for (pass = 0; pass < 2 && !err; pass++) {
		err = run_each_path(o, restore) ?: run_each_path(o, restore);
		for (i = 0; i < o->nr_maps && !err; i++) {
			if (!can_fill_up(&o->maps[i]))
				continue;
			err = contents__read(o->maps[i].map, &contents);
			free(contents.entries);
			o->maps[i].fills_up = pass && contents.n > before[i];
			*any |= o->maps[i].fills_up;
			before[i] = contents.n;
		}
	}
	free(before);
	return err;
}

/* In a loop, a run sees the packet, the context and the maps that the last one left. */
static int try_loop(struct object *o, enum run_mode *mode)
{
	const struct path *path = &o->paths[0];
	const struct stage *stage;
	struct object_hits hits;
	struct run_output out;
	unsigned int visits;
	int err, repeat;

	if (o->packets.numbers || o->outputs[0].rewrote || o->has_output ||
	    o->weight > (machine__clock() == CLOCK_KIND_ICOUNT ? MAX_INSNS_IN_A_LOOP :
								 MAX_NS_IN_A_LOOP))
		return 0;
	for (repeat = TRIAL_RUNS; repeat <= TRIAL_RUNS + 1; repeat++) {
		err = object__run_and_count(o, 0, repeat, &out, &hits);
		if (err || out.result != path->result || out.rewrote)
			return err;
	}
	for (stage = path->stages + 1; stage < path->stages + path->nr_stages; stage++) {
		err = object__count_visits(o, path, stage, TRIAL_RUNS, &visits);
		if (err || visits != stage->visits * TRIAL_RUNS)
			return err;
	}
	/* A program that outputs only now and then shows it in so many runs. */
	err = object__drain_outputs(o);
	if (!o->has_output)
		*mode = RUN_IN_A_LOOP;
	return err;
}

int object__try_runs(struct object *o, enum run_mode *mode)
{
	bool grows = false;
	size_t i;
	int err;

	*mode = RUN_FRESH_PACKET;
	err = weigh_paths(o);
	if (!err)
		err = object__restore_maps(o) ?: run_each_path(o, false);
	for (i = 0; i < o->nr_maps; i++)
		o->maps[i].stays_empty = o->maps[i].map && contents__is_empty(o->maps[i].map);
	if (!err)
		err = find_growing_maps(o, false, &grows);
	if (err || !grows)
		return err ?: try_loop(o, mode);
	*mode = RUN_FRESH_MAPS;
	return find_growing_maps(o, true, &grows);
}
