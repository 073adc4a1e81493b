// SPDX-License-Identifier: GPL-2.0
/*
 * hold FILE.o COMMAND...: loads the object, and runs the command with its programs' ids added.
 * A freplace program is loaded for the program whose id is in the variable TARGET.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#define MAX_WORDS 8192

int main(int argc, char **argv)
{
	const struct rlimit files = { MAX_WORDS / 2, MAX_WORDS / 2 };
	/* With a log of its own, libbpf takes any ENOSPC to mean that the log is too small. */
	static char log[1 << 24];
	LIBBPF_OPTS(bpf_object_open_opts, opts, .kernel_log_buf = log,
		    .kernel_log_size = sizeof(log) - 1);
	const char *target = getenv("TARGET");
	static char *words[MAX_WORDS];
	struct bpf_program *prog;
	struct bpf_object *obj;
	int n, status;

	if (argc < 3)
		errx(125, "usage: hold FILE.o COMMAND...");
	setrlimit(RLIMIT_NOFILE, &files);
	obj = bpf_object__open_file(argv[1], &opts);
	if (!obj)
		errx(125, "cannot open %s", argv[1]);
	bpf_object__for_each_program(prog, obj)
		if (target && bpf_program__type(prog) == BPF_PROG_TYPE_EXT)
			bpf_program__set_attach_target(prog, bpf_prog_get_fd_by_id(atoi(target)),
						       "target");
	if (bpf_object__load(obj))
		errx(125, "cannot load %s:\n%s", argv[1], log);

	for (n = 0; n < argc - 2; n++)
		words[n] = argv[n + 2];
	bpf_object__for_each_program(prog, obj) {
		struct bpf_prog_info info = {};
		__u32 len = sizeof(info);

		if (bpf_obj_get_info_by_fd(bpf_program__fd(prog), &info, &len) ||
		    asprintf(&words[n++], "%u", info.id) < 0)
			errx(125, "cannot read %s", bpf_program__name(prog));
	}
	if (!fork()) {
		execvp(words[0], words);
		err(125, "%s", words[0]);
	}
	return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}
