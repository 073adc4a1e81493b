// SPDX-License-Identifier: GPL-2.0
/*
 * Knows which program's code lies at an address, while programs come and go.
 *
 * It holds a descriptor of each program, so the kernel cannot give that program's
 * addresses to another, and no sample goes to the wrong one. It holds no prog array:
 * that would keep the array from emptying itself when its last user exits.
 */
#include <test_progs.h>

#include "memory.h"
#include "tracker.h"

static int compare_addresses(const void *a, const void *b)
{
	return (*(const __u64 *)a > *(const __u64 *)b) - (*(const __u64 *)a < *(const __u64 *)b);
}

void sort_by_address(void *items, size_t count, size_t size)
{
	if (count)
		qsort(items, count, size, compare_addresses);
}

const void *last_at_or_below(const void *items, size_t count, size_t size, __u64 addr)
{
	size_t low = 0, high = count, middle;

	while (low < high) {
		middle = (low + high) / 2;
		if (compare_addresses((const char *)items + middle * size, &addr) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? (const char *)items + (low - 1) * size : NULL;
}

const struct code_range *tracker__code_at(const struct tracker *t, __u64 addr)
{
	const struct code_range *range = last_at_or_below(t->ranges, t->nr_ranges,
							  sizeof(*t->ranges), addr);

	if (!range)
		return NULL;
	return addr - range->start <
			       tracker__function(t, range->program, range->function)->image.len ?
		       range :
		       NULL;
}

const struct tracked_array *tracker__array(const struct tracker *t, __u32 id)
{
	__u32 i;

	for (i = 0; i < t->nr_arrays; i++)
		if (t->arrays[i].id == id)
			return &t->arrays[i];
	return NULL;
}

static void track_program(struct tracker *t, double seconds)
{
	const struct program *program = &t->graph->programs[t->nr_programs];
	struct tracked_program tracked = { bpf_prog_get_fd_by_id(program->id), seconds };
	struct code_range range = { .program = t->nr_programs };

	if (tracked.fd < 0 && tracked.fd != -ENOENT)
		errx(EXIT_SETUP, "cannot open program %u: %s", program->id, strerror(-tracked.fd));
	for (; tracked.fd >= 0 && range.function < program->nr_functions; range.function++) {
		range.start = program->functions[range.function].image.addr;
		if (range.start)
			append(t->ranges, t->nr_ranges, range);
	}
	append(t->programs, t->nr_programs, tracked);
}

static void track_array(struct tracker *t, const struct graph_map *map)
{
	struct tracked_array array = { map->info.id, map->info.max_entries };
	const struct slot *slot;

	array.program_ids = zeroed(array.max_entries, sizeof(*array.program_ids));
	for (slot = map->slots; slot < map->slots + map->nr_slots; slot++)
		array.program_ids[slot->key] = t->graph->programs[slot->program].id;
	append(t->arrays, t->nr_arrays, array);
}

/* Track what the graph has gained. */
static void catch_up(struct tracker *t, double seconds)
{
	while (t->nr_programs < t->graph->nr_programs)
		track_program(t, seconds);
	for (; t->nr_maps_seen < t->graph->nr_maps; t->nr_maps_seen++)
		if (t->graph->maps[t->nr_maps_seen].info.type == BPF_MAP_TYPE_PROG_ARRAY)
			track_array(t, &t->graph->maps[t->nr_maps_seen]);
	sort_by_address(t->ranges, t->nr_ranges, sizeof(*t->ranges));
}

void tracker__start(struct tracker *t, struct graph *graph, bool takes_all)
{
	__u32 i;

	*t = (struct tracker){ .graph = graph, .takes_all = takes_all };
	/* Ids only grow, so those above the graph's may have been loaded since it was read. */
	for (i = 0; takes_all && i < graph->nr_programs; i++)
		t->newest_id = MAX(t->newest_id, graph->programs[i].id);
	while (!takes_all && !bpf_prog_get_next_id(t->newest_id, &t->newest_id))
		;
	catch_up(t, 0);
}

/* Whether to profile a new program: it uses a tracked array, or with takes_all has a site. */
static bool belongs(const struct tracker *t, int fd)
{
	struct program program;
	bool found = false;
	__u32 i;

	if (program__read(&program, fd))
		return false;
	for (i = 0; i < program.nr_maps; i++)
		found |= !!tracker__array(t, program.map_ids[i]);
	for (i = 0; t->takes_all && i < program.nr_functions; i++)
		found |= program.functions[i].nr_sites > 0;
	program__free(&program);
	return found;
}

static void add_program(struct tracker *t, __u32 id, bool is_in_slot)
{
	int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0) /* it has gone already */
		return;
	if ((is_in_slot || belongs(t, fd)) && graph__add(t->graph, fd) < 0)
		t->is_incomplete = true;
	close(fd);
}

static void read_slots(struct tracker *t, struct tracked_array *array, double seconds)
{
	int fd = bpf_map_get_fd_by_id(array->id);
	__u32 key, id;

	for (key = 0; key < array->max_entries; key++) {
		if (fd < 0 || bpf_map_lookup_elem(fd, &key, &id))
			id = 0;
		if (id == array->program_ids[key])
			continue;
		if (t->nr_changes < MAX_CHANGES)
			t->changes[t->nr_changes] = (struct slot_change){ seconds, array->id, key,
									  array->program_ids[key],
									  id };
		t->nr_changes++;
		array->program_ids[key] = id;
		array->changed = true;
		if (id)
			add_program(t, id, true);
	}
	if (fd >= 0)
		close(fd);
}

void tracker__update(struct tracker *t, double seconds)
{
	__u32 i;

	while (!bpf_prog_get_next_id(t->newest_id, &t->newest_id))
		add_program(t, t->newest_id, false);
	for (i = 0; i < t->nr_arrays; i++)
		read_slots(t, &t->arrays[i], seconds);
	if (t->nr_programs == t->graph->nr_programs)
		return;
	if (graph__follow(t->graph))
		t->is_incomplete = true;
	catch_up(t, seconds);
}

void tracker__stop(struct tracker *t)
{
	__u32 i, id, next;

	for (i = 0; i < t->nr_programs; i++) {
		if (t->programs[i].fd >= 0)
			close(t->programs[i].fd);
		id = t->graph->programs[i].id;
		t->programs[i].unloaded = bpf_prog_get_next_id(id - 1, &next) || next != id;
	}
}

static void write_program(const struct tracker *t, __u32 index, struct json *json)
{
	const struct program *program = &t->graph->programs[index];
	__u32 i;

	json__open(json, NULL, '{');
	json__number(json, "since", t->programs[index].since);
	json__bool(json, "unloaded", t->programs[index].unloaded);
	json__bool(json, "has_address", program->functions->image.addr);
	json__open(json, "arrays", '[');
	for (i = 0; i < program->nr_maps; i++)
		if (tracker__array(t, program->map_ids[i]))
			json__number(json, NULL, program->map_ids[i]);
	json__close(json, ']');
	json__close(json, '}');
}

void tracker__write(const struct tracker *t, struct json *json)
{
	const struct slot_change *change;
	__u32 i;

	json__open(json, "programs", '[');
	for (i = 0; i < t->nr_programs; i++)
		write_program(t, i, json);
	json__close(json, ']');
	json__bool(json, "incomplete", t->is_incomplete);
	json__number(json, "nr_changes", (double)t->nr_changes);
	json__open(json, "changes", '[');
	for (change = t->changes; change < t->changes + MIN(t->nr_changes, MAX_CHANGES); change++) {
		json__open(json, NULL, '{');
		json__number(json, "seconds", change->seconds);
		json__number(json, "map", change->array);
		json__number(json, "key", change->key);
		json__number(json, "before", change->before);
		json__number(json, "after", change->after);
		json__close(json, '}');
	}
	json__close(json, ']');
}

void tracker__free(struct tracker *t)
{
	while (t->nr_arrays)
		free(t->arrays[--t->nr_arrays].program_ids);
	free(t->arrays);
	free(t->programs);
	free(t->ranges);
}
