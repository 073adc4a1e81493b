// SPDX-License-Identifier: GPL-2.0
/* Reads programs that tail calls join, from descriptors. */
#include <bpf/btf.h>
#include <test_progs.h>

#include "addresses.h"
#include "arch/thunks.h"
#include "graph.h"
#include "jump.h"

/* The id comes second in the information on both a program and a map. */
__u32 graph__id_of(int fd)
{
	__u32 type_and_id[2] = {}, len = sizeof(type_and_id);

	return fd < 0 || bpf_obj_get_info_by_fd(fd, type_and_id, &len) ? 0 : type_and_id[1];
}

static int index_of(const struct graph *g, __u32 id)
{
	__u32 i;

	for (i = 0; i < g->nr_programs; i++)
		if (g->programs[i].id == id)
			return (int)i;
	return -ENOENT;
}

int graph__add(struct graph *g, int prog_fd)
{
	int err, index = index_of(g, graph__id_of(prog_fd));
	struct program *programs;

	if (index >= 0)
		return index;
	if (g->nr_programs == GRAPH_MAX_PROGRAMS)
		return -E2BIG;
	programs = reallocarray(g->programs, g->nr_programs + 1, sizeof(*programs));
	if (!programs)
		return -ENOMEM;
	g->programs = programs;
	err = program__read(&programs[g->nr_programs], prog_fd);
	return err ?: (int)g->nr_programs++;
}

static int add_by_id(struct graph *g, __u32 id)
{
	int fd, index = index_of(g, id);
	struct bpf_program *prog;

	if (index >= 0)
		return index;
	if (g->obj)
		bpf_object__for_each_program(prog, g->obj)
			if (bpf_program__autoload(prog) &&
			    graph__id_of(bpf_program__fd(prog)) == id)
				return graph__add(g, bpf_program__fd(prog));
	fd = bpf_prog_get_fd_by_id(id);
	if (fd < 0)
		return fd;
	index = graph__add(g, fd);
	close(fd);
	return index;
}

static int read_slots(struct graph *g, struct graph_map *map, int fd)
{
	struct slot *slots;
	__u32 key, id;
	int found;

	for (key = 0; key < map->info.max_entries; key++) {
		found = bpf_map_lookup_elem(fd, &key, &id);
		if (!found)
			found = add_by_id(g, id);
		if (found == -ENOENT)
			continue;
		if (found < 0)
			return found;
		slots = reallocarray(map->slots, map->nr_slots + 1, sizeof(*slots));
		if (!slots)
			return -ENOMEM;
		map->slots = slots;
		slots[map->nr_slots++] = (struct slot){ key, found };
	}
	return 0;
}

static int read_values(struct graph_map *map, int fd)
{
	size_t stride = roundup((size_t)map->info.value_size, 8);
	__u32 key;
	int err;

	if (stride * map->info.max_entries > GRAPH_MAX_VALUES)
		return 0;
	map->values_len = stride * map->info.max_entries;
	map->values = calloc(1, map->values_len);
	if (!map->values)
		return -ENOMEM;
	for (key = 0; key < map->info.max_entries; key++) {
		err = bpf_map_lookup_elem(fd, &key, map->values + key * stride);
		if (err)
			return err;
	}
	return 0;
}

static int add_map(struct graph *g, int fd)
{
	struct graph_map *map = reallocarray(g->maps, g->nr_maps + 1, sizeof(*map));
	__u32 len = sizeof(map->info);
	int err;

	if (!map)
		return -ENOMEM;
	g->maps = map;
	map += g->nr_maps++;
	memset(map, 0, sizeof(*map));
	err = bpf_obj_get_info_by_fd(fd, &map->info, &len);
	if (err)
		return err;
	if (map->info.type == BPF_MAP_TYPE_PROG_ARRAY)
		return read_slots(g, map, fd);
	if (map->info.type == BPF_MAP_TYPE_ARRAY && g->with_values)
		return read_values(map, fd);
	return 0;
}

