// SPDX-License-Identifier: GPL-2.0
#include <argp.h>
#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "helpers/settings.h"
#include "lines.h"
#include "pcap.h"
#include "runner.h"

#define MAX_WORKERS 4096
#define MAX_VERBOSITY 3

enum {
	OPT_BUDGET = 256,
	OPT_COUNTERS,
	OPT_ENTRY,
	OPT_FUZZ,
	OPT_KEEP_DATA,
	OPT_MISSES,
	OPT_NO_ERROR_SUMMARY,
	OPT_OBJECT,
	OPT_PACKETS,
	OPT_PRINT_JUMP,
	OPT_PRINT_RETURN,
	OPT_PROBE,
	OPT_PROG_TYPE,
	OPT_PUT,
	OPT_RESULTS,
	OPT_SECONDS,
	OPT_SEED,
	OPT_SNAPSHOT,
	OPT_SET,
	OPT_SLOT,
	OPT_IGNORED
};

struct options options;
static const char *packets;
const char *argp_program_version = "test_progs (tailcost) " TAILCOST_VERSION;

static const char doc[] =
	"Measure and check BPF tail calls on the running kernel.\v"
	"NAMES is a comma-separated list of test[/subtest], or @FILE with one a line.\n\n"
	"Examples:\n"
	"  test_progs -t tailcall_cost\n"
	"  test_progs -t tailcall_cost/len33 -v\n"
	"  test_progs -a tailcall_cost --budget 30 --results host.jsonl\n\n"
	"Exit status: 0 passed, 1 failed, 2 nothing selected, 3 could not set up.";

static const struct argp_option option_table[] = {
	{ .doc = "As in the kernel's BPF selftests:" },
	{ "name", 't', "NAMES", 0, "Run tests whose names contain one of NAMES" },
	{ "name-blacklist", 'b', "NAMES", 0, "Leave out tests whose names contain one of NAMES" },
	{ "allow", 'a', "NAMES", 0, "Run tests whose whole names match; * is a wildcard" },
	{ "deny", 'd', "NAMES", 0, "Leave out tests whose whole names match" },
	{ "num", 'n', "NUMBERS", 0, "Run tests by number, as in 1,3-5/2" },
	{ "list", 'l', NULL, 0, "Print the selected tests' names" },
	{ "count", 'c', NULL, 0, "Print how many tests are selected" },
	{ "verbose", 'v', "LEVEL", OPTION_ARG_OPTIONAL, "Show all output; -vv adds libbpf's" },
	{ "workers", 'j', "N", OPTION_ARG_OPTIONAL,
	  "Run the tests that are not timed in parallel" },
	{ "json-summary", 'J', "FILE", 0, "Write the totals and the failures as JSON" },
	{ "verifier-stats", 's', NULL, OPTION_HIDDEN },
	{ "watchdog-timeout", 'w', "SECONDS", OPTION_HIDDEN },
	{ "no-error-summary", OPT_NO_ERROR_SUMMARY, NULL, 0,
	  "Do not repeat the failures at the end" },
	{ "debug", OPT_IGNORED, NULL, OPTION_HIDDEN },
	{ .doc = "Measuring:" },
	{ "results", OPT_RESULTS, "FILE", 0, "Keep the samples and the JIT's output for tailcost" },
	{ "budget", OPT_BUDGET, "SECONDS", 0,
	  "The most that each timed test samples (default: 7)" },
	{ "prog-type", OPT_PROG_TYPE, "tc|xdp", 0,
	  "Program type of tailcall_cost (default: tc), and of an object's untyped sections" },
	{ "packets", OPT_PACKETS, "FILE", 0,
	  "Run tailcall_cost_merged and tailcall_object on a pcap or pcapng capture" },
	{ "counters", OPT_COUNTERS, "EVENTS", 0,
	  "What tailcall_counters counts: any of cycles, instructions, branch-misses "
	  "(the default) and task-clock" },
	{ "probe", OPT_PROBE, "kprobe|fentry", 0,
	  "How tailcall_traffic times veth_poll (default: the first that works)" },
	{ "print-jump", OPT_PRINT_JUMP, NULL, 0, "Print the jump that a dynamic key gets here" },
	{ "print-return", OPT_PRINT_RETURN, NULL, 0,
	  "Print how the JIT's code returns here: plain, or through which thunk" },
	{ "snapshot", OPT_SNAPSHOT, "FILE", 0,
	  "Run no test, but write the loaded programs for tailcost audit: those whose names, ids, "
	  "pins or interfaces follow, or all that make tail calls" },
	{ "seconds", OPT_SECONDS, "N", 0,
	  "With --snapshot: also sample those programs for so long, for tailcost profile" },
	{ "misses", OPT_MISSES, NULL, 0, "With --seconds: also count the tail calls that fail" },
	{ .doc = "Your own programs, for tailcall_object:" },
	{ "object", OPT_OBJECT, "FILE.o", 0,
	  "An XDP or tc object. --slot can join several into one chain; a second chain is compared with the first" },
	{ "entry", OPT_ENTRY, "PROGRAM", 0,
	  "Where a run starts (default: the program in no slot)" },
	{ "slot", OPT_SLOT, "MAP:KEY=PROGRAM", 0,
	  "Put a program in a prog array. This, --set and --put also take @FILE, with one a line" },
	{ "set", OPT_SET, "NAME=VALUE", 0,
	  "Set a global variable to a number, an IP address or hex:BYTES" },
	{ "put", OPT_PUT, "MAP:KEY=VALUE", 0, "Put an entry in any other map" },
	{ "keep-data", OPT_KEEP_DATA, NULL, 0,
	  "Put a packet of yours and the maps' contents in the results, as tailcost replay needs" },
	{ .doc = "In a guest of vmtest.sh:" },
	{ "fuzz", OPT_FUZZ, "N", 0, "How many graphs tailcall_fuzz generates" },
	{ "seed", OPT_SEED, "S", 0, "The first graph's seed; the next has S + 1 (default: 1)" },
	{},
};

