// SPDX-License-Identifier: GPL-2.0
/* --snapshot: writes loaded programs and their prog arrays for tailcost audit. It only reads. */
#include <bpf/btf.h>
#include <err.h>
#include <limits.h>
#include <test_progs.h>

#include "helpers/graph.h"
#include "helpers/machine.h"
#include "helpers/results.h"
#include "runner.h"

static void check(int error, const char *what)
{
	if (error == -EPERM || error == -EACCES)
		errx(EXIT_SETUP, "reading %s needs CAP_SYS_ADMIN. Run this as root.", what);
	if (error == -E2BIG)
		errx(EXIT_SETUP, "a snapshot holds up to %d programs. Name some.",
		     GRAPH_MAX_PROGRAMS);
	if (error < 0)
		errx(EXIT_SETUP, "cannot read %s: %s", what, strerror(-error));
}

static bool is_prog_array(__u32 map_id)
{
	int fd = bpf_map_get_fd_by_id(map_id), error;
	struct bpf_map_info info = {};
	__u32 len = sizeof(info);

	if (fd < 0)
		return false;
	error = bpf_obj_get_info_by_fd(fd, &info, &len);
	close(fd);
	return !error && info.type == BPF_MAP_TYPE_PROG_ARRAY;
}

static bool uses_prog_array(const struct program *program)
{
	__u32 i;

	for (i = 0; i < program->nr_maps; i++)
		if (is_prog_array(program->map_ids[i]))
			return true;
	return false;
}

/* The kernel cuts a name to 15 characters, and BTF has all of it. */
static bool has_name(const struct program *program, const char *name)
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

/* Add the programs of that name, or without one all that use a prog array. Returns how many. */
static int add_matching(struct graph *graph, const char *name)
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
		if (name ? has_name(&program, name) : uses_prog_array(&program)) {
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

static int open_pin(const char *path)
{
	char link[32], kind[32] = {};
	int fd = bpf_obj_get(path);

	if (fd == -EACCES && !access(path, R_OK | W_OK))
		errx(EXIT_SETUP, "%s is no pin in a BPF file system", path);
	check(fd, path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, kind, sizeof(kind) - 1) < 0 || !strstr(kind, "bpf-prog"))
		errx(EXIT_SETUP, "%s is a pin, but not of a program", path);
	return fd;
}

static int open_id(const char *text)
{
	unsigned long long id = strtoull(text, NULL, 10);
	int fd = id > UINT_MAX ? -ENOENT : bpf_prog_get_fd_by_id(id);

	if (fd == -ENOENT)
		errx(EXIT_SETUP, "no loaded program has the id %s; 'bpftool prog' lists them",
		     text);
	check(fd, "loaded programs");
	return fd;
}

static void add_selected(struct graph *graph, const char *selector)
{
	int fd;

	if (strchr(selector, '/'))
		fd = open_pin(selector);
	else if (*selector && !selector[strspn(selector, "0123456789")])
		fd = open_id(selector);
	else if (add_matching(graph, selector))
		return;
	else
		errx(EXIT_SETUP, "no loaded program is named '%s'; 'bpftool prog' lists them",
		     selector);
	check(graph__add(graph, fd), selector);
	close(fd);
}

/*
 * Whoever may not see kernel addresses gets no machine code, and a dump in which
 * all calls look alike: see bpf_dump_raw_ok(). That must not pass for "no tail calls".
 */
static void require_code(const struct program *program)
{
	const struct bpf_insn *insn;
	bool hidden = !program->nr_insns;

	for (insn = program->insns; insn < program->insns + program->nr_insns; insn++)
		if (insn->code == (BPF_JMP | BPF_CALL) && !insn->src_reg && !insn->imm)
			hidden = true;
	if (program->functions->image.len)
		hidden = !program->functions->image.code;
	if (hidden)
		errx(EXIT_SETUP,
		     "the kernel hides the code of program %u. That takes CAP_SYSLOG, CAP_BPF and the sysctl kernel.kptr_restrict below 2.",
		     program->id);
}

int snapshot__write(const char *path, char **selectors)
{
	struct graph graph = {};
	struct outfile file;
	struct record record;
	struct json *json;
	__u32 i;
	int fd;

	keep__prepare(&file, path, OUTFILE_SNAPSHOT);
	if (!*selectors)
		add_matching(&graph, NULL);
	for (; *selectors; selectors++)
		add_selected(&graph, *selectors);
	check(graph__follow(&graph), "the programs' maps");
	for (i = 0; i < graph.nr_programs; i++)
		require_code(&graph.programs[i]);
	if (!graph.nr_programs && file.had_earlier)
		errx(EXIT_NO_TEST, "no loaded program makes tail calls, so %s is left as it was",
		     path);

	fd = output__scratch_file();
	machine__load_nothing();
	results__start(fd);
	json = record__begin(&record, "graph", "snapshot");
	json__string(json, "prog_type", "");
	graph__write(&graph, json);
	record__end(&record);
	graph__free(&graph);
	if (results__finish())
		errx(EXIT_SETUP, "out of memory for the snapshot");
	if (!outfile__write(&file, fd, lseek(fd, 0, SEEK_END)))
		err(EXIT_SETUP, "cannot write %s", path);
	return EXIT_SUCCESS;
}
