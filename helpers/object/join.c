// SPDX-License-Identifier: GPL-2.0
/*
 * Sorts the files into objects. A --slot that puts one file's program in another's array
 * joins the two. Files that nothing joins are compared with each other.
 */
#include <test_progs.h>

#include "object.h"

static bool has_program(const struct part *part, const char *name)
{
	return bpf_object__find_program_by_name(part->outline, name);
}

static bool uses_map(const struct part *part, const char *name)
{
	size_t i;

	for (i = 0; i < part->file.nr_functions; i++)
		if (names__has(&part->file.functions[i].maps, name))
			return true;
	return false;
}

/* Two files with a program of the same name are two versions of one thing. */
static bool are_versions(const struct part *a, const struct part *b)
{
	struct bpf_program *prog;

	bpf_object__for_each_program(prog, a->outline)
		if (has_program(b, bpf_program__name(prog)))
			return true;
	return false;
}

/* Each part has the number of its group, which is that of the group's first part. */
static void merge(size_t *groups, size_t n, size_t a, size_t b)
{
	size_t kept = MIN(groups[a], groups[b]), dropped = MAX(groups[a], groups[b]), i;

	for (i = 0; i < n; i++)
		if (groups[i] == dropped)
			groups[i] = kept;
}

/*
 * Find the file that has a --slot's program, and join it to the caller, which uses the array
 * but lacks the program. Another version of the caller is compared with it, and not joined.
 */
static int find_callee(const struct part *parts, size_t n, size_t caller,
		       const struct assignment *a, size_t *groups)
{
	const struct part *callee = NULL, *version = NULL, *part;

	for (part = parts; part < parts + n; part++) {
		if (!has_program(part, a->value))
			continue;
		if (are_versions(part, &parts[caller]) && uses_map(part, a->name))
			version = part;
		else if (callee)
			return part__fail(&parts[caller],
					  "its array %s could get %s from %s or from %s. Give only "
					  "one of those files.",
					  a->name, a->value, callee->file.path, part->file.path);
		else
			callee = part;
	}
	if (callee)
		merge(groups, n, caller, callee - parts);
	else if (version)
		object__note("%s has no program %s, so --slot fills %s[%s] only in %s.",
			     parts[caller].name, a->value, a->name, a->key, version->name);
	return 0;
}

static void tell_names_apart(struct part *parts, size_t n)
{
	size_t i, j, len;

	for (i = 0; i < n; i++) {
		len = strlen(parts[i].name);
		for (j = 0; j < i; j++)
			if (!strcmp(parts[i].name, parts[j].name))
				snprintf(parts[i].name + len, NAME_LEN - len, "_%zu", i + 1);
	}
}

int objects__join(struct object objects[MAX_OBJECTS], struct part *parts, size_t nr_parts)
{
	size_t groups[MAX_OBJECT_FILES], n = 0, i, j;
	struct assignment a = {};
	int err = 0;

	tell_names_apart(parts, nr_parts);
	for (i = 0; i < nr_parts; i++)
		groups[i] = i;
	while (!err && assignment__next(&a, SETTING_SLOT))
		for (i = 0; i < nr_parts && !err; i++)
			if (uses_map(&parts[i], a.name) && !has_program(&parts[i], a.value))
				err = find_callee(parts, nr_parts, i, &a, groups);
	free(a.text);

	for (i = 0; i < nr_parts && !err; i++) {
		if (groups[i] != i)
			continue;
		if (n == MAX_OBJECTS)
			return part__fail(&parts[i],
					  "it is a third object, and only two can be compared. To "
					  "join files into one chain, use --slot MAP:KEY=PROGRAM.");
		objects[n].name = parts[i].name;
		for (j = i; j < nr_parts; j++)
			if (groups[j] == i)
				objects[n].parts[objects[n].nr_parts++] = &parts[j];
		n++;
	}
	return err ?: (int)n;
}