static void add_patterns(struct patterns *patterns, const char *arg, bool glob)
{
	int error = patterns__add(patterns, arg, glob);

	if (error)
		errx(EXIT_SETUP, "cannot read the list %s: %s", arg, lines__problem(error));
}

static int parse_workers(const char *arg)
{
	char *end;
	long n;

	if (!arg)
		return get_nprocs();
	n = strtol(arg, &end, 10);
	if (*end || n < 1 || n > MAX_WORKERS)
		errx(EXIT_SETUP, "-j takes a number from 1 to %d, not '%s'", MAX_WORKERS, arg);
	return (int)n;
}

static int parse_verbosity(const char *arg)
{
	if (arg[strspn(arg, "v")] || strlen(arg) >= MAX_VERBOSITY)
		errx(EXIT_SETUP, "the verbose options are -v, -vv and -vvv, not -v%s", arg);
	return 1 + (int)strlen(arg);
}

static int add_line(const char *setting, const char *text)
{
	const char *before = getenv(setting);
	char *lines;
	int error;

	if (asprintf(&lines, "%s%s%s", before ?: "", before ? "\n" : "", text) < 0)
		return ENOMEM;
	error = setenv(setting, lines, 1) ? errno : 0;
	free(lines);
	return error;
}

struct assignments {
	const char *option, *form;
	const char *path; /* NULL for an argument */
	FILE *lines;
};

/* It must have the ':' and '=' of its form, in order. A value may be secret, so none is quoted. */
static int add_assignment(char *text, size_t number, void *ctx)
{
	struct assignments *to = ctx;
	const char *mark = to->form, *rest = text;

	while (rest && (mark = strpbrk(mark, ":=")))
		rest = strchr(rest, *mark++);
	if (!rest && to->path)
		errx(EXIT_SETUP, "%s:%zu: the line is not of the form %s", to->path, number,
		     to->form);
	if (!rest || strchr(text, '\n'))
		errx(EXIT_SETUP, "an argument of --%s is not of the form %s", to->option, to->form);
	return fprintf(to->lines, "%s%s", ftell(to->lines) ? "\n" : "", text) < 0 ? -ENOMEM : 0;
}

/* The argument is one assignment, or @FILE with one a line. */
static int add_assignments(const char *option, const char *setting, const char *form, char *arg)
{
	struct assignments to = { option, form, *arg == '@' ? arg + 1 : NULL };
	char *lines;
	size_t len;
	int error;

	to.lines = open_memstream(&lines, &len);
	if (!to.lines)
		return errno;
	error = to.path ? lines__read(to.path, add_assignment, &to) : add_assignment(arg, 1, &to);
	if (error && to.path)
		errx(EXIT_SETUP, "cannot read the list %s: %s", arg, lines__problem(error));
	fclose(to.lines);
	error = error || !len ? -error : add_line(setting, lines);
	free(lines);
	return error;
}

static int add_object(const char *path)
{
	static int nr_files;

	if (++nr_files > MAX_OBJECT_FILES)
		errx(EXIT_SETUP, "--object takes at most %d files", MAX_OBJECT_FILES);
	if (access(path, R_OK))
		err(EXIT_SETUP, "cannot read %s", path);
	if (strchr(path, '\n'))
		errx(EXIT_SETUP, "--object cannot take a name with a line break. Rename the file.");
	return add_line(SETTING_OBJECT, path);
}

