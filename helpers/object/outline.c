// SPDX-License-Identifier: GPL-2.0
/* Lists an object's programs, maps and slots, and chooses its entry. Nothing is loaded yet. */
#include <test_progs.h>

#include "object.h"

#define MAX_EMPTY_SLOTS 256 /* of one array, that get a stub to show a miss */
#define MAX_LISTED 60
#define XDP_HAS_FRAGS (1U << 5) /* older headers lack BPF_F_XDP_HAS_FRAGS */

/* For a section that libbpf does not know, such as Cilium's tc/tail, its first word tells. */
static enum bpf_prog_type type_by_first_word(const char *section)
{
	static const struct {
		const char *word;
		enum bpf_prog_type type;
	} words[] = {
		{ "xdp", BPF_PROG_TYPE_XDP },
		{ "tc", BPF_PROG_TYPE_SCHED_CLS },
		{ "tcx", BPF_PROG_TYPE_SCHED_CLS },
		{ "netkit", BPF_PROG_TYPE_SCHED_CLS },
		{ "classifier", BPF_PROG_TYPE_SCHED_CLS },
		{ "action", BPF_PROG_TYPE_SCHED_ACT },
		{ "socket", BPF_PROG_TYPE_SOCKET_FILTER },
	};
	size_t len = strcspn(section, "/."), i;

	for (i = 0; i < ARRAY_SIZE(words); i++)
		if (strlen(words[i].word) == len && !strncmp(section, words[i].word, len))
			return words[i].type;
	return BPF_PROG_TYPE_UNSPEC;
}

static enum bpf_prog_type type_by_option(void)
{
	return type_by_first_word(getenv(SETTING_PROG_TYPE) ?: "");
}

static int list_programs(struct object *o, struct part *part)
{
	struct object_program *program;
	const struct code *code;
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, part->outline) {
		code = file__code_of(&part->file, prog);
		if (!code)
			return part__fail(part, "the code of %s cannot be read. Build it again.",
					  bpf_program__name(prog));
		if (bpf_object__find_program_by_name(part->outline, code->name) != prog)
			return part__fail(part, "two of its programs are called %s. Rename one.",
					  code->name);
		program = APPEND(o->programs, o->nr_programs);
		*program = (struct object_program){
			.part = part,
			.code = code,
			.type = bpf_program__type(prog) ?: type_by_first_word(code->section),
			.attach_type = bpf_program__expected_attach_type(prog),
			.flags = bpf_program__flags(prog),
		};
		/* libbpf adds this flag as it loads, so bpf_program__flags() lacks it. */
		if (!strncmp(code->section, "xdp.frags", strlen("xdp.frags")))
			program->flags |= XDP_HAS_FRAGS;
	}
	return 0;
}

static bool can_test_run(const struct object_program *program)
{
	return program->type == BPF_PROG_TYPE_XDP || program->type == BPF_PROG_TYPE_SCHED_CLS ||
	       program->type == BPF_PROG_TYPE_SCHED_ACT;
}

static bool is_named_entry(const struct object_program *program)
{
	return !strcmp(program->code->name, getenv(SETTING_ENTRY) ?: "");
}

static bool has_type_from_libbpf(const struct object_program *program)
{
	return bpf_program__type(
		bpf_object__find_program_by_name(program->part->outline, program->code->name));
}

/*
 * The programs of one array must agree in type, attach type and flags. So where libbpf
 * does not know a section, its program takes those of the entry or of a similar program.
 */
static void complete_type(const struct object *o, struct object_program *program)
{
	enum bpf_prog_type type = program->type ?: type_by_option();
	const struct object_program *other, *model = NULL;

	for (other = o->programs; other < o->programs + o->nr_programs; other++)
		if (has_type_from_libbpf(other) &&
		    (type ? other->type == type : can_test_run(other)) &&
		    (!model || is_named_entry(other)))
			model = other;
	program->type = model ? model->type : type;
	if (model) {
		program->attach_type = model->attach_type;
		program->flags |= model->flags;
	} else if (type == BPF_PROG_TYPE_XDP) {
		program->attach_type = BPF_XDP;
	}
}

static void list_maps(struct object *o, struct part *part)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, part->outline)
		*APPEND(o->maps, o->nr_maps) = (struct object_map){
			.part = part,
			.name = bpf_map__name(map),
			.type = bpf_map__type(map),
			.max_entries = bpf_map__max_entries(map),
		};
}

/* Files that pin a map under one name share it, as they do under their own loader. */
static void share_pinned_maps(struct object *o)
{
	struct object_map *map, *first;

	for (map = o->maps; map < o->maps + o->nr_maps; map++) {
		for (first = o->maps; first < map; first++)
			if (!strcmp(first->name, map->name) &&
			    names__has(&first->part->file.pinned, map->name) &&
			    names__has(&map->part->file.pinned, map->name))
				break;
		map->owner = first;
	}
}

struct object_map *object__find_map(const struct object *o, const struct part *part,
				    const char *name)
{
	struct object_map *map;

	for (map = o->maps; map < o->maps + o->nr_maps; map++)
		if (map->part == part && !strcmp(map->name, name))
			return map->owner;
	return NULL;
}

/* The part's own program comes before one of that name in another part. */
static struct object_program *find_program(const struct object *o, const struct part *part,
					   const char *name)
{
	struct object_program *program, *found = NULL;

	for (program = o->programs; program < o->programs + o->nr_programs; program++)
		if (!strcmp(program->code->name, name) && (!found || program->part == part))
			found = program;
	return found;
}

