// SPDX-License-Identifier: GPL-2.0
/* Writes an object's most common path into the results, as a graph that replay can time. */
#include <test_progs.h>

#include "object.h"
#include "tailcall_object.skel.h"

/* Entry k runs k stages, as in timing.c. */
static int add_stages(struct experiment *e, struct graph *graph, const struct object *o)
{
	static char names[MAX_STAGES + 1][CASE_NAME_LEN];
	int stop = graph__add(graph, bpf_program__fd(o->stubs->progs.stop)), cut;
	const struct path *path = &o->paths[0];
	unsigned int i;

	for (i = 0; i <= path->nr_stages && stop >= 0; i++) {
		struct entry *entry = &e->entries[e->nr_entries++];

		snprintf(names[i], CASE_NAME_LEN, "run_to/%02u", i);
		*entry = (struct entry){ .id = { .variant = o->name, .metric = names[i] } };
		entry->result = path->result;
		if (!i) {
			entry->program = stop;
			entry->result = OBJECT_STOPPED;
			continue;
		}
		e->deltas[e->nr_deltas++] = (struct delta){ stage__case(o->name, path, i - 1), i,
							    i - 1, 1 };
		if (i == path->nr_stages)
			break;
		cut = graph__add(graph, object_program__fd(path->stages[i].program));
		if (cut < 0)
			return cut;
		entry->result = path->stages[i].cut_result;
		entry->cut = (struct cut){ true, cut, stop };
	}
	return MIN(stop, 0);
}

/* Replay cuts a chain at a program, and not at a slot. Such a path gets only its total. */
static bool has_a_program_twice(const struct path *path)
{
	unsigned int i, j;

	for (i = 0; i < path->nr_stages; i++)
		for (j = 0; j < i; j++)
			if (path->stages[i].program == path->stages[j].program)
				return true;
	return false;
}

static int write_loaded(const struct object *o)
{
	struct graph graph = { .with_values = true };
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
	int err = MIN(graph__add(&graph, object_program__fd(o->entry)), 0);

	if (!err)
		err = graph__follow(&graph);
	if (!err)
		err = add_stages(&e, &graph, o);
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

int object__write_graph(struct object *o)
{
	int err = object__load(o, LOAD_TO_TIME) ?: write_loaded(o);

	object__unload(o);
	return err;
}
