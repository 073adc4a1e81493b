// SPDX-License-Identifier: GPL-2.0
/* A runner with the interface of the one in tools/testing/selftests/bpf. */
#include <err.h>
#include <sys/mman.h>
#include <test_progs.h>

#include "helpers/chain.h"
#include "helpers/jump.h"
#include "helpers/machine.h"
#include "helpers/results.h"
#include "helpers/settings.h"
#include "helpers/summary.h"
#include "runner/runner.h"
#include "tailcall_cost.skel.h"

/* The Makefile writes tests.h from the entry points that it finds in prog_tests/. */
#define TEST(function, name, serial) void function(void);
#include "tests.h"
#undef TEST

static const struct {
	void (*run)(void);
	const char *name;
	bool serial;
} definitions[] = {
#define TEST(function, name, serial) { function, name, serial },
#include "tests.h"
#undef TEST
};

static struct test *select_tests(int *nr_selected)
{
	struct test *tests, *test;
	size_t i;

	tests = mmap(NULL, (ARRAY_SIZE(definitions) + 1) * sizeof(*tests), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (tests == MAP_FAILED)
		err(EXIT_SETUP, "mmap");
	for (i = 0; i < ARRAY_SIZE(definitions); i++) {
		test = &tests[i];
		test->name = definitions[i].name;
		test->run = definitions[i].run;
		test->serial = definitions[i].serial;
		test->number = (int)i + 1;
		test->selected = selection__has_test(&options.selection, test->number, test->name);
		*nr_selected += test->selected;
	}
	return tests;
}

static int list_tests(const struct test *tests, int nr_selected)
{
	const struct test *test;

	if (options.count)
		printf("%d\n", nr_selected);
	else
		for_each_test(test, tests)
			if (test->selected)
				puts(test->name);
	return nr_selected ? EXIT_SUCCESS : EXIT_NO_TEST;
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	return level != LIBBPF_DEBUG || options.verbosity > 1 ? vprintf(format, args) : 0;
}

static void require_bpf(void)
{
	int error = machine__probe_bpf();

	if (error == -EPERM || error == -EACCES)
		errx(EXIT_SETUP,
		     "loading BPF programs needs CAP_BPF and CAP_NET_ADMIN (CAP_SYS_ADMIN before 5.8).\n"
		     "Run this as root, or use ./vmtest.sh, which needs no privilege.");
	if (error < 0)
		errx(EXIT_SETUP,
		     "this kernel cannot run a tc program: %s.\n"
		     "It needs CONFIG_BPF_SYSCALL and CONFIG_NET; ./vmtest.sh boots one that has them.",
		     strerror(-error));
}

/* Load only the chain's first program, since loading is slow under emulation. */
static int load_one_hop(struct tailcall_cost *skel, struct chain *chain)
{
	int error = chain__select(chain, skel->obj, "tc_dynamic");

	if (error)
		return error;
	while (chain->nr_progs > 1)
		bpf_program__set_autoload(chain->progs[--chain->nr_progs], false);
	return tailcall_cost__load(skel);
}

/* vmtest.sh asks this before it runs anything under the name of a retpoline mode. */
static int print_jump_and_return(void)
{
	struct tailcall_cost *skel = tailcall_cost__open();
	struct graph graph = {};
	struct common_jump site;
	struct chain chain;
	int error;

	if (!skel)
		err(EXIT_SETUP, "cannot open the programs");
	journal__start(-1);
	journal__begin("tailcall_cost", NULL);
	error = load_one_hop(skel, &chain);
	if (!error)
		error = graph__add(&graph, chain__fd(&chain, 0));
	tailcall_cost__destroy(skel);
	if (error)
		errx(EXIT_SETUP, "cannot load a tail call: %s", strerror(-error));
	site = jump__of_graph(&graph);
	if (options.print_jump)
		puts(jump__name(site.jump));
	if (options.print_return)
		puts(jump__returns(&graph));
	if (site.reason)
		warnx("%s", site.reason);
	graph__free(&graph);
	return EXIT_SUCCESS;
}

static int run_tests(struct test *tests, const char *results)
{
	int summary_fd = output__scratch_file(), results_fd = results ? output__scratch_file() : -1;
	int status;

	keep__start(results_fd, results);
	journal__start(results_fd);
	summary__redirect(summary_fd);
	results__start(results_fd);

	execute__all(tests);

	status = report__totals(tests, summary_fd);
	if (results__finish())
		errx(EXIT_SETUP, "out of memory for the results");
	journal__send_records();
	keep__results(status != EXIT_SUCCESS);
	if (options.json)
		report__json(tests);
	return status;
}

int main(int argc, char **argv)
{
	struct test *tests;
	int nr_selected = 0;

	/* The next file to be opened would take its number, and get the output. */
	if (fcntl(STDOUT_FILENO, F_GETFD) < 0)
		errx(EXIT_SETUP, "standard output is closed. To discard it, use > /dev/null.");
	setvbuf(stdout, NULL, _IOLBF, 0);
	options__parse(argc, argv);
	libbpf_set_print(print_libbpf);
	if (options.snapshot)
		return snapshot__write(options.snapshot, options.programs);

	tests = select_tests(&nr_selected);
	if (options.list || options.count)
		return list_tests(tests, nr_selected);
	if (!nr_selected) {
		warnx("no test is selected; -l lists them");
		return run_tests(tests, NULL);
	}
	require_bpf();
	if (options.print_jump || options.print_return)
		return print_jump_and_return();
	return run_tests(tests, getenv(SETTING_RESULTS));
}