static struct object_slot *find_slot(struct object *o, struct object_map *map, __u32 key)
{
	struct object_slot *slot;

	for (slot = o->slots; slot < o->slots + o->nr_slots; slot++)
		if (slot->map == map && slot->key == key)
			return slot;
	slot = APPEND(o->slots, o->nr_slots);
	*slot = (struct object_slot){ .map = map, .key = key };
	return slot;
}

/* An array of no size is one whose loader sets the size. */
static int put_in_slot(struct object *o, struct object_map *map, __u32 key,
		       struct object_program *program)
{
	if (map->type != BPF_MAP_TYPE_PROG_ARRAY || key >= (map->max_entries ?: UINT32_MAX))
		return part__fail(map->part, "%s is no prog array with a slot %u, for %s.",
				  map->name, key, program->code->name);
	find_slot(o, map, key)->program = program;
	program->is_target = true;
	return 0;
}

/* In reverse, so that the first declaration of a slot stays. */
static int fill_declared_slots(struct object *o, const struct part *part)
{
	const struct declared_slot *declared;
	struct object_program *program;
	struct object_map *map;
	size_t i = part->file.nr_slots;
	int err = 0;

	while (i-- && !err) {
		declared = &part->file.slots[i];
		map = object__find_map(o, part, declared->map);
		program = find_program(o, part, declared->program);
		if (map && program)
			err = put_in_slot(o, map, declared->key, program);
	}
	return err;
}

static int fill_given_slots(struct object *o, const struct part *part)
{
	struct object_program *program;
	struct assignment a = {};
	struct object_map *map;
	int err = 0;
	__u32 key;

	while (!err && assignment__next(&a, SETTING_SLOT)) {
		map = object__find_map(o, part, a.name);
		program = find_program(o, part, a.value);
		if (map && !assignment__key(&a, &key))
			err = part__fail(part, "--slot %s: the key '%s' is no value of 4 bytes.",
					 a.name, a.key);
		else if (map && program)
			err = put_in_slot(o, map, key, program);
	}
	free(a.text);
	return err;
}

static void add_empty_slots(struct object *o, struct object_map *map)
{
	__u32 key, size = 1, empty = 0;
	size_t i;

	for (i = 0; i < o->nr_slots; i++)
		if (o->slots[i].map == map)
			size = MAX(size, o->slots[i].key + 1);
	map->max_entries = map->max_entries ?: size;
	for (key = 0; key < map->max_entries && empty < MAX_EMPTY_SLOTS; key++)
		empty += !find_slot(o, map, key)->program;
}

int object__outline(struct object *o)
{
	struct object_map *map;
	int err = 0;
	size_t i;

	for (i = 0; i < o->nr_parts && !err; i++) {
		err = list_programs(o, o->parts[i]);
		list_maps(o, o->parts[i]);
	}
	for (i = 0; i < o->nr_programs; i++)
		if (!has_type_from_libbpf(&o->programs[i]))
			complete_type(o, &o->programs[i]);
	share_pinned_maps(o);
	for (i = 0; i < o->nr_parts && !err; i++)
		err = fill_declared_slots(o, o->parts[i]);
	for (i = 0; i < o->nr_parts && !err; i++)
		err = fill_given_slots(o, o->parts[i]);
	for (map = o->maps; map < o->maps + o->nr_maps; map++)
		if (map->type == BPF_MAP_TYPE_PROG_ARRAY && map->owner == map)
			add_empty_slots(o, map);
	return err;
}

/* How likely a program is to be the entry. 0 if it cannot be. */
static int rank_as_entry(const struct object_program *program)
{
	if (is_named_entry(program))
		return 4;
	if (!can_test_run(program))
		return 0;
	if (program->is_target)
		return 1;
	return has_type_from_libbpf(program) || type_by_first_word(program->code->section) ? 3 : 2;
}

const char *object__choose_entry(struct object *o)
{
	struct object_program *program, *entry = NULL;
	struct names candidates = {};
	bool has_untyped = false;
	static char why[2400];
	int best = 1, rank;

	for (program = o->programs; program < o->programs + o->nr_programs; program++) {
		has_untyped |= !program->type;
		rank = rank_as_entry(program);
		if (rank < best)
			continue;
		if (rank > best)
			names__free(&candidates);
		names__add(&candidates, program->code->name);
		best = rank;
		entry = program;
	}
	if (candidates.n > 1)
		snprintf(why, sizeof(why),
			 "the entry could be any of: %s.\n"
			 "Name it with --entry, and fill slots with --slot MAP:KEY=PROGRAM.",
			 names__join(&candidates, MAX_LISTED));
	else if (entry ? !entry->type : has_untyped)
		snprintf(why, sizeof(why),
			 "its sections do not say what type its programs have. Give "
			 "--prog-type tc or --prog-type xdp.");
	else if (!entry || !can_test_run(entry))
		snprintf(why, sizeof(why),
			 "%s %s no XDP or tc program, and only those can be timed here.\n"
			 "`tailcost audit` shows the tail calls of any program, and `tailcost "
			 "profile` times them as they run.",
			 entry ? entry->code->name : "it", entry ? "is" : "has");
	else
		o->entry = entry;
	names__free(&candidates);
	o->xdp = o->entry && o->entry->type == BPF_PROG_TYPE_XDP;
	return o->entry ? NULL : why;
}

void object__free_outline(struct object *o)
{
	free(o->programs);
	free(o->maps);
	free(o->slots);
}
