// SPDX-License-Identifier: GPL-2.0
/*
 * Undoes what runs leave in the maps. Entries that they change are put back, so that a
 * packet takes the same path again. What they output is taken, so that there is room.
 */
#include <sys/mman.h>
#include <test_progs.h>

#include "object.h"

/* Putting an entry back takes a system call, before each run of each packet. */
#define MAX_SAVED 4096
#define MAX_SAVED_FOR_ALL_PACKETS 640000

struct saved_entry {
	const struct object_map *map;
	char *key, *value; /* no value: there was no such entry */
};

static bool is_in_use(const struct object_map *map)
{
	return map->map && map->owner == map;
}

static int read_map(const struct object_map *map, struct map_contents *contents)
{
	int err = contents__read(map->map, contents);

	if (err == -E2BIG)
		return part__fail(map->part,
				  "this kernel cannot map the array %s into memory, and it is too "
				  "large to find in any other way what a run changes in it.",
				  map->name);
	return err;
}

/* A Bloom filter can neither be read nor cleared. */
static bool may_fill_bloom_filter(const struct object *o)
{
	bool has_filter = false, pushes = false;
	size_t i;

	for (i = 0; i < o->nr_maps; i++)
		has_filter |= o->maps[i].map && o->maps[i].type == BPF_MAP_TYPE_BLOOM_FILTER;
	for (i = 0; i < o->nr_programs; i++)
		pushes |= o->programs[i].wanted &&
			  names__has(&o->programs[i].code->calls, "bpf_map_push_elem");
	return has_filter && pushes;
}

int object__remember_maps(struct object *o)
{
	struct object_map *map;
	int err = 0;

	o->keeps_changes |= may_fill_bloom_filter(o);
	for (map = o->maps; map < o->maps + o->nr_maps && !err && !o->keeps_changes; map++)
		if (is_in_use(map))
			err = read_map(map, &map->as_set_up);
	return err;
}

void object__forget_maps(struct object *o)
{
	size_t i;

	for (i = 0; i < o->nr_maps; i++) {
		free(o->maps[i].as_set_up.entries);
		o->maps[i].as_set_up = (struct map_contents){};
	}
	while (o->nr_saved)
		free(o->saved[--o->nr_saved].key);
	free(o->saved);
	o->saved = NULL;
}

/* Save an entry as it was set up. If it did not exist then, the entry gives only the key. */
static void save(struct object *o, const struct object_map *map, const char *entry, bool existed)
{
	const struct map_contents *c = &map->as_set_up;
	char *copy;

	if (o->nr_saved >= MIN(MAX_SAVED, MAX_SAVED_FOR_ALL_PACKETS / o->packets.n)) {
		o->keeps_changes = true;
		return;
	}
	copy = calloc(1, c->key_size + c->value_size);
	if (!copy)
		abort();
	memcpy(copy, entry, c->key_size + (existed ? c->value_size : 0));
	*APPEND(o->saved, o->nr_saved) = (struct saved_entry){
		map, copy, existed || c->is_array ? copy + c->key_size : NULL
	};
}

/* Both lists are in the order of their keys. */
static void save_differences(struct object *o, const struct object_map *map,
			     const struct map_contents *now)
{
	const struct map_contents *then = &map->as_set_up;
	size_t size = now->key_size + now->value_size, i = 0, j = 0;
	int order;

	while (i < then->n || j < now->n) {
		if (i == then->n || j == now->n)
			order = i == then->n ? 1 : -1;
		else
			order = memcmp(then->entries + i * size, now->entries + j * size,
				       now->key_size);
		if (order > 0)
			save(o, map, now->entries + j * size, false);
		else if (order < 0 ||
			 memcmp(then->entries + i * size, now->entries + j * size, size) != 0)
			save(o, map, then->entries + i * size, true);
		i += order <= 0;
		j += order >= 0;
	}
}