static void check_settings(void)
{
	struct settings settings;
	const char *problem = settings__read(&settings);

	if (problem)
		errx(EXIT_SETUP, "%s", problem);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	switch (key) {
	case 't':
	case 'a':
		add_patterns(&options.selection.allow, arg, key == 'a');
		break;
	case 'b':
	case 'd':
		add_patterns(&options.selection.deny, arg, key == 'd');
		break;
	case 'n':
		if (selection__add_numbers(&options.selection, arg))
			errx(EXIT_SETUP, "-n takes numbers up to %d, as in 1,3-5/2, not '%s'",
			     MAX_TEST_NUMBER, arg);
		break;
	case 'l':
		options.list = true;
		break;
	case 'c':
		options.count = true;
		break;
	case 'v':
		options.verbosity = arg ? parse_verbosity(arg) : options.verbosity + 1;
		break;
	case 'j':
		options.workers = parse_workers(arg);
		break;
	case 'J':
		options.json = arg;
		break;
	case OPT_NO_ERROR_SUMMARY:
		options.no_error_summary = true;
		break;
	case 'w': /* upstream's; a timed test here takes as long as its --budget says */
	case 's': /* upstream's, for tests that this suite does not have */
	case OPT_IGNORED:
		break;
	case OPT_BUDGET:
		return setenv(SETTING_BUDGET, arg, 1);
	case OPT_COUNTERS:
		return setenv(SETTING_COUNTERS, arg, 1);
	case OPT_FUZZ:
		return setenv(SETTING_FUZZ, arg, 1);
	case OPT_SEED:
		return setenv(SETTING_SEED, arg, 1);
	case OPT_OBJECT:
		return add_object(arg);
	case OPT_ENTRY:
		return setenv(SETTING_ENTRY, arg, 1);
	case OPT_SLOT:
		return add_assignments("slot", SETTING_SLOT, "MAP:KEY=PROGRAM", arg);
	case OPT_SET:
		return add_assignments("set", SETTING_SET, "NAME=VALUE", arg);
	case OPT_PUT:
		return add_assignments("put", SETTING_PUT, "MAP:KEY=VALUE", arg);
	case OPT_KEEP_DATA:
		return setenv(SETTING_KEEP_DATA, "1", 1);
	case OPT_PACKETS:
		if (packets)
			errx(EXIT_SETUP, "--packets takes one capture; mergecap joins several");
		packets = arg;
		break;
	case OPT_PROBE:
		return setenv(SETTING_PROBE, arg, 1);
	case OPT_PROG_TYPE:
		return setenv(SETTING_PROG_TYPE, arg, 1);
	case OPT_RESULTS:
		return setenv(SETTING_RESULTS, arg, 1);
	case OPT_PRINT_JUMP:
		options.print_jump = true;
		break;
	case OPT_PRINT_RETURN:
		options.print_return = true;
		break;
	case OPT_SNAPSHOT:
		options.snapshot = arg;
		options.programs = state->argv + state->argc;
		break;
	case OPT_SECONDS:
		if (!settings__parse_seconds(arg, &options.seconds))
			errx(EXIT_SETUP, "--seconds takes a number above 0 and up to %d, not '%s'",
			     MAX_SECONDS, arg);
		break;
	case OPT_MISSES:
		options.misses = true;
		break;
	case ARGP_KEY_ARG:
		if (!options.snapshot)
			errx(EXIT_SETUP, "unexpected argument '%s'; to select a test, use -t", arg);
		options.programs = state->argv + state->next - 1;
		state->next = state->argc;
		break;
	case ARGP_KEY_END:
		check_settings();
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

/* Lets tailcall_cost explain why a jump that was asked for has no subtests. */
static void export_selection(void)
{
	const struct patterns *allow = &options.selection.allow;
	char *text;
	size_t len, i;
	FILE *out = open_memstream(&text, &len);

	if (!out)
		err(EXIT_SETUP, "open_memstream");
	for (i = 0; i < allow->n; i++)
		fprintf(out, "%s,", allow->items[i].subtest ?: "");
	fclose(out);
	setenv(SETTING_SELECTION, text, 1);
	free(text);
}

static bool may_be_selected(const char *test)
{
	return options.selection.tests.given || selection__has_test(&options.selection, 0, test);
}

/* Refuse inputs that no selected test reads, or our own figures would be taken for theirs. */
static void check_inputs_are_used(void)
{
	bool has_object = getenv(SETTING_OBJECT);

	if ((options.seconds && !options.snapshot) || (options.misses && !options.seconds))
		errx(EXIT_SETUP, "a profile is made with --snapshot FILE --seconds N [--misses]");
	if (has_object && !may_be_selected("tailcall_object"))
		errx(EXIT_SETUP, "--object is for tailcall_object, which is not selected");
	if (!has_object && (getenv(SETTING_ENTRY) || getenv(SETTING_SLOT) || getenv(SETTING_SET) ||
			    getenv(SETTING_PUT)))
		errx(EXIT_SETUP, "--entry, --slot, --set and --put go with --object");
	if (packets && !has_object && !may_be_selected("tailcall_cost_merged"))
		errx(EXIT_SETUP, "--packets is for tailcall_cost_merged, which is not selected");
}

void options__parse(int argc, char **argv)
{
	const struct argp argp = { .options = option_table, .parser = parse_option, .doc = doc };

	argp_err_exit_status = EXIT_SETUP;
	if (argp_parse(&argp, argc, argv, 0, NULL, NULL))
		err(EXIT_SETUP, "cannot parse the arguments");
	export_selection();
	check_inputs_are_used();
	if (packets)
		pcap__export(packets);
}
