// SPDX-License-Identifier: GPL-2.0
/*
 * Finds the programs that each packet passes, with no change to their bytecode. Every
 * slot gets a stub that ends the run and says which slot it is in. The slot that a
 * packet reaches gets its own program back, and the packet is run again.
 *
 * At first only the entry is loaded. When a packet reaches a program that is not, the
 * search starts again with that one too.
 */
#include <test_progs.h>

#include "object.h"
#include "tailcall_object.skel.h"

#define MAX_PASSES 4 /* over a group of packets, while they change new map entries */

/* Where a packet's run ended this time. */
struct ending {
	size_t packet;
	int slot;
	__u32 result;
};

/* Run a packet on the maps as they were set up, and read what the stubs saw. */
int object__run_and_count(struct object *o, size_t packet, int repeat, struct run_output *out,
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
	err = object__run(o, object_program__fd(o->entry), packet, repeat, out);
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
	struct path *path = APPEND(o->paths, o->nr_paths);
	size_t i;

	*path = *way;
	path->result = group->result;
	path->nr_packets = n;
	path->packets = calloc(n, sizeof(*path->packets));
	for (i = 0; path->packets && i < n; i++)
		path->packets[i] = group[i].packet;
	return path->packets ? 0 : -ENOMEM;
}

/* One search, on one load. */
struct search {
	struct object *o;
	bool *reached; /* for each program: a packet reached it, and it is not loaded */
	bool is_stale; /* the search must start again, on a new load */
};

/*
 * Note that a packet has reached a slot. Returns false if the slot's program is not loaded:
 * the search must then start again, with that program.
 */
static bool reach(struct search *s, int slot)
{
	const struct object_program *program = s->o->slots[slot].program;

	if (!program || program->wanted)
		return true;
	s->reached[program - s->o->programs] = s->is_stale = true;
	return false;
}

static int run_each(struct object *o, struct ending *group, size_t n)
{
	struct object_hits hits;
	struct run_output *out;
	size_t i;
	int err;

	for (i = 0; i < n; i++) {
		out = &o->outputs[group[i].packet];
		err = object__run_and_count(o, group[i].packet, 1, out, &hits);
		if (err)
			return err;
		group[i].slot = hits.count ? (int)hits.first : NO_SLOT;
		group[i].result = out->result;
	}
	return 0;
}

/*
 * A change to the maps can be undone only once it has been seen, and until then one
 * packet may steer the next. So a group is run again if it made a new change.
 */
static int find_endings(struct search *s, struct ending *group, size_t n)
{
	bool kept_changes = s->o->keeps_changes;
	int passes = 0, changes;

	do
		changes = run_each(s->o, group, n) ?: object__find_changes(s->o);
	while (changes > 0 && n > 1 && ++passes < MAX_PASSES);
	s->is_stale |= s->o->keeps_changes != kept_changes;
	qsort(group, n, sizeof(*group), by_ending);
	return MIN(changes, 0);
}

static int explore(struct search *s, const struct path *way, struct ending *group, size_t n);

/* NOLINTBEGIN(misc-no-recursion): each level fills one more of the marked slots */

/* The packets of the group all reached one slot. */
static int go_through(struct search *s, struct path way, struct ending *group, size_t n)
{
	struct object *o = s->o;
	int slot = group->slot, err;

	if (!reach(s, slot))
		return 0;
	if (o->slots[slot].program && way.nr_stages == MAX_STAGES)
		return object__fail(o,
				    "one run passes over %d programs, by chains that subprograms "
				    "start. So many cannot be timed.",
				    MAX_STAGES);
	if (o->slots[slot].program) {
		way.stages[way.nr_stages++] = (struct stage){ .slot = slot,
							      .program = o->slots[slot].program,
							      .visits = 1,
							      .cut_result = group->result };
	} else if (way.nr_misses < MAX_MISSES) {
		way.misses[way.nr_misses].slot = slot;
		way.misses[way.nr_misses++].stage = way.nr_stages - 1;
	}
	err = object__fill_slot(o, slot, object__own_fd(o, slot));
	if (!err)
		err = explore(s, &way, group, n);
	return err ?: object__mark_slot(o, slot);
}

