// SPDX-License-Identifier: GPL-2.0
/* Applies --slot, --set and --put. With two objects, each goes to those that have the name. */
#include <bpf/btf.h>
#include <test_progs.h>

#include "../results.h"
#include "../settings.h"
#include "object.h"

/* NAME[:KEY]=VALUE. A key may hold further colons. */
struct assignment {
	char text[1024];
	const char *name, *key, *value;
};

int object__refuse(const struct object *o, const char *format, ...)
{
	struct record record;
	struct json *json;
	char text[4096];
	va_list args;
	int len;

	len = snprintf(text, sizeof(text), "%.200s: ", o->file);
	va_start(args, format);
	vsnprintf(text + len, sizeof(text) - len, format, args);
	va_end(args);

	PRINT_FAIL("\n%s\n", text);
	json = record__begin(&record, "failure", OBJECT_TEST);
	json__string(json, "subtest", o->name);
	json__string(json, "text", text);
	record__end(&record);
	return -EINVAL;
}

/* Takes the next line of a setting. False at its end. */
static bool next_assignment(const char **lines, struct assignment *a)
{
	char *rest = a->text, *name;
	size_t len;

	if (!*lines || !**lines)
		return false;
	len = strcspn(*lines, "\n");
	snprintf(a->text, sizeof(a->text), "%.*s", (int)len, *lines);
	*lines += len + ((*lines)[len] == '\n');
	name = strsep(&rest, "=");
	a->value = rest ?: "";
	a->name = strsep(&name, ":");
	a->key = name ?: "";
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

static int parse_value(const struct object *o, const char *text, void *bytes, size_t size)
{
	if (!strncmp(text, "hex:", 4) && parse_hex(text + 4, bytes, size))
		return 0;
	if ((size == 4 || size == 16) &&
	    inet_pton(size == 4 ? AF_INET : AF_INET6, text, bytes) == 1)
		return 0;
	if (parse_number(text, bytes, size))
		return 0;
	return object__refuse(o,
			      "'%s' is no value of %zu bytes. Give a number, an IP address, or "
			      "hex: and %zu digits.",
			      text, size, 2 * size);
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

struct setting {
	const struct object *o;
	const struct assignment *a;
};

static int set_variable(const char *name, struct bpf_map *section,
			const struct btf_var_secinfo *place, void *ctx)
{
	const struct setting *s = ctx;
	size_t size = 0;
	char *data;

	if (strcmp(name, s->a->name) != 0)
		return 0;
	data = (char *)bpf_map__initial_value(section, &size);
	if (!data || place->offset + place->size > size)
		return object__refuse(s->o, "%s cannot be set before the object is loaded.", name);
	return parse_value(s->o, s->a->value, data + place->offset, place->size);
}

int object__set_up_open(struct object *o)
{
	const char *lines = getenv(SETTING_SET);
	struct assignment a;
	int err = 0;

	while (!err && next_assignment(&lines, &a))
		err = for_each_variable(o->obj, set_variable, &(struct setting){ o, &a });

	/* A section's name need not say what type its program has. */
	for (lines = getenv(SETTING_SLOT); next_assignment(&lines, &a);) {
		struct bpf_program *prog = bpf_object__find_program_by_name(o->obj, a.value);

		if (prog)
			bpf_program__set_autoload(prog, true);
	}
	return err;
}

static int fill_slot(const struct object *o, const struct assignment *a)
{
	struct bpf_program *prog = bpf_object__find_program_by_name(o->obj, a->value);
	struct bpf_map *map = bpf_object__find_map_by_name(o->obj, a->name);
	int fd, err;
	__u32 key;

	if (!map || !prog)
		return 0;
	err = parse_value(o, a->key, &key, sizeof(key));
	if (err)
		return err;
	if (bpf_map__type(map) != BPF_MAP_TYPE_PROG_ARRAY || key >= bpf_map__max_entries(map))
		return object__refuse(o, "%s is no prog array with a slot %u.", a->name, key);
	/* Nothing runs before object__is_safe() has seen every slot. */
	fd = bpf_program__fd(prog);
	err = bpf_map_update_elem(bpf_map__fd(map), &key, &fd, BPF_ANY);
	if (err)
		return object__refuse(o, "the kernel refuses %s in %s: %s. See tailcost audit.",
				      a->value, a->name, strerror(-err));
	return 0;
}

/* A per-CPU map gets the value on every CPU. */
static int put_entry(const struct object *o, const struct assignment *a)
{
	struct bpf_map *map = bpf_object__find_map_by_name(o->obj, a->name);
	size_t stride, cpus = libbpf_num_possible_cpus(), i;
	__u8 *key, *value;
	int err;

	if (!map)
		return 0;
	stride = roundup((size_t)bpf_map__value_size(map), 8);
	key = calloc(1, bpf_map__key_size(map) + 1);
	value = calloc(cpus, stride + 1);
	err = key && value ? parse_value(o, a->key, key, bpf_map__key_size(map)) : -ENOMEM;
	if (!err)
		err = parse_value(o, a->value, value, bpf_map__value_size(map));
	for (i = 1; i < cpus && !err; i++)
		memcpy(value + i * stride, value, stride);
	if (!err && bpf_map_update_elem(bpf_map__fd(map), key, value, BPF_ANY))
		err = object__refuse(o, "%s takes no entry %s: %s.", a->name, a->key,
				     strerror(errno));
	free(key);
	free(value);
	return err;
}

int object__set_up_loaded(struct object *o)
{
	struct assignment a;
	const char *lines;
	int err = 0;

	for (lines = getenv(SETTING_SLOT); !err && next_assignment(&lines, &a);)
		err = fill_slot(o, &a);
	for (lines = getenv(SETTING_PUT); !err && next_assignment(&lines, &a);)
		err = put_entry(o, &a);
	return err;
}

/* The names of one kind in all the objects, and whether one that is wanted is among them. */
struct names {
	const char *wanted;
	bool found;
	char list[2048];
};

static int add_name(const char *name, struct bpf_map *section, const struct btf_var_secinfo *place,
		    void *ctx)
{
	struct names *names = ctx;
	size_t len = strlen(names->list);

	names->found |= !strcmp(name, names->wanted);
	snprintf(names->list + len, sizeof(names->list) - len, "%s%s", len ? ", " : "", name);
	return 0;
}

static int check_name(const struct object *objects, size_t n, const char *kind, const char *name)
{
	struct names names = { .wanted = name };
	const struct object *o;
	struct bpf_program *prog;
	struct bpf_map *map;

	for (o = objects; o < objects + n; o++) {
		if (!strcmp(kind, "variable"))
			for_each_variable(o->obj, add_name, &names);
		else if (!strcmp(kind, "map"))
			bpf_object__for_each_map(map, o->obj)
				add_name(bpf_map__name(map), NULL, NULL, &names);
		else
			bpf_object__for_each_program(prog, o->obj)
				add_name(bpf_program__name(prog), NULL, NULL, &names);
	}
	if (names.found)
		return 0;
	return object__refuse(objects, "there is no %s '%s'. There are: %s.", kind, name,
			      *names.list ? names.list : "none");
}

int object__check_names(const struct object *objects, size_t n)
{
	static const struct {
		const char *setting, *kind;
		bool is_value;
	} uses[] = {
		{ SETTING_ENTRY, "program" },
		{ SETTING_SLOT, "map" },
		{ SETTING_SLOT, "program", true },
		{ SETTING_SET, "variable" },
		{ SETTING_PUT, "map" },
	};
	struct assignment a;
	const char *lines;
	int err = 0;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(uses); i++)
		for (lines = getenv(uses[i].setting); !err && next_assignment(&lines, &a);)
			err = check_name(objects, n, uses[i].kind,
					 uses[i].is_value ? a.value : a.name);
	return err;
}