/* With the known changes undone, whatever still differs is new. */
int object__find_changes(struct object *o)
{
	size_t before = o->nr_saved;
	const struct object_map *map;
	struct map_contents now;
	int err = object__restore_maps(o);

	for (map = o->maps; map < o->maps + o->nr_maps && !err && !o->keeps_changes; map++) {
		if (!is_in_use(map))
			continue;
		err = read_map(map, &now);
		if (!err)
			save_differences(o, map, &now);
		free(now.entries);
	}
	return err ?: (int)(o->nr_saved - before);
}

/* New entries go first, since the map may need their room for the old ones. */
int object__restore_maps(struct object *o)
{
	const struct saved_entry *saved, *end = o->saved + (o->keeps_changes ? 0 : o->nr_saved);
	int err = 0;

	for (saved = o->saved; saved < end && !err; saved++) {
		if (!saved->value)
			err = bpf_map_delete_elem(bpf_map__fd(saved->map->map), saved->key);
		err = err == -ENOENT ? 0 : err;
	}
	for (saved = o->saved; saved < end && !err; saved++)
		if (saved->value)
			err = bpf_map_update_elem(bpf_map__fd(saved->map->map), saved->key,
						  saved->value, BPF_ANY);
	return err ?: object__drain_outputs(o);
}

/*
 * A ring buffer's first page has the consumer's position, and its second the producer's.
 * The consumer stays one byte behind, as a busy one would: the kernel sends an interrupt
 * to wake one that has caught up, and that would be timed in every run.
 */
static int drain_ring(struct object *o, struct object_map *map)
{
	static const int access[] = { PROT_READ | PROT_WRITE, PROT_READ };
	size_t page = getpagesize(), i;
	unsigned long produced;
	void *position;

	for (i = 0; i < ARRAY_SIZE(map->ring); i++) {
		position = map->ring[i] ?:
				   mmap(NULL, page, access[i], MAP_SHARED, bpf_map__fd(map->map),
					(off_t)(i * page));
		if (position == MAP_FAILED)
			return -errno;
		map->ring[i] = position;
	}
	produced = __atomic_load_n(map->ring[1], __ATOMIC_ACQUIRE);
	if (produced) {
		o->has_output = true;
		__atomic_store_n(map->ring[0], produced - 1, __ATOMIC_RELEASE);
	}
	return 0;
}

static int drain_queue(struct object *o, const struct object_map *map)
{
	void *value = malloc(bpf_map__value_size(map->map));
	int err = value ? 0 : -ENOMEM;

	while (!err && !(err = bpf_map_lookup_and_delete_elem(bpf_map__fd(map->map), NULL, value)))
		o->has_output = true;
	free(value);
	return err == -ENOENT ? 0 : err;
}

int object__drain_outputs(struct object *o)
{
	struct object_map *map;
	int err = 0;

	for (map = o->maps; map < o->maps + o->nr_maps && !err; map++) {
		if (is_in_use(map) && map->type == BPF_MAP_TYPE_RINGBUF)
			err = drain_ring(o, map);
		else if (is_in_use(map) &&
			 (map->type == BPF_MAP_TYPE_QUEUE || map->type == BPF_MAP_TYPE_STACK))
			err = drain_queue(o, map);
	}
	return err;
}

void object__unmap_rings(struct object *o)
{
	struct object_map *map;
	size_t i;

	for (map = o->maps; map < o->maps + o->nr_maps; map++) {
		for (i = 0; i < ARRAY_SIZE(map->ring); i++) {
			if (map->ring[i])
				munmap(map->ring[i], getpagesize());
			map->ring[i] = NULL;
		}
	}
}

/* Bring a fresh load to the state in which its paths were found. */
int object__warm_maps(struct object *o)
{
	struct run_output out;
	size_t packet;
	int err = 0;

	for (packet = 0; packet < o->packets.n && o->keeps_changes && !err; packet++)
		err = object__run(o, object_program__fd(o->entry), packet, 1, &out) ?:
			      object__drain_outputs(o);
	return err;
}
