/* SPDX-License-Identifier: GPL-2.0 */
/* The runner's own types. Tests see none of this. */
#ifndef __RUNNER_H
#define __RUNNER_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "filter.h"

#define EXIT_NO_TEST 2
#define EXIT_SETUP 3

#define MAX_SUBTESTS 1024

struct options {
	struct selection selection;
	int verbosity;
	int workers;
	bool list, count, print_jump;
	const char *json;
};

struct subtest {
	char name[128];
	bool selected, failed, skipped;
	off_t log_start, log_end; /* within the test's subtest_log */
};

/* Lives in shared memory, so that what a worker did outlasts the worker. */
struct test {
	const char *name;
	void (*run)(void);
	bool serial;
	int number;
	bool selected, finished, failed, skipped, force_log;
	int log, subtest_log; /* descriptors; -1 when the output is not captured */
	pid_t worker;
	int nr_subtests;
	struct subtest *current;
	struct subtest subtests[MAX_SUBTESTS];
};

/* Over an array that ends in a test without a name. */
#define for_each_test(test, tests) for ((test) = (tests); (test)->name; (test)++)

extern struct options options;

/* options.c */
void options__parse(int argc, char **argv);

/* execute.c */
void execute__all(struct test *tests);

/* report.c */
const char *report__status(bool failed, bool skipped);
void report__subtest_line(const struct test *test, const struct subtest *subtest);
void report__test(const struct test *test);
int report__totals(const struct test *tests, int summary_fd, FILE *json); /* the exit status */

/* output.c */
int output__scratch_file(void);
char *output__read(int fd, off_t start, off_t end); /* end is -1 for all; the caller frees */
void output__check_writable(const char *path);
void output__publish(int fd, const char *path, bool failed);

#endif /* __RUNNER_H */