static int explore(struct search *s, const struct path *way, struct ending *group, size_t n)
{
	int err = find_endings(s, group, n);
	size_t i, same;

	for (i = 0; i < n && !err; i += same) {
		for (same = 1; i + same < n; same++)
			if (group[i + same].slot != group[i].slot ||
			    group[i + same].result != group[i].result)
				break;
		if (group[i].slot == NO_SLOT)
			err = add_path(s->o, way, group + i, same);
		else
			err = go_through(s, *way, group + i, same);
	}
	return err;
}

/* NOLINTEND(misc-no-recursion) */

/* As object__warm_maps(), but it notices the programs that this pass needs. */
static int warm_maps(struct search *s, struct ending *all)
{
	struct object *o = s->o;
	int err = 0;
	size_t i;

	for (i = 0; i < o->nr_slots && !err; i++)
		if (o->slots[i].program && !o->slots[i].program->wanted)
			err = object__mark_slot(o, i);
	if (!err)
		err = run_each(o, all, o->packets.n);
	for (i = 0; i < o->packets.n && !err; i++)
		if (all[i].slot != NO_SLOT)
			reach(s, all[i].slot);
	return err;
}

static void forget_paths(struct object *o)
{
	while (o->nr_paths)
		free(o->paths[--o->nr_paths].packets);
	object__forget_maps(o);
}

static int search_once(struct search *s, struct ending *all)
{
	struct object *o = s->o;
	struct path start = { .stages = { { NO_SLOT, o->entry, .visits = 1 } }, .nr_stages = 1 };
	size_t i;
	int err;

	object__unload(o);
	forget_paths(o);
	s->is_stale = false;
	for (i = 0; i < o->nr_programs; i++)
		o->programs[i].wanted = s->reached[i];
	for (i = 0; i < o->packets.n; i++)
		all[i].packet = i;

	err = object__load(o, LOAD_TO_EXPLORE) ?: object__remember_maps(o);
	if (!err && o->keeps_changes)
		err = warm_maps(s, all);
	for (i = 0; i < o->nr_slots && !err && !s->is_stale; i++)
		err = object__mark_slot(o, i);
	return err || s->is_stale ? err : explore(s, &start, all, o->packets.n);
}

/* How often so many runs of the path's first packet pass through a stage's slot. */
int object__count_visits(struct object *o, const struct path *path, const struct stage *stage,
			 int repeat, unsigned int *visits)
{
	int behind = bpf_map__fd(o->stubs->maps.behind), own = object__own_fd(o, stage->slot);
	struct object_hits hits = {};
	struct run_output out;
	int zero = 0, err;

	err = bpf_map_update_elem(behind, &zero, &own, BPF_ANY);
	if (!err)
		err = object__fill_slot(o, stage->slot, bpf_program__fd(o->stubs->progs.counter));
	if (!err)
		err = object__run_and_count(o, path->packets[0], repeat, &out, &hits);
	*visits = hits.count;
	return err ?: object__fill_slot(o, stage->slot, own);
}

static int describe_stages(struct object *o, struct path *path)
{
	struct program loaded;
	struct stage *stage;
	int err = 0;

	for (stage = path->stages; stage < path->stages + path->nr_stages && !err; stage++) {
		err = program__read(&loaded, object_program__fd(stage->program));
		if (err)
			break;
		stage->jump = jump__of_program(&loaded).jump;
		program__free(&loaded);
		if (stage->slot != NO_SLOT)
			err = object__count_visits(o, path, stage, 1, &stage->visits);
	}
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
	struct search s = { o, calloc(o->nr_programs, sizeof(*s.reached)), .is_stale = true };
	struct ending *all = calloc(o->packets.n, sizeof(*all));
	int err = 0;
	size_t i;

	o->outputs = calloc(o->packets.n, sizeof(*o->outputs));
	if (all && o->outputs && s.reached)
		s.reached[o->entry - o->programs] = true;
	else
		err = -ENOMEM;
	while (!err && s.is_stale)
		err = search_once(&s, all);
	free(s.reached);
	free(all);
	if (err)
		return err;
	qsort(o->paths, o->nr_paths, sizeof(*o->paths), by_share);

	for (i = 0; i < o->nr_slots && !err; i++)
		err = object__fill_slot(o, i, object__own_fd(o, i));
	for (i = 0; i < object__nr_timed_paths(o) && !err; i++)
		err = describe_stages(o, &o->paths[i]);
	return err;
}

void object__free_paths(struct object *o)
{
	forget_paths(o);
	free(o->paths);
	free(o->outputs);
}
