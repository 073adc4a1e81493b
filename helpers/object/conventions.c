// SPDX-License-Identifier: GPL-2.0
/*
 * Loaders other than libbpf have their own ways to fill slots and to pin maps, and take
 * static programs. This reads those from a file, and edits our copy of it so that libbpf
 * opens it. scripts/tailcost/audit/maps.py finds the slots in the same places.
 */
#include <bpf/btf.h>
#include <regex.h>
#include <test_progs.h>

#include "file.h"

#define NUMBER "(0[xX][0-9a-fA-F]{1,8}|[0-9]{1,10})"

/* The struct that defines a map, or NULL if the type is no map's variable. */
static const struct btf_type *definition_of(const struct btf *btf, __u32 variable)
{
	int id = btf__resolve_type(btf, variable);

	return id > 0 && btf_is_struct(btf__type_by_id(btf, id)) ? btf__type_by_id(btf, id) : NULL;
}

static struct btf_member *field_of(const struct btf *btf, const struct btf_type *definition,
				   const char *name)
{
	struct btf_member *field = definition ? btf_members(definition) : NULL;
	__u32 i;

	for (i = 0; field && i < btf_vlen(definition); i++, field++)
		if (!strcmp(btf__name_by_offset(btf, field->name_off) ?: "", name))
			return field;
	return NULL;
}

/* __uint(name, n) declares a pointer to an array of n. */
static __u32 number_in(const struct btf *btf, const struct btf_member *field)
{
	const struct btf_type *type = field ? btf__type_by_id(btf, field->type) : NULL;

	type = type && btf_is_ptr(type) ? btf__type_by_id(btf, type->type) : NULL;
	return type && btf_is_array(type) ? btf_array(type)->nelems : 0;
}

struct map_definition {
	const char *name;
	const Elf64_Sym *symbol;
	const struct btf_type *type;
	bool is_prog_array;
};

struct definitions {
	struct map_definition *items;
	size_t n, section;
};

static struct definitions find_definitions(const struct object_file *file)
{
	struct section maps = file__section(file, ".maps");
	struct definitions all = {};
	struct map_definition *map;
	const Elf64_Sym *symbol;
	int id;

	for (symbol = file->symbols; symbol < file->symbols + file->nr_symbols; symbol++) {
		if (symbol->st_shndx >= file->nr_sections ||
		    file->sections[symbol->st_shndx].header != maps.header)
			continue;
		id = btf__find_by_name_kind(file->btf, file__symbol_name(file, symbol),
					    BTF_KIND_VAR);
		if (id < 0)
			continue;
		all.section = symbol->st_shndx;
		map = APPEND(all.items, all.n);
		*map = (struct map_definition){ file__symbol_name(file, symbol), symbol,
						definition_of(file->btf, id) };
		map->is_prog_array = number_in(file->btf, field_of(file->btf, map->type, "type")) ==
				     BPF_MAP_TYPE_PROG_ARRAY;
	}
	return all;
}

static void declare(struct object_file *file, const char *map, __u32 key, const char *program)
{
	*APPEND(file->slots, file->nr_slots) = (struct declared_slot){ map, program, key };
}

/* Returns whether the relocation puts a program in a prog array. */
static bool read_value(struct object_file *file, const struct definitions *all,
		       const Elf64_Rel *relocation)
{
	const struct section *maps = &file->sections[all->section];
	const Elf64_Sym *target = file__symbol_of(file, relocation);
	const struct map_definition *map, *owner = NULL;
	const struct btf_member *values;
	const struct code *program;
	__u64 addend, at = relocation->r_offset;

	for (map = all->items; map < all->items + all->n; map++)
		if (at - map->symbol->st_value < map->symbol->st_size)
			owner = map;
	if (!owner || !target || at >= maps->size || maps->size - at < sizeof(addend))
		return false;
	if (!owner->is_prog_array) {
		names__add(&file->inner_maps, file__symbol_name(file, target));
		return false;
	}
	/* A static program is given as its section and an offset. */
	memcpy(&addend, (char *)maps->data + at, sizeof(addend));
	program = file__function_at(file, target->st_shndx,
				    ELF64_ST_TYPE(target->st_info) == STT_SECTION ?
					    addend :
					    target->st_value);
	values = field_of(file->btf, owner->type, "values");
	if (!program || !values)
		return false;
	declare(file, owner->name, (at - owner->symbol->st_value - values->offset / 8) / 8,
		program->name);
	return true;
}

/* libbpf would want every program in .values loaded, so those relocations are taken out. */
static void take_values(struct object_file *file, const struct definitions *all)
{
	struct section table = file__relocations(file, all->section);
	Elf64_Rel *relocations = table.data;
	size_t i, kept = 0;

	if (!all->n || !table.size)
		return;
	for (i = 0; i < table.size / sizeof(*relocations); i++)
		if (!read_value(file, all, &relocations[i]))
			relocations[kept++] = relocations[i];
	table.header->sh_size = kept * sizeof(*relocations);
}

