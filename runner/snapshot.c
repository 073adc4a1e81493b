// SPDX-License-Identifier: GPL-2.0
/* --snapshot: writes loaded programs and their prog arrays for audit and profile. It only reads. */
#include <err.h>
#include <test_progs.h>

#include "helpers/graph.h"
#include "helpers/machine.h"
#include "helpers/results.h"
#include "profile/profile.h"
#include "runner.h"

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
	select__programs(&graph, selectors);
	for (i = 0; i < graph.nr_programs; i++)
		require_code(&graph.programs[i]);
	if (!graph.nr_programs && file.had_earlier)
		errx(EXIT_NO_TEST, "no loaded program makes tail calls, so %s is left as it was",
		     path);

	fd = output__scratch_file();
	machine__load_nothing();
	results__start(fd);
	if (options.seconds) {
		struct profile_request request = {
			.seconds = graph.nr_programs ? options.seconds : 0,
			.misses = options.misses,
			.takes_all = !*selectors,
			.output = file.stream,
		};

		profile__record(&graph, &request);
	}
	json = record__begin(&record, "graph", "snapshot");
	json__string(json, "prog_type", "");
	graph__write(&graph, json);
	attachments__write(&graph, json);
	record__end(&record);
	graph__free(&graph);
	if (results__finish())
		errx(EXIT_SETUP, "out of memory for the snapshot");
	if (!outfile__write(&file, fd, lseek(fd, 0, SEEK_END)))
		err(EXIT_SETUP, "cannot write %s", path);
	return EXIT_SUCCESS;
}
