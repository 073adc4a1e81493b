// SPDX-License-Identifier: GPL-2.0
/* Finds the loaded programs that a user names: by name, id, pin or interface. It only reads. */
#include <bpf/btf.h>
#include <err.h>
#include <fts.h>
#include <limits.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sys/vfs.h>
#include <test_progs.h>

#include "helpers/graph.h"
#include "runner.h"

#define MAX_LISTED 20 /* names in an error message */

typedef bool (*program_test)(const struct program *program, const void *argument);

static void check(int error, const char *what)
{
	if (error == -EPERM || error == -EACCES)
		errx(EXIT_SETUP, "reading %s needs CAP_SYS_ADMIN. Run this as root.", what);
	if (error == -E2BIG)
		errx(EXIT_SETUP, "more than %d programs are selected. Name fewer.",
		     GRAPH_MAX_PROGRAMS);
	if (error < 0)
		errx(EXIT_SETUP, "cannot read %s: %s", what, strerror(-error));
}

static bool is_prog_array(int map_fd)
{
	struct bpf_map_info info = {};
	__u32 len = sizeof(info);

	return !bpf_obj_get_info_by_fd(map_fd, &info, &len) && info.type == BPF_MAP_TYPE_PROG_ARRAY;
}

static bool uses_prog_array(const struct program *program, const void *unused)
{
	bool found = false;
	__u32 i;
	int fd;

	for (i = 0; i < program->nr_maps && !found; i++) {
		fd = bpf_map_get_fd_by_id(program->map_ids[i]);
		if (fd < 0)
			continue;
		found = is_prog_array(fd);
		close(fd);
	}
	return found;
}

static bool uses_map(const struct program *program, const void *map_id)
{
	__u32 i;

	for (i = 0; i < program->nr_maps; i++)
		if (program->map_ids[i] == *(const __u32 *)map_id)
			return true;
	return false;
}

/* The kernel cuts a name to 15 characters, and BTF has all of it. */
static bool has_name(const struct program *program, const void *name)
{
	const struct btf_type *type;
	struct btf *btf;
	bool same;

	if (strncmp(program->name, name, BPF_OBJ_NAME_LEN - 1) != 0)
		return false;
	if (strlen(name) < BPF_OBJ_NAME_LEN || !program->functions->type_id)
		return true;
	btf = btf__load_from_kernel_by_id(program->btf_id);
	type = btf ? btf__type_by_id(btf, program->functions->type_id) : NULL;
	same = !type || !strcmp(btf__name_by_offset(btf, type->name_off), name);
	btf__free(btf);
	return same;
}

/* Add each loaded program that passes the test. Returns how many there are. */
static int add_matching(struct graph *graph, program_test passes, const void *argument)
{
	struct program program;
	int fd, error, count = 0;
	__u32 id = 0;

	while (!(error = bpf_prog_get_next_id(id, &id))) {
		fd = bpf_prog_get_fd_by_id(id);
		if (fd == -ENOENT) /* it has just gone away */
			continue;
		check(fd, "loaded programs");
		check(program__read(&program, fd), "loaded programs");
		if (passes(&program, argument)) {
			check(graph__add(graph, fd), "loaded programs");
			count++;
		}
		program__free(&program);
		close(fd);
	}
	if (error != -ENOENT)
		check(error, "loaded programs");
	return count;
}

/* Returns 1, or 0 if no program has that id. */
static int add_id(struct graph *graph, __u32 id)
{
	int fd = bpf_prog_get_fd_by_id(id);

	if (fd == -ENOENT)
		return 0;
	check(fd, "loaded programs");
	check(graph__add(graph, fd), "loaded programs");
	close(fd);
	return 1;
}