/* Match a text against a pattern of two groups, the second of which is a key. */
static bool match(const char *pattern, const char *text, regmatch_t *first, __u32 *key)
{
	unsigned long long number;
	regmatch_t groups[3];
	regex_t regex;
	bool found;

	if (regcomp(&regex, pattern, REG_EXTENDED))
		abort();
	found = !regexec(&regex, text, ARRAY_SIZE(groups), groups, 0);
	regfree(&regex);
	if (!found)
		return false;
	text += groups[2].rm_so;
	number = strtoull(text, NULL, strncasecmp(text, "0x", 2) ? 10 : 16);
	*first = groups[1];
	*key = number;
	return number == *key;
}

/* Cilium marks a program with btf_decl_tag("tail:MAP/KEY"). */
static void read_tags(struct object_file *file, const struct definitions *all)
{
	const struct btf_type *tag, *function;
	const struct map_definition *map;
	const char *text, *program;
	regmatch_t name;
	__u32 id, key;

	for (id = 1; id < btf__type_cnt(file->btf); id++) {
		tag = btf__type_by_id(file->btf, id);
		function = btf_is_decl_tag(tag) ? btf__type_by_id(file->btf, tag->type) : NULL;
		if (!function || !btf_is_func(function))
			continue;
		text = btf__name_by_offset(file->btf, tag->name_off) ?: "";
		program = btf__name_by_offset(file->btf, function->name_off) ?: "";
		if (!match("^tail:(.+)/" NUMBER "$", text, &name, &key))
			continue;
		for (map = all->items; map < all->items + all->n; map++)
			if (map->is_prog_array &&
			    (int)strlen(map->name) == name.rm_eo - name.rm_so &&
			    !strncmp(map->name, text + name.rm_so, strlen(map->name)))
				declare(file, map->name, key, program);
	}
}

/* Sections such as socket/1 or tail-1 name a key, but not the array. So there must be only one. */
static void guess_from_sections(struct object_file *file, const struct definitions *all)
{
	const struct map_definition *map, *array = NULL;
	size_t nr_arrays = 0, i;
	regmatch_t start;
	__u32 key, size;

	for (map = all->items; map < all->items + all->n; map++) {
		nr_arrays += map->is_prog_array;
		array = map->is_prog_array ? map : array;
	}
	if (nr_arrays != 1 || file->nr_slots)
		return;
	size = number_in(file->btf, field_of(file->btf, array->type, "max_entries"));
	for (i = 0; i < file->nr_functions; i++) {
		const struct code *code = &file->functions[i];

		/* iproute2's ID/KEY names an array by a field that only legacy maps have. */
		if (!match("^" NUMBER "/" NUMBER "$", code->section, &start, &key) &&
		    match("^([^/]+/|tail-)" NUMBER "$", code->section, &start, &key) &&
		    (key < size || !size))
			declare(file, array->name, key, code->name);
	}
	file->slots_are_guessed = file->nr_slots;
}

/*
 * No pin may be opened or made, and libbpf refuses other loaders' values of "pinning".
 * Skipping the first letter of that field's name makes it one that libbpf ignores.
 */
static void hide_pinning(struct object_file *file, const struct definitions *all)
{
	struct section section = file__section(file, ".BTF");
	const struct map_definition *map;
	struct btf_member *field;
	const void *edited;
	__u32 size;

	for (map = all->items; map < all->items + all->n; map++)
		if (number_in(file->btf, field_of(file->btf, map->type, "pinning")))
			names__add(&file->pinned, map->name);
	for (map = all->items; map < all->items + all->n; map++)
		if ((field = field_of(file->btf, map->type, "pinning")))
			field->name_off++;
	edited = btf__raw_data(file->btf, &size);
	if (edited && size == section.size)
		memcpy(section.data, edited, size);
}

/* libbpf refuses a program whose symbol is local. */
static void export_static_programs(struct object_file *file)
{
	const struct code *code;

	for (code = file->functions; code < file->functions + file->nr_functions; code++)
		if (strcmp(code->section, ".text") != 0)
			file->symbols[code->symbol - file->symbols].st_info =
				ELF64_ST_INFO(STB_GLOBAL, STT_FUNC);
}

void file__adapt(struct object_file *file)
{
	struct definitions all;

	export_static_programs(file);
	if (!file->btf)
		return;
	all = find_definitions(file);
	take_values(file, &all);
	read_tags(file, &all);
	guess_from_sections(file, &all);
	hide_pinning(file, &all);
	free(all.items);
}