int graph__add_map(struct graph *g, __u32 id)
{
	struct bpf_map *map;
	int fd, err;
	__u32 i;

	for (i = 0; i < g->nr_maps; i++)
		if (g->maps[i].info.id == id)
			return 0;
	if (g->obj)
		bpf_object__for_each_map(map, g->obj)
			if (graph__id_of(bpf_map__fd(map)) == id)
				return add_map(g, bpf_map__fd(map));
	fd = bpf_map_get_fd_by_id(id);
	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	err = add_map(g, fd);
	close(fd);
	return err;
}

/* The loop also reaches the programs that it adds itself. */
int graph__follow(struct graph *g)
{
	__u32 i, j;
	int err;

	for (i = 0; i < g->nr_programs; i++) {
		for (j = 0; j < g->programs[i].nr_maps; j++) {
			err = graph__add_map(g, g->programs[i].map_ids[j]);
			if (err)
				return err;
		}
	}
	return 0;
}

static bool has_short_address(const struct program *p, const struct function *function)
{
	struct code_reference *references;
	bool found = false;
	int count;

	count = references__find(&function->image, p->insns + function->first_insn,
				 function->nr_insns, &references);
	while (count-- > 0)
		found |= references[count].kind <= REFERENCE_VALUE &&
			 references[count].operand.size < arch__decoder()->address_size;
	free(references);
	return found;
}

bool graph__has_short_address(const struct graph *g)
{
	const struct function *function;
	const struct program *p;

	for (p = g->programs; arch__decoder() && p < g->programs + g->nr_programs; p++)
		for (function = p->functions; function < p->functions + p->nr_functions; function++)
			if (function->image.code && has_short_address(p, function))
				return true;
	return false;
}

void graph__free(struct graph *g)
{
	__u32 i;

	for (i = 0; i < g->nr_programs; i++)
		program__free(&g->programs[i]);
	for (i = 0; i < g->nr_maps; i++) {
		free(g->maps[i].slots);
		free(g->maps[i].values);
	}
	free(g->programs);
	free(g->maps);
	*g = (struct graph){};
}

static void write_programs(const struct graph *g, const struct addresses *addresses,
			   struct json *json)
{
	const struct btf *own = g->obj ? bpf_object__btf(g->obj) : NULL;
	struct btf *fetched = NULL;
	__u32 i, fetched_id = 0;

	json__open(json, "programs", '[');
	for (i = 0; i < g->nr_programs; i++) {
		const struct program *program = &g->programs[i];

		if (!own && program->btf_id && program->btf_id != fetched_id) {
			btf__free(fetched);
			fetched_id = program->btf_id;
			fetched = btf__load_from_kernel_by_id(fetched_id);
		}
		program__write(program, own ?: fetched, addresses, json);
	}
	json__close(json, ']');
	btf__free(fetched);
}

/* Open a map's object, and write what all maps have. The caller closes it. */
static void write_map(const struct graph_map *map, struct json *json)
{
	json__open(json, NULL, '{');
	json__string(json, "name", map->info.name);
	json__number(json, "id", map->info.id);
}

static void write_prog_array(const struct graph_map *map, struct json *json)
{
	char key[16];
	__u32 i;

	write_map(map, json);
	json__number(json, "max_entries", map->info.max_entries);
	json__open(json, "slots", '{');
	for (i = 0; i < map->nr_slots; i++) {
		snprintf(key, sizeof(key), "%u", map->slots[i].key);
		json__number(json, key, map->slots[i].program);
	}
	json__close(json, '}');
	json__close(json, '}');
}

static void write_maps(const struct graph *g, struct json *json)
{
	__u32 i;

	json__open(json, "arrays", '[');
	for (i = 0; i < g->nr_maps; i++)
		if (g->maps[i].info.type == BPF_MAP_TYPE_PROG_ARRAY)
			write_prog_array(&g->maps[i], json);
	json__close(json, ']');

	json__open(json, "values", '[');
	for (i = 0; i < g->nr_maps; i++) {
		if (!g->maps[i].values)
			continue;
		write_map(&g->maps[i], json);
		json__hex(json, "values", g->maps[i].values, g->maps[i].values_len);
		json__close(json, '}');
	}
	json__close(json, ']');
}