/* Add a pinned program, a link's program, or a prog array and its users. Returns 0 for the rest. */
static int add_pin(struct graph *graph, const char *path)
{
	int fd = bpf_obj_get(path), count = 0;
	struct bpf_link_info link = {};
	char proc[32], kind[32] = {};
	__u32 len = sizeof(link), id;

	check(fd, path);
	id = graph__id_of(fd);
	snprintf(proc, sizeof(proc), "/proc/self/fd/%d", fd);
	check(readlink(proc, kind, sizeof(kind) - 1) < 0 ? -errno : 0, proc);
	if (strstr(kind, "prog")) {
		count = add_id(graph, id);
	} else if (strstr(kind, "link")) {
		check(bpf_obj_get_info_by_fd(fd, &link, &len), path);
		count = add_id(graph, link.prog_id);
	} else if (is_prog_array(fd)) {
		check(graph__add_map(graph, id), path);
		count = 1 + add_matching(graph, uses_map, &id);
	}
	close(fd);
	return count;
}

/* The kernel puts two such files in each new BPF file system. They can be read, and are no pins. */
static bool is_kernels_own(const char *name)
{
	return !strcmp(name, "maps.debug") || !strcmp(name, "progs.debug");
}

/* Add a pin, or all pins in a folder and below it. */
static void add_pins(struct graph *graph, char *path)
{
	char *roots[] = { path, NULL };
	struct statfs fs;
	FTSENT *entry;
	int count = 0;
	FTS *tree;

	check(statfs(path, &fs) ? -errno : 0, path);
	if (fs.f_type != BPF_FS_MAGIC)
		errx(EXIT_SETUP, "%s is not in a BPF file system, so it is no pin", path);
	tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, NULL);
	check(tree ? 0 : -errno, path);
	while ((entry = fts_read(tree))) {
		check(-entry->fts_errno, entry->fts_path);
		if (entry->fts_info == FTS_F && !is_kernels_own(entry->fts_name))
			count += add_pin(graph, entry->fts_path);
	}
	fts_close(tree);
	if (!count)
		errx(EXIT_SETUP, "%s holds no pinned program, link or prog array", path);
}

static void add_interface(struct graph *graph, const char *name)
{
	__u32 ids[INTERFACE_MAX_PROGRAMS];
	int i, count;

	count = interface__programs(if_nametoindex(name), ids);
	check(count, name);
	if (!count)
		errx(EXIT_SETUP, "the interface %s has no XDP, tc, tcx or netkit program", name);
	for (i = 0; i < count; i++)
		add_id(graph, ids[i]);
}

/* Say what could have been named instead, and exit. */
static void reject_name(const char *name)
{
	struct if_nameindex *interfaces = if_nameindex();
	struct graph callers = {};
	__u32 i;

	add_matching(&callers, uses_prog_array, NULL);
	warnx("no loaded program is named '%s', and no interface is.", name);
	fprintf(stderr, "Programs that use a prog array:%s", callers.nr_programs ? "" : " none");
	for (i = 0; i < callers.nr_programs && i < MAX_LISTED; i++)
		fprintf(stderr, " %s", callers.programs[i].name);
	fprintf(stderr, "%s\nInterfaces:", i < callers.nr_programs ? " ..." : "");
	for (i = 0; interfaces && interfaces[i].if_name && i < MAX_LISTED; i++)
		fprintf(stderr, " %s", interfaces[i].if_name);
	fprintf(stderr, "%s\n", interfaces && interfaces[i].if_name ? " ..." : "");
	graph__free(&callers);
	if_freenameindex(interfaces);
	exit(EXIT_SETUP);
}

static void add_selected(struct graph *graph, char *selector)
{
	unsigned long long id = strtoull(selector, NULL, 10);

	if (strchr(selector, '/')) {
		add_pins(graph, selector);
	} else if (*selector && !selector[strspn(selector, "0123456789")]) {
		if (id > UINT_MAX || !add_id(graph, id))
			errx(EXIT_SETUP,
			     "no loaded program has the id %s; 'bpftool prog' lists them",
			     selector);
	} else if (!add_matching(graph, has_name, selector)) {
		if (!if_nametoindex(selector))
			reject_name(selector);
		add_interface(graph, selector);
	}
}

void select__programs(struct graph *graph, char **selectors)
{
	if (!*selectors)
		add_matching(graph, uses_prog_array, NULL);
	for (; *selectors; selectors++)
		add_selected(graph, *selectors);
	check(graph__follow(graph), "the programs' maps");
}
