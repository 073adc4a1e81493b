// SPDX-License-Identifier: GPL-2.0
/* Reads all that one map holds, however large it is. */
#include <sys/mman.h>
#include <test_progs.h>

#include "object.h"

#define LARGE_ARRAY 4096       /* entries; a system call for each would be slow */
#define MAX_LOOKUPS (1U << 22) /* in an array that cannot be mapped */
#define MAX_KEY_SIZE 512       /* a program builds its key on the stack */

/* The size of what a lookup returns. 0 for a map whose entries cannot be written back. */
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

/* Arrays can be mapped since fc9702273e2e ("bpf: Add mmap() support for ...", 5.5). */
void contents__allow_mmap(struct bpf_map *map)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = BPF_F_MMAPABLE);
	int fd;

	if (bpf_map__type(map) != BPF_MAP_TYPE_ARRAY || bpf_map__max_entries(map) < LARGE_ARRAY)
		return;
	fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, NULL, sizeof(__u32), sizeof(__u32), 1, &opts);
	if (fd < 0)
		return;
	close(fd);
	bpf_map__set_map_flags(map, bpf_map__map_flags(map) | BPF_F_MMAPABLE);
}

static bool is_zero(const char *bytes, size_t size)
{
	return !*bytes && !memcmp(bytes, bytes + 1, size - 1);
}

static void add_entry(struct map_contents *c, const void *key, const void *value)
{
	size_t size = c->key_size + c->value_size;

	c->entries = list__grow(c->entries, c->n, size);
	memcpy(c->entries + c->n * size, key, c->key_size);
	memcpy(c->entries + c->n++ * size + c->key_size, value, c->value_size);
}

/* Returns false if the array cannot be mapped. */
static bool read_mapped(const struct bpf_map *map, struct map_contents *c)
{
	size_t stride = roundup(c->value_size, 8), n = bpf_map__max_entries(map), i;
	char *values = mmap(NULL, n * stride, PROT_READ, MAP_SHARED, bpf_map__fd(map), 0);

	if (values == MAP_FAILED)
		return false;
	for (i = 0; i < n; i++) {
		if (!(i % LARGE_ARRAY) &&
		    is_zero(values + i * stride, MIN(LARGE_ARRAY, n - i) * stride))
			i += LARGE_ARRAY - 1;
		else if (!is_zero(values + i * stride, c->value_size))
			add_entry(c, &(__u32){ i }, values + i * stride);
	}
	munmap(values, n * stride);
	return true;
}

static int read_array(const struct bpf_map *map, struct map_contents *c, char *value)
{
	__u32 key;
	int err;

	if (bpf_map__map_flags(map) & BPF_F_MMAPABLE && read_mapped(map, c))
		return 0;
	if (bpf_map__max_entries(map) > MAX_LOOKUPS)
		return -E2BIG;
	for (key = 0; key < bpf_map__max_entries(map); key++) {
		err = bpf_map_lookup_elem(bpf_map__fd(map), &key, value);
		if (err)
			return err;
		if (!is_zero(value, c->value_size))
			add_entry(c, &key, value);
	}
	return 0;
}

static int read_keyed(const struct bpf_map *map, struct map_contents *c, char *value)
{
	char *key = value + c->value_size;
	int fd = bpf_map__fd(map), err;

	for (err = bpf_map_get_next_key(fd, NULL, key); !err;
	     err = bpf_map_get_next_key(fd, key, key)) {
		err = bpf_map_lookup_elem(fd, key, value);
		if (err)
			return err;
		add_entry(c, key, value);
	}
	return err == -ENOENT ? 0 : err;
}

static int by_key(const void *left, const void *right, void *size)
{
	return memcmp(left, right, *(size_t *)size);
}

static bool is_array(const struct bpf_map *map)
{
	return bpf_map__type(map) == BPF_MAP_TYPE_ARRAY ||
	       bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY;
}

/* An array's entries that are all zeroes are left out. */
int contents__read(const struct bpf_map *map, struct map_contents *c)
{
	char *scratch;
	int err;

	*c = (struct map_contents){ bpf_map__key_size(map), value_size(map), is_array(map) };
	if (!c->value_size || bpf_map__map_flags(map) & BPF_F_RDONLY_PROG)
		return 0;
	scratch = malloc(c->value_size + c->key_size);
	if (!scratch)
		return -ENOMEM;
	err = c->is_array ? read_array(map, c, scratch) : read_keyed(map, c, scratch);
	free(scratch);
	if (c->n)
		qsort_r(c->entries, c->n, c->key_size + c->value_size, by_key, &c->key_size);
	return err;
}

bool contents__is_empty(const struct bpf_map *map)
{
	__u64 key[MAX_KEY_SIZE / sizeof(__u64)], value[4];
	__u32 index;

	switch (bpf_map__type(map)) {
	case BPF_MAP_TYPE_HASH:
	case BPF_MAP_TYPE_PERCPU_HASH:
	case BPF_MAP_TYPE_LRU_HASH:
	case BPF_MAP_TYPE_LRU_PERCPU_HASH:
	case BPF_MAP_TYPE_LPM_TRIE:
	case BPF_MAP_TYPE_HASH_OF_MAPS:
	case BPF_MAP_TYPE_DEVMAP_HASH:
	case BPF_MAP_TYPE_SOCKHASH:
		return bpf_map__key_size(map) <= sizeof(key) &&
		       bpf_map_get_next_key(bpf_map__fd(map), NULL, key) == -ENOENT;
	case BPF_MAP_TYPE_ARRAY_OF_MAPS:
	case BPF_MAP_TYPE_DEVMAP:
	case BPF_MAP_TYPE_CPUMAP:
		for (index = 0; index < bpf_map__max_entries(map); index++)
			if (!bpf_map_lookup_elem(bpf_map__fd(map), &index, value))
				return false;
		return true;
	case BPF_MAP_TYPE_XSKMAP:
	case BPF_MAP_TYPE_SOCKMAP:
		return true; /* there is no socket to put in it */
	default:
		return false;
	}
}
