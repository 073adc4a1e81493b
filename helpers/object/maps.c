// SPDX-License-Identifier: GPL-2.0
/* Finds the map entries that runs change, so that they can be put back before each run. */
#include <test_progs.h>

#include "object.h"

#define MAX_SCANNED (1 << 16) /* entries of one map */
#define MAX_SAVED 64

/* The keys and values of one map, one after the other. */
struct contents {
	size_t key_size, value_size, n;
	char *entries;
};

/* 0 for a map whose entries cannot be read and written back. */
static size_t value_size(const struct bpf_map *map)
{
	switch (bpf_map__type(map)) {
	case BPF_MAP_TYPE_ARRAY:
	case BPF_MAP_TYPE_HASH:
	case BPF_MAP_TYPE_LRU_HASH:
	case BPF_MAP_TYPE_LPM_TRIE:
		return bpf_map__value_size(map);
	case BPF_MAP_TYPE_PERCPU_ARRAY:
	case BPF_MAP_TYPE_PERCPU_HASH:
	case BPF_MAP_TYPE_LRU_PERCPU_HASH:
		return roundup((size_t)bpf_map__value_size(map), 8) * libbpf_num_possible_cpus();
	default:
		return 0;
	}
}

static char *entry_at(const struct contents *c, size_t i)
{
	return c->entries + i * (c->key_size + c->value_size);
}

static int read_contents(const struct bpf_map *map, struct contents *c)
{
	size_t most = MIN(bpf_map__max_entries(map), MAX_SCANNED);
	int fd = bpf_map__fd(map);
	char *key = NULL;

	*c = (struct contents){ bpf_map__key_size(map), value_size(map) };
	if (!c->value_size || fd < 0)
		return 0;
	c->entries = calloc(most + 1, c->key_size + c->value_size);
	if (!c->entries)
		return -ENOMEM;
	while (c->n < most && !bpf_map_get_next_key(fd, key, entry_at(c, c->n))) {
		key = entry_at(c, c->n++);
		if (bpf_map_lookup_elem(fd, key, key + c->key_size))
			return -errno;
	}
	return 0;
}

/* An unchanged map keeps its order, so the hint is nearly always right. */
static const char *find(const struct contents *c, const char *key, size_t hint)
{
	size_t i;

	for (i = 0; i < c->n; i++)
		if (!memcmp(entry_at(c, (hint + i) % c->n), key, c->key_size))
			return entry_at(c, (hint + i) % c->n);
	return NULL;
}

static void *copy_of(const void *bytes, size_t size)
{
	void *copy = malloc(size);

	if (!copy)
		abort();
	return memcpy(copy, bytes, size);
}

static void save(struct object *o, const struct bpf_map *map, const struct contents *c,
		 const char *entry, bool existed)
{
	struct saved_entry *saved = &o->saved[o->nr_saved];

	if (o->nr_saved == MAX_SAVED) {
		o->changes_too_much = true;
		return;
	}
	o->nr_saved++;
	snprintf(saved->map, sizeof(saved->map), "%s", bpf_map__name(map));
	saved->map_fd = bpf_map__fd(map);
	saved->key = copy_of(entry, c->key_size);
	saved->value = existed ? copy_of(entry + c->key_size, c->value_size) : NULL;
}

static int save_changes(struct object *o, const struct bpf_map *map, const struct contents *before)
{
	struct contents after;
	const char *now;
	size_t i;
	int err;

	err = read_contents(map, &after);
	for (i = 0; i < before->n && !err && !o->changes_too_much; i++) {
		now = find(&after, entry_at(before, i), i);
		if (!now ||
		    memcmp(now, entry_at(before, i), before->key_size + before->value_size) != 0)
			save(o, map, before, entry_at(before, i), true);
	}
	for (i = 0; i < after.n && !err && !o->changes_too_much; i++)
		if (!find(before, entry_at(&after, i), i))
			save(o, map, &after, entry_at(&after, i), false);
	free(after.entries);
	return err;
}

int object__find_changes(struct object *o)
{
	size_t nr_maps = 0, i = 0, packet;
	struct contents *before;
	struct run_output out;
	struct bpf_map *map;
	int err = 0;

	bpf_object__for_each_map(map, o->obj)
		nr_maps++;
	before = calloc(nr_maps + 1, sizeof(*before));
	o->saved = calloc(MAX_SAVED, sizeof(*o->saved));
	if (!before || !o->saved)
		err = -ENOMEM;

	bpf_object__for_each_map(map, o->obj)
		if (!err)
			err = read_contents(map, &before[i++]);
	for (packet = 0; packet < o->packets.n && !err; packet++)
		err = object__run(o, o->entry_fd, packet, 1, &out);
	i = 0;
	bpf_object__for_each_map(map, o->obj)
		if (!err)
			err = save_changes(o, map, &before[i++]);

	for (i = 0; before && i < nr_maps; i++)
		free(before[i].entries);
	free(before);
	return err;
}

int object__restore_maps(const struct object *o)
{
	const struct saved_entry *saved;
	int err;

	for (saved = o->saved; saved < o->saved + o->nr_saved && !o->changes_too_much; saved++) {
		if (saved->value)
			err = bpf_map_update_elem(saved->map_fd, saved->key, saved->value, BPF_ANY);
		else
			err = bpf_map_delete_elem(saved->map_fd, saved->key);
		if (err && err != -ENOENT)
			return err;
	}
	return 0;
}
