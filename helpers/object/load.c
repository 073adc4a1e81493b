// SPDX-License-Identifier: GPL-2.0
/* Loads an object's wanted programs with the maps that they use, and fills its slots. */
#include <test_progs.h>

#include "object.h"

/* Whether a wanted program uses the map, in any of the parts that share it. */
static bool is_needed(const struct object *o, const struct object_map *map,
		      const struct bpf_map *opened)
{
	const struct object_program *program;

	if (bpf_map__is_internal(opened) || names__has(&map->part->file.inner_maps, map->name))
		return true;
	for (program = o->programs; program < o->programs + o->nr_programs; program++)
		if (program->wanted &&
		    (program->code->has_unknown_insn ||
		     names__has(&program->code->maps, map->name)) &&
		    object__find_map(o, program->part, map->name) == map->owner)
			return true;
	return false;
}

static void choose_maps(struct object *o, struct part *part, enum load_purpose purpose)
{
	struct object_map *map = o->maps;
	struct bpf_map *opened;

	/* The outline lists each part's maps in libbpf's order. */
	bpf_object__for_each_map(opened, part->obj) {
		while (map->part != part)
			map++;
		map->map = purpose == LOAD_TO_VERIFY || is_needed(o, map, opened) ? opened : NULL;
		bpf_map__set_autocreate(opened, map->map);
		if (map->type == BPF_MAP_TYPE_PROG_ARRAY)
			bpf_map__set_max_entries(opened, map->max_entries);
		/* A map of maps takes only those with the very flags of its template. */
		if (purpose == LOAD_TO_EXPLORE && !names__has(&part->file.inner_maps, map->name))
			contents__allow_mmap(opened);
		map++;
	}
}

static void choose_programs(struct object *o, const struct part *part)
{
	struct object_program *program;

	for (program = o->programs; program < o->programs + o->nr_programs; program++) {
		if (program->part != part)
			continue;
		program->prog = bpf_object__find_program_by_name(part->obj, program->code->name);
		bpf_program__set_autoload(program->prog, program->wanted);
		bpf_program__set_type(program->prog, program->type);
		bpf_program__set_expected_attach_type(program->prog, program->attach_type);
		bpf_program__set_flags(program->prog, program->flags);
	}
}

static bool have_one_shape(const struct bpf_map *a, const struct bpf_map *b)
{
	return bpf_map__type(a) == bpf_map__type(b) &&
	       bpf_map__key_size(a) == bpf_map__key_size(b) &&
	       bpf_map__value_size(a) == bpf_map__value_size(b);
}

/* The parts before this one are loaded. */
static int take_shared_maps(const struct object *o, const struct part *part)
{
	const struct object_map *map;
	int err = 0;

	for (map = o->maps; map < o->maps + o->nr_maps && !err; map++) {
		if (map->part != part || map->owner == map || !map->map)
			continue;
		if (!map->owner->map || !have_one_shape(map->map, map->owner->map))
			return part__fail(part, "it pins a map %s, as %s does, but the two differ.",
					  map->name, map->owner->part->file.path);
		err = bpf_map__reuse_fd(map->map, bpf_map__fd(map->owner->map));
	}
	return err;
}

static int refuse_slot(const struct object_slot *slot)
{
	struct part *part = slot->map->part;

	snprintf(part->refusal, sizeof(part->refusal), "%s in %s[%u]: %s",
		 slot->program->code->name, slot->map->name, slot->key, strerror(EINVAL));
	return part__fail(
		part,
		"the kernel refuses %s.\nAn array's programs and its callers must agree in "
		"type, attach type and flags. `tailcost audit` says how they differ.",
		part->refusal);
}

static int fill_slots(struct object *o, enum load_purpose purpose)
{
	const struct object_slot *slot;
	size_t i;
	int err;

	for (i = 0; i < o->nr_slots; i++)
		o->slots[i].holds = -1;
	for (i = 0; i < o->nr_slots; i++) {
		slot = &o->slots[i];
		if (!slot->program || (purpose == LOAD_TO_VERIFY && !slot->program->wanted))
			continue;
		err = object__fill_slot(o, i, object__own_fd(o, i));
		if (err == -EINVAL)
			return refuse_slot(slot);
		if (err)
			return err;
	}
	return 0;
}

int object__load(struct object *o, enum load_purpose purpose)
{
	struct part *part;
	int err = 0;
	size_t i;

	for (i = 0; i < o->nr_parts && !err; i++) {
		part = o->parts[i];
		err = part__open(part, &part->obj);
		if (err)
			break;
		choose_programs(o, part);
		choose_maps(o, part, purpose);
		err = part__set_variables(part);
	}
	if (!err)
		err = object__check_code(o);
	for (i = 0; i < o->nr_parts && !err; i++)
		err = take_shared_maps(o, o->parts[i]) ?:
			      part__load(o->parts[i], purpose == LOAD_TO_COUNT);
	if (!err && purpose != LOAD_TO_VERIFY)
		err = object__check_loaded(o);
	if (!err)
		err = fill_slots(o, purpose) ?: object__put_entries(o);
	if (err)
		object__unload(o);
	return err;
}

void object__unload(struct object *o)
{
	size_t i;

	object__unmap_rings(o);
	for (i = 0; i < o->nr_parts; i++) {
		bpf_object__close(o->parts[i]->obj);
		o->parts[i]->obj = NULL;
	}
	for (i = 0; i < o->nr_maps; i++)
		o->maps[i].map = NULL;
}
