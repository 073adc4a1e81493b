// SPDX-License-Identifier: GPL-2.0
/* Finds the x86 kernel's thunks for indirect jumps and for returns, and reads their code. */
#include <fnmatch.h>
#include <gelf.h>
#include <test_progs.h>

#include "../settings.h"
#include "progs/tailcall_thunk.h"
#include "tailcall_thunk.skel.h"
#include "thunks.h"

#define MAX_THUNKS 128

/* A line of /proc/kallsyms has 16 digits, the symbol's type and its name. */
#define TYPE_COLUMN 17
#define NAME_COLUMN 19

/*
 * See arch/x86/lib/retpoline.S. The last part of a jump thunk's name is its register.
 * __x86_indirect_paranoid_thunk_* serve FineIBT's call sites, and the JIT emits no
 * jump to them.
 */
static const struct {
	const char *pattern;
	bool returns;
	bool its;
} kinds[] = {
	{ "__x86_indirect_thunk_r*" },
	{ "__x86_indirect_jump_thunk_r*" },
	{ "__x86_indirect_its_thunk_r*", .its = true },
	{ "__x86_return_thunk", .returns = true },
	{ "__x86_return_skl", .returns = true }, /* call_depth_return_thunk, in 6.2 to 6.6 */
	{ "[!_]*_return_thunk", .returns = true },
	{ "srso*_safe_ret", .returns = true },
};

static bool ends_with(const char *line, const char *end)
{
	size_t len = strlen(line), end_len = strlen(end);

	return len >= end_len && !strcmp(line + len - end_len, end);
}

static bool parse_symbol(const char *line, struct thunk *thunk)
{
	char *rest;
	size_t i;

	/* Most symbols fail this, which is quicker than the patterns. */
	if (strncmp(line + NAME_COLUMN, "__x86_", 6) != 0 && !ends_with(line, "_thunk\n") &&
	    !ends_with(line, "_ret\n"))
		return false;
	thunk->addr = strtoull(line, &rest, 16);
	if (!thunk->addr || sscanf(rest, " T %63s", thunk->name) != 1)
		return false;
	for (i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (fnmatch(kinds[i].pattern, thunk->name, 0))
			continue;
		thunk->returns = kinds[i].returns;
		thunk->its = kinds[i].its;
		return true;
	}
	return false;
}

/*
 * A kernel has over 100,000 symbols, which take a second to read under emulation. So stop
 * where the text ends, and pass over the local symbols without a search.
 */
static bool read_symbols(const char *path, struct thunk *thunks)
{
	FILE *file = path ? fopen(path, "re") : NULL;
	struct thunk thunk;
	char line[600] = {};
	size_t n = 0;

	if (!file)
		return false;
	while (n < MAX_THUNKS && fgets(line, sizeof(line), file)) {
		if (line[TYPE_COLUMN] == 't')
			continue;
		if (!strcmp(line + NAME_COLUMN, "_etext\n"))
			break;
		if (parse_symbol(line, &thunk))
			thunks[n++] = thunk;
	}
	fclose(file);
	return true;
}

/* Write the thunks in the form of /proc/kallsyms. Another process never sees only a part. */
static void write_symbols(const char *path, const struct thunk *thunk)
{
	char aside[PATH_MAX];
	FILE *file;

	snprintf(aside, sizeof(aside), "%s.%d", path, getpid());
	file = fopen(aside, "wxe");
	if (!file)
		return;
	for (; thunk->addr; thunk++)
		fprintf(file, "%016llx T %s\n", thunk->addr, thunk->name);
	if (fclose(file) || rename(aside, path))
		unlink(aside);
}

const struct thunk *thunks__all(void)
{
	static struct thunk thunks[MAX_THUNKS + 1];
	const char *kept;
	static bool done;

	if (done || arch__decoder() != &x86_decoder)
		return thunks;
	done = true;
	kept = getenv(SETTING_THUNKS);
	if (!read_symbols(kept, thunks) && read_symbols("/proc/kallsyms", thunks) && kept)
		write_symbols(kept, thunks);
	return thunks;
}

const struct thunk *thunks__find(__u64 addr)
{
	const struct thunk *thunk;

	if (!addr)
		return NULL;
	for (thunk = thunks__all(); thunk->addr; thunk++)
		if (thunk->addr == addr)
			return thunk;
	return NULL;
}

static int read_from_kcore(const struct thunk *thunk, __u8 code[THUNK_LEN])
{
	int fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC), err = -EFAULT, i;
	GElf_Phdr segment;
	__u64 within;
	Elf *elf;

	if (fd < 0)
		return -errno;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	for (i = 0; err && gelf_getphdr(elf, i, &segment); i++) {
		within = thunk->addr - segment.p_vaddr;
		if (segment.p_type == PT_LOAD && within < segment.p_filesz &&
		    pread(fd, code, THUNK_LEN, (off_t)(segment.p_offset + within)) == THUNK_LEN)
			err = 0;
	}
	elf_end(elf);
	close(fd);
	return err;
}

static int read_through_bpf(const struct thunk *thunk, __u8 code[THUNK_LEN])
{
	struct thunk_request request = { .addr = thunk->addr };
	LIBBPF_OPTS(bpf_test_run_opts, opts, .data_in = &request, .data_size_in = sizeof(request),
		    .data_out = &request, .data_size_out = sizeof(request));
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct tailcall_thunk *skel = tailcall_thunk__open_and_load();
	int err = skel ? 0 : -errno;

	libbpf_set_print(print);
	if (!skel)
		return err;
	err = bpf_prog_test_run_opts(bpf_program__fd(skel->progs.read_thunk), &opts);
	memcpy(code, request.code, sizeof(request.code));
	tailcall_thunk__destroy(skel);
	return err ?: (int)opts.retval;
}

/* Try both ways: a hardened kernel has no /proc/kcore, and a small one no BPF that can read it. */
static int read_thunk(const struct thunk *thunk, __u8 code[THUNK_LEN])
{
	return read_from_kcore(thunk, code) ? read_through_bpf(thunk, code) : 0;
}

struct jit_image thunk__image(const struct thunk *thunk)
{
	static struct {
		bool tried;
		int err;
		__u8 code[THUNK_LEN];
	} cache[MAX_THUNKS], *cached;

	cached = &cache[thunk - thunks__all()];
	if (!cached->tried)
		cached->err = read_thunk(thunk, cached->code);
	cached->tried = true;
	return (struct jit_image){ thunk->addr, THUNK_LEN, cached->err ? NULL : cached->code };
}
