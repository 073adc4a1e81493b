// SPDX-License-Identifier: GPL-2.0
/* Reports a failure to the test's log, the results and the console. */
#include <test_progs.h>

#include "../finding.h"
#include "fuzz.h"

struct text {
	FILE *out;
	char *data;
	size_t len;
};

/*
 * This writes to the console. In /dev/kmsg, a long run would push a warning out of
 * the kernel's log.
 */
void fuzz__announce(const char *format, ...)
{
	static int console = -1;
	char line[400];
	va_list args;

	if (console < 0)
		console = open("/dev/console", O_WRONLY | O_NOCTTY | O_CLOEXEC);
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	dprintf(console, FUZZ_TEST ": %s\n", line);
}

static FILE *begin(struct text *text)
{
	text->out = open_memstream(&text->data, &text->len);
	if (!text->out)
		abort();
	return text->out;
}

/* Returns the text without its last newline, for the caller to free. */
static char *end(struct text *text)
{
	fclose(text->out);
	text->data[text->len - 1] = '\0';
	return text->data;
}

static void describe(FILE *out, const struct fuzz_graph *graph, const struct fuzz_result *result)
{
	fuzz__print_fault(out, result);
	if (graph)
		fuzz__print_graph(out, graph);
	fuzz__print_traces(out, result);
}

static void fail(const char *test, const char *subtest, struct text *text)
{
	finding__failure(test, subtest, end(text));
	free(text->data);
}

/* The graph may be NULL, if it is too long to mail. */
void fuzz__fail_graph(const char *test, const char *subtest, const char *title,
		      const struct fuzz_graph *graph, const struct fuzz_result *result)
{
	struct text text;

	fprintf(begin(&text), "%s\n", title);
	describe(text.out, graph, result);
	fail(test, subtest, &text);
}

void fuzz__fail_seed(const struct fuzz_kernel *kernel, __u64 seed, struct fuzz_graph *graph,
		     struct fuzz_result *result)
{
	struct text text;

	/*
	 * Announce the failure first: a kernel that got one graph wrong may crash
	 * while it is shrunk.
	 */
	fuzz__print_fault(begin(&text), result);
	fuzz__announce("seed %llu failed: %s", (unsigned long long)seed, end(&text));
	free(text.data);
	fuzz__shrink(kernel, graph, result);

	fprintf(begin(&text), "Seed %llu, shrunk. To run it again: --fuzz 1 --seed %llu\n",
		(unsigned long long)seed, (unsigned long long)seed);
	describe(text.out, graph, result);
	fail(FUZZ_TEST, "graphs", &text);
}
