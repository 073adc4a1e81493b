// SPDX-License-Identifier: GPL-2.0
/* Reads --entry, --slot, --set and --put. An option goes to each file that has the name. */
#include <bpf/btf.h>
#include <test_progs.h>

#include "object.h"

#define HOW_TO_WRITE \
	"is no value of %zu bytes. Give a number, an IP address, or hex: and %zu digits."
#define MAX_LISTED 60

static const char *trimmed(char *text)
{
	size_t len = text ? strlen(text) : 0;

	while (len && strchr(" \t", text[len - 1]))
		text[--len] = '\0';
	return text ? text + strspn(text, " \t") : "";
}

/* A key may hold further colons, as an IPv6 address does. */
bool assignment__next(struct assignment *a, const char *setting)
{
	const char *line = a->next ?: getenv(setting) ?: "";
	size_t len = strcspn(line, "\n");
	char *value, *key;

	free(a->text);
	*a = (struct assignment){ .number = a->number + 1, .next = line + len + !!line[len] };
	if (!*line)
		return false;
	value = a->text = strndup(line, len);
	if (!value)
		abort();
	key = strsep(&value, "=");
	a->name = trimmed(strsep(&key, ":"));
	a->key = trimmed(key);
	a->value = trimmed(value);
	return true;
}

static bool parse_hex(const char *text, __u8 *bytes, size_t size)
{
	char pair[3] = {};
	size_t i;

	if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")])
		return false;
	for (i = 0; i < size; i++) {
		memcpy(pair, text + 2 * i, 2);
		bytes[i] = strtoul(pair, NULL, 16);
	}
	return true;
}

static bool parse_number(const char *text, void *bytes, size_t size)
{
	bool negative = *text == '-';
	const char *digits = text + negative;
	unsigned long long n;
	char *end;

	if (!strcmp(text, "true") || !strcmp(text, "false"))
		digits = *text == 't' ? "1" : "0";
	if (*digits < '0' || *digits > '9' || size > sizeof(n) || size & (size - 1))
		return false;
	errno = 0;
	n = strtoull(digits, &end, strncasecmp(digits, "0x", 2) ? 10 : 16);
	if (errno || *end || (size < sizeof(n) && n >> 8 * size) ||
	    (negative && n > 1ULL << (8 * size - 1)))
		return false;
	n = negative ? -n : n;
	memcpy(bytes, (char *)&n + (htonl(1) == 1 ? sizeof(n) - size : 0), size);
	return true;
}

static bool parse_value(const char *text, void *bytes, size_t size)
{
	if (!strncmp(text, "hex:", 4))
		return parse_hex(text + 4, bytes, size);
	if ((size == 4 || size == 16) &&
	    inet_pton(size == 4 ? AF_INET : AF_INET6, text, bytes) == 1)
		return true;
	return parse_number(text, bytes, size);
}

bool assignment__key(const struct assignment *a, __u32 *key)
{
	return parse_value(a->key, key, sizeof(*key));
}

/* Calls visit() for each global variable, until it returns other than 0. */
static int for_each_variable(const struct bpf_object *obj,
			     int (*visit)(const char *name, struct bpf_map *section,
					  const struct btf_var_secinfo *place, void *ctx),
			     void *ctx)
{
	const struct btf *btf = bpf_object__btf(obj);
	const struct btf_var_secinfo *place;
	const struct btf_type *type;
	struct bpf_map *section;
	int stop = 0;
	__u32 id, i;

	for (id = 1; btf && id < btf__type_cnt(btf) && !stop; id++) {
		type = btf__type_by_id(btf, id);
		if (!btf_is_datasec(type))
			continue;
		section = bpf_object__find_map_by_name(obj,
						       btf__name_by_offset(btf, type->name_off));
		place = btf_var_secinfos(type);
		for (i = 0; section && i < btf_vlen(type) && !stop; i++, place++)
			stop = visit(btf__name_by_offset(
					     btf, btf__type_by_id(btf, place->type)->name_off),
				     section, place, ctx);
	}
	return stop;
}

struct variable_setting {
	const struct part *part;
	const struct assignment *a;
};

static int set_variable(const char *name, struct bpf_map *section,
			const struct btf_var_secinfo *place, void *ctx)
{
	const struct variable_setting *s = ctx;
	size_t size = 0, own = place->size;
	char *data;

	if (strcmp(name, s->a->name) != 0)
		return 0;
	data = (char *)bpf_map__initial_value(section, &size);
	if (!data || place->offset + own > size)
		return part__fail(s->part, "%s cannot be set before the object is loaded.", name);
	if (!parse_value(s->a->value, data + place->offset, own))
		return part__fail(s->part, "--set %s: what follows the = " HOW_TO_WRITE, name, own,
				  2 * own);
	return 0;
}

