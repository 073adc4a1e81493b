// SPDX-License-Identifier: GPL-2.0
/* The result lines, the totals and -J, in the form that scripts for upstream's runner parse. */
#include <err.h>
#include <stdlib.h>

#include "helpers/results.h"
#include "runner.h"

#define NUMBER_WIDTH 7

struct totals {
	int passed, subtests_passed, skipped, failed;
};

static const char *status_name(bool failed, bool skipped)
{
	return failed ? "FAIL" : skipped ? "SKIP" : "OK";
}

static int number_of(const struct test *test, const struct subtest *subtest)
{
	return (int)(subtest - test->subtests) + 1;
}

static void count(const struct test *test, struct totals *totals)
{
	const struct subtest *sub;

	totals->passed += !test->failed;
	totals->failed += test->failed;
	totals->skipped += test->skipped;
	for (sub = test->subtests; sub < test->subtests + test->nr_subtests; sub++) {
		totals->subtests_passed += sub->selected && !sub->failed && !sub->skipped;
		totals->skipped += sub->skipped && !sub->failed;
	}
}

static struct totals count_all(const struct test *tests)
{
	struct totals totals = {};
	const struct test *test;

	for_each_test(test, tests)
		if (test->selected)
			count(test, &totals);
	return totals;
}

bool report__has_result(const struct test *test)
{
	struct totals totals = {};

	count(test, &totals);
	return test->failed || totals.subtests_passed || (!test->nr_subtests && !test->skipped);
}

void report__subtest_line(const struct test *test, const struct subtest *subtest)
{
	char number[32];

	snprintf(number, sizeof(number), "%d/%d", test->number, number_of(test, subtest));
	printf("#%-*s %s/%s:%s\n", NUMBER_WIDTH, number, test->name, subtest->name,
	       status_name(subtest->failed, subtest->skipped));
}

static void print_test_line(const struct test *test)
{
	struct totals totals = {};

	count(test, &totals);
	printf("#%-*d %s:", NUMBER_WIDTH, test->number, test->name);
	if (!test->failed && totals.skipped && totals.subtests_passed)
		printf("OK (SKIP: %d/%d)\n", totals.skipped, test->nr_subtests);
	else
		puts(status_name(test->failed, totals.skipped));

	if (test->nr_subtests && !test->failed && !totals.skipped && !totals.subtests_passed)
		warnx("the selection matches no subtest of %s", test->name);
}

static void print_file(int fd, off_t start, off_t end)
{
	char *text = output__read(fd, start, end);

	fputs(text, stdout);
	free(text);
}

static void print_captured(const struct test *test, bool failures_only)
{
	bool everything = options.verbosity || test->force_log;
	const struct subtest *sub;

	if (everything || test->failed)
		print_file(test->log, 0, -1);
	for (sub = test->subtests; sub < test->subtests + test->nr_subtests; sub++) {
		if (!sub->selected || (failures_only && !sub->failed))
			continue;
		if (everything || sub->failed)
			print_file(test->subtest_log, sub->log_start, sub->log_end);
		report__subtest_line(test, sub);
	}
}

static void record_outcome(const struct test *test, const char *subtest, const char *status)
{
	struct record record;
	struct json *json = record__begin(&record, "outcome", test->name);

	json__string(json, "subtest", subtest);
	json__string(json, "status", status);
	record__end(&record);
}

void report__outcomes(const struct test *test)
{
	const struct subtest *sub;

	for (sub = test->subtests; sub < test->subtests + test->nr_subtests; sub++)
		if (sub->selected)
			record_outcome(test, sub->name, status_name(sub->failed, sub->skipped));
	record_outcome(test, NULL, status_name(test->failed, test->skipped));
}

void report__test(const struct test *test)
{
	if (test->log >= 0)
		print_captured(test, false);
	print_test_line(test);
}

/* Leaves the object open. */
static void write_failure(struct json *json, const char *name, int number, char *log)
{
	json__open(json, NULL, '{');
	json__string(json, "name", name);
	json__number(json, "number", number);
	json__string(json, "message", log);
	json__bool(json, "failed", true);
	free(log);
}

static void write_failed_test(struct json *json, const struct test *test)
{
	const struct subtest *sub;

	write_failure(json, test->name, test->number, output__read(test->log, 0, -1));
	json__open(json, "subtests", '[');
	for (sub = test->subtests; sub < test->subtests + test->nr_subtests; sub++) {
		if (!sub->failed)
			continue;
		write_failure(json, sub->name, number_of(test, sub),
			      output__read(test->subtest_log, sub->log_start, sub->log_end));
		json__close(json, '}');
	}
	json__close(json, ']');
	json__close(json, '}');
}

void report__json(const struct test *tests)
{
	struct json json = { .out = fdopen(output__scratch_file(), "a") };
	struct totals totals = count_all(tests);
	const struct test *test;

	if (!json.out)
		err(EXIT_SETUP, "cannot write %s", options.json);
	json__open(&json, NULL, '{');
	json__number(&json, "success", totals.passed);
	json__number(&json, "success_subtest", totals.subtests_passed);
	json__number(&json, "skipped", totals.skipped);
	json__number(&json, "failed", totals.failed);
	json__open(&json, "results", '[');
	for_each_test(test, tests)
		if (test->failed)
			write_failed_test(&json, test);
	json__close(&json, ']');
	json__close(&json, '}');
	fputc('\n', json.out);
	if (fflush(json.out))
		err(EXIT_SETUP, "cannot write %s", options.json);
	keep__summary(fileno(json.out));
	fclose(json.out);
}

int report__totals(const struct test *tests, int summary_fd)
{
	char *summary = output__read(summary_fd, 0, -1);
	struct totals totals = count_all(tests);
	const struct test *test;

	if (*summary)
		printf("\n%s\n", summary);
	free(summary);
	if (totals.failed && !options.verbosity && !options.no_error_summary) {
		printf("\nAll error logs:\n");
		for_each_test(test, tests) {
			if (!test->failed)
				continue;
			print_captured(test, true);
			print_test_line(test);
		}
	}
	printf("Summary: %d/%d PASSED, %d SKIPPED, %d FAILED\n", totals.passed,
	       totals.subtests_passed, totals.skipped, totals.failed);

	if (totals.failed)
		return EXIT_FAILURE;
	return totals.passed ? EXIT_SUCCESS : EXIT_NO_TEST;
}