static void write_site(const struct site *site, const struct addresses *addresses,
		       struct json *json)
{
	json__number(json, "insn", site->insn);
	json__string(json, "jump", jump__name(site->jump));
	json__number(json, "start", site->start);
	json__number(json, "end", site->end);
	json__number(json, "miss", site->miss);
	addresses__write(addresses, "target", site->target, json);
	if (site->entry >= 0)
		json__number(json, "entry", site->entry);
}

static void write_sites(const struct graph *g, const struct addresses *addresses, struct json *json)
{
	const struct function *function;
	const struct site *site;
	__u32 i, j;

	json__open(json, "sites", '[');
	for (i = 0; i < g->nr_programs; i++) {
		for (j = 0; j < g->programs[i].nr_functions; j++) {
			function = &g->programs[i].functions[j];
			for (site = function->sites; site < function->sites + function->nr_sites;
			     site++) {
				json__open(json, NULL, '{');
				json__number(json, "program", i);
				json__number(json, "function", j);
				write_site(site, addresses, json);
				json__close(json, '}');
			}
		}
	}
	json__close(json, ']');
}

static bool jumps_to(const struct program *program, __u64 addr)
{
	__u32 i, j;

	for (i = 0; i < program->nr_functions; i++)
		for (j = 0; j < program->functions[i].nr_sites; j++)
			if (program->functions[i].sites[j].target == addr)
				return true;
	return false;
}

/* Every return thunk is kept, since one may also be reached through a retpoline or another. */
static bool needs_thunk(const struct graph *g, const struct thunk *thunk)
{
	__u32 i;

	for (i = 0; i < g->nr_programs; i++)
		if (jumps_to(&g->programs[i], thunk->addr))
			return true;
	return thunk->returns;
}

static void write_thunks(const struct graph *g, const struct addresses *addresses,
			 struct json *json)
{
	const struct thunk *thunk;
	struct jit_image image;

	json__open(json, "thunks", '[');
	for (thunk = thunks__all(); thunk->addr; thunk++) {
		if (!needs_thunk(g, thunk))
			continue;
		image = thunk__image(thunk);
		json__open(json, NULL, '{');
		json__string(json, "name", thunk->name);
		addresses__write_code(addresses, &image, NULL, 0, json);
		json__close(json, '}');
	}
	json__close(json, ']');
}

static void collect_addresses(const struct graph *g, struct addresses *addresses)
{
	const struct program *p;
	const struct function *function;
	const struct thunk *thunk;
	struct jit_image image;

	for (p = g->programs; p < g->programs + g->nr_programs; p++)
		for (function = p->functions; function < p->functions + p->nr_functions; function++)
			addresses__add(addresses, &function->image, p->insns + function->first_insn,
				       function->nr_insns);
	for (thunk = thunks__all(); thunk->addr; thunk++) {
		if (!needs_thunk(g, thunk))
			continue;
		image = thunk__image(thunk);
		addresses__add(addresses, &image, NULL, 0);
	}
	addresses__assign(addresses);
}

void graph__write(const struct graph *g, struct json *json)
{
	struct common_jump common = jump__of_graph(g);
	struct addresses addresses = {};

	collect_addresses(g, &addresses);
	json__string(json, "arch", arch__decoder() ? arch__decoder()->arch : "unknown");
	json__string(json, "jump", jump__name(common.jump));
	json__string(json, "reason", addresses__problem(&addresses) ?: common.reason);
	json__string(json, "returns", jump__returns(g));
	write_programs(g, &addresses, json);
	write_sites(g, &addresses, json);
	write_maps(g, json);
	write_thunks(g, &addresses, json);
	addresses__free(&addresses);
}