int part__set_variables(const struct part *part)
{
	struct assignment a = {};
	int err = 0;

	while (!err && assignment__next(&a, SETTING_SET))
		err = for_each_variable(part->obj, set_variable,
					&(struct variable_setting){ part, &a });
	free(a.text);
	return err;
}

static int fail_to_parse(const struct object_map *map, const struct assignment *a, const char *what,
			 size_t size)
{
	return part__fail(map->part, "--put no. %u, for %s: its %s " HOW_TO_WRITE, a->number,
			  a->name, what, size, 2 * size);
}

/* A per-CPU map gets the value on every CPU. A map that is not in use only has it checked. */
static int put_entry(const struct object_map *map, const struct assignment *a)
{
	const struct bpf_map *shape = bpf_object__find_map_by_name(map->part->outline, map->name);
	size_t key_size = bpf_map__key_size(shape), size = bpf_map__value_size(shape);
	size_t stride = roundup(size, 8), cpus = libbpf_num_possible_cpus(), i;
	__u8 *key = calloc(1, key_size + 1), *value = calloc(cpus, stride + 1);
	int err = 0;

	if (!key || !value)
		err = -ENOMEM;
	else if (map->type == BPF_MAP_TYPE_PROG_ARRAY)
		err = part__fail(map->part, "%s is a prog array. Fill it with --slot.", a->name);
	else if (!parse_value(a->key, key, key_size))
		err = fail_to_parse(map, a, "key", key_size);
	else if (!parse_value(a->value, value, size))
		err = fail_to_parse(map, a, "value", size);
	for (i = 1; i < cpus && !err; i++)
		memcpy(value + i * stride, value, stride);
	if (!err && map->map && bpf_map_update_elem(bpf_map__fd(map->map), key, value, BPF_ANY))
		err = part__fail(map->part, "--put no. %u: %s does not take the entry: %s.",
				 a->number, a->name,
				 errno == E2BIG ? "it is full, or the key is past its end" :
						  strerror(errno));
	free(key);
	free(value);
	return err;
}

int object__put_entries(const struct object *o)
{
	const struct object_map *map;
	struct assignment a = {};
	int err = 0;

	while (!err && assignment__next(&a, SETTING_PUT))
		for (map = o->maps; map < o->maps + o->nr_maps && !err; map++)
			if (map->owner == map && !strcmp(map->name, a.name))
				err = put_entry(map, &a);
	free(a.text);
	return err;
}

static int add_variable(const char *name, struct bpf_map *section,
			const struct btf_var_secinfo *place, void *names)
{
	names__add(names, name);
	return 0;
}

int parts__check_names(const struct part *parts, size_t n)
{
	struct names programs = {}, maps = {}, variables = {};
	const struct {
		const char *setting, *kind;
		const struct names *known;
		bool is_value;
	} uses[] = {
		{ SETTING_ENTRY, "program", &programs },
		{ SETTING_SLOT, "map", &maps },
		{ SETTING_SLOT, "program", &programs, true },
		{ SETTING_SET, "variable", &variables },
		{ SETTING_PUT, "map", &maps },
	};
	struct bpf_program *prog;
	struct bpf_map *map;
	const char *name;
	int err = 0;
	size_t i;

	for (i = 0; i < n; i++) {
		bpf_object__for_each_program(prog, parts[i].outline)
			names__add(&programs, bpf_program__name(prog));
		bpf_object__for_each_map(map, parts[i].outline)
			names__add(&maps, bpf_map__name(map));
		for_each_variable(parts[i].outline, add_variable, &variables);
	}
	for (i = 0; i < ARRAY_SIZE(uses); i++) {
		struct assignment a = {};

		while (!err && assignment__next(&a, uses[i].setting)) {
			name = uses[i].is_value ? a.value : a.name;
			if (!names__has(uses[i].known, name))
				err = part__fail(parts, "there is no %s '%s'. There are: %s.",
						 uses[i].kind, name,
						 names__join(uses[i].known, MAX_LISTED));
		}
		free(a.text);
	}
	names__free(&programs);
	names__free(&maps);
	names__free(&variables);
	return err;
}
